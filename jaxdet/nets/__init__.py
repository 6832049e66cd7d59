"""Convolutions, the network graph, backbones and necks."""
