"""Flags and messages, one file a command."""
