"""Gaussian mixtures.

Read `mixture` first, for the model, and then `em`, for one step and its iteration. `search` finds a good optimum on a
coreset, with the splits and merges in `moves`, and `fit` finishes it on all rows. `choose_k` compares numbers of
components by BIC, `dequantization` keeps one from collapsing, and `labeller` labels rows.
"""
