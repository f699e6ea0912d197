"""The `understudy` command line, and what its commands share."""
