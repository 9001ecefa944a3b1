"""One file a term. Each is a sum over its items, and a mean over the real frames."""
