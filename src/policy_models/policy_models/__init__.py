"""Policies, policy directories and inference backends."""
