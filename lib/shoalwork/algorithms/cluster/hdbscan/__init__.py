"""HDBSCAN. `fit` leads from a table to labels, by way of a `spanning_tree` and the `selection` of clusters from it."""
