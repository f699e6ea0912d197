"""The dataset format extension point, and the built-in formats."""
