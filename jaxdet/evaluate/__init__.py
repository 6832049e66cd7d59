"""Metrics, plots and the report of a run."""
