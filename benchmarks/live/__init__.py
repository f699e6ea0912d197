"""The smoother and the launched graph."""
