"""Chunk timing and blending, shared by the live nodes, simulation and training."""
