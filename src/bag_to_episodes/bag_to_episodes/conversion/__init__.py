"""`understudy convert`."""
