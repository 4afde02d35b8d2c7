"""A k-d tree, and the searches of density methods on it. None of them stores a list of neighbours."""
