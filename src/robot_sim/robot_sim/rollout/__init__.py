"""Runs episodes of a task, to score policies and to record demonstrations."""
