"""Offline evaluation, replay scoring and HTML reports."""
