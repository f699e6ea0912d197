"""Rollouts in Gymnasium environments that others have published."""
