"""Rotations, B-splines, meshes and signed-distance fields."""
