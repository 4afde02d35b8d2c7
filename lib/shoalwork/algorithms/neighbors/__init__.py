"""Nearest-neighbour searches that the density and hierarchical methods share.

`regions` defines `Radius` and splits a table by space. `label_index` labels rows by their nearest labelled point.
`k_distances` and `lattice` measure a sample in memory, so that parameters can be chosen from the data.
"""
