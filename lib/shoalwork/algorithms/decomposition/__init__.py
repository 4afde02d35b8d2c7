"""Dimensionality reduction: PCA, NMF, factor analysis, ICA and LLE."""
