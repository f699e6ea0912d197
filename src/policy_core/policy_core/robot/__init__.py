"""The robot file: its schema, its loader, and what follows from it."""
