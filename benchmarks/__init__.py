"""Benchmarks. Each measures our path beside its baseline, in one run."""
