"""DBSCAN, exact or on a sample, and choosing its parameters.

Read `fit` first: it fills in the open parameters, and then runs one of two algorithms. `exact` clusters all rows,
region by region. `sampled` clusters a sample, if one is asked for or `cost` finds that `exact` would take too long.

`choose_eps` picks `eps` and `min_samples`, with the help of `stability`, which tries a range of radii on a sample.
"""
