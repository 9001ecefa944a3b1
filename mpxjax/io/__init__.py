"""Every reader and writer: models, npz, BVH, tables and caches."""
