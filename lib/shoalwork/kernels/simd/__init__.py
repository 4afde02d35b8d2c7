"""SIMD vector types for Numba, and the tiles through which kernels read rows."""
