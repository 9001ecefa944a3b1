"""Measures of finished motion, taken on the skinned mesh."""
