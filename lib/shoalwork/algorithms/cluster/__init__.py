"""The clustering methods, and choosing the number of clusters."""

DEFAULT_K_RANGE = (2, 20)
GIANT_SHARE = 0.9
"""A cluster with this share of the rows says little, unless the others truly stand apart."""
