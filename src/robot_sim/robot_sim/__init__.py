"""Simulated robots, tasks and scripted experts."""
