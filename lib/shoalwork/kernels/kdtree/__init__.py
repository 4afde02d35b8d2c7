"""A k-d tree, and the searches that density-based methods run on it. None stores all the neighbours in a radius.

A search takes a tree of *queries* and a tree of *targets*, which may be the same. Both must have been built with the
`scale` of the search's metric. Arrays with an entry for each point are in the order of their tree's `points`.
"""
