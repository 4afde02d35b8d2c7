"""Samples that depend only on the seed and the rows' positions, and so not on the blocks."""
