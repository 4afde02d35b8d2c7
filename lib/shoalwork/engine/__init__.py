"""Passes over blocks of rows, on threads or on Dask."""
