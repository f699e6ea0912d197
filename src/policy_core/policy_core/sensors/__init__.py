"""From sensor messages to synchronized observations."""
