"""Runs a policy from start to stop: in a trial, or as a step of another program."""
