"""Gait descriptors, and the study of which of them follow the body."""
