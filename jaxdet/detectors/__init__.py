"""Heads, target assignment, losses and decoding."""
