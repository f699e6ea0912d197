"""`understudy serve`: a policy behind an HTTP API."""
