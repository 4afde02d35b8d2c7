"""Distances between rows, and scores of a clustering."""
