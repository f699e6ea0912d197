"""The IRIS format: a directory of PNG files and CSV tables per episode."""
