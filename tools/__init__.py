"""What `./run` runs."""
