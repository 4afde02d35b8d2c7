"""Vector types for Numba, and the tiles in which kernels meet rows."""
