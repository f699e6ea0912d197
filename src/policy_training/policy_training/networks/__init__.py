"""Training of Patch Policy and the IRIS networks."""
