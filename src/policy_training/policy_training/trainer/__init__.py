"""Optimization loops, checkpoints and loss curves."""
