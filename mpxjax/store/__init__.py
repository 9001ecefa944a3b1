"""An output folder or a release: its journal, tables, packing, verifying and reading."""
