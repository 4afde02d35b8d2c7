"""Nearest-neighbour searches that the density and hierarchical methods share."""
