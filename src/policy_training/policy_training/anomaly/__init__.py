"""Fitting of the scene anomaly detector."""
