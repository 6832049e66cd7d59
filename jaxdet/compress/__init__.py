"""Sparsity and distillation losses; pruning."""
