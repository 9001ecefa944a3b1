"""Pictures of results: the viewer, offline pages, rendered sheets and the report."""
