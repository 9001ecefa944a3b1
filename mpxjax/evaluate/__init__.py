"""The mesh judge, which shares nothing with the solver on purpose."""
