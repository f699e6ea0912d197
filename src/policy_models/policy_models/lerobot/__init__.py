"""Checkpoints that `lerobot-train` wrote. LeRobot runs them, in its own environment and process."""
