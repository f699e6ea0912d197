"""`understudy smooth`: the live tracker, applied to a file."""
