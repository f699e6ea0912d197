"""Conversion and loading."""
