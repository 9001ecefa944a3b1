"""Trains the generator that ships, on the CMU motion capture database."""
