"""Detection of scenes that differ from the demonstrations."""
