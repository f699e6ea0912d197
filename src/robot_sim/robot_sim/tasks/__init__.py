"""The task extension point, and the built-in tasks."""
