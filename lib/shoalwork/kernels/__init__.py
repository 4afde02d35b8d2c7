"""Compiled loops over NumPy arrays. They are serial and release the GIL; callers supply the threads.

Conventions in this package's docstrings:

- An array is described by its shape and dtype. "float" means float32 or float64.
- `weights` of None means that every row has weight 1. Compiled functions get an empty array instead.
- A private kernel takes the arrays of the public function that calls it, and describes only those that differ.

Compiled code checks no bounds, so an array of the wrong shape or a label out of range can corrupt memory.
"""
