"""Labels and predictions, written in the formats of other tools."""
