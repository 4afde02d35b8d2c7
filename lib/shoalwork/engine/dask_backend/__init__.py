"""Blocks as Dask tasks, and the client that runs them."""
