"""Readers, writers and checks of datasets."""
