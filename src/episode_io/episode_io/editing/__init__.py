"""`understudy edit`."""
