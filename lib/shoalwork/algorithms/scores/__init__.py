"""Scores for single rows, which suit any clustering: how odd a row is, and how firmly it lies in its cluster.

`outlier_model` says how odd a row is, and `fit` fits that to a sample. `row_scores` gives all of a row's scores, and
`top_rows` keeps the oddest or the most typical rows of a pass.
"""
