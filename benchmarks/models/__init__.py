"""Inference, search and training."""
