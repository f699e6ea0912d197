"""Statistics and the report for a log of trials."""
