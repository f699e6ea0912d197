"""Reads camera topics, devices or video files, and publishes frames at the models' size."""
