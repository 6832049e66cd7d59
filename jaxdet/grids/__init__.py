"""Ablation grids: a file of settings becomes trainings, and their figures become tables."""
