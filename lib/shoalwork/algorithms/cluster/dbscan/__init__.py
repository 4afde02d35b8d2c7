"""DBSCAN, exact or on a sample, and choosing its parameters."""
