"""The clustering methods, and choosing the number of clusters."""

DEFAULT_K_RANGE = (2, 20)
