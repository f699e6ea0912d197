"""Training, editing and comparison of kNN policies."""
