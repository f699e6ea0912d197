"""The operator's terminal tools."""
