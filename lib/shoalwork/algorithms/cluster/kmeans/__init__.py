"""K-means on blocks of weighted rows.

Read `fit` first: it leads from parameters to centres. Then read `lloyd`, whose pass over the rows the rest build on.

The default method is in `search`. It seeds centres on a coreset (`init`), moves the misplaced ones (`relocation`), in
fewer dimensions if the rows are wide (`subspace`), and ends with Lloyd passes over all rows. The alternatives are
`minibatch`, `streaming` for `partial_fit`, and `dask_ml_adapter`. Whichever found the centres, `centres` labels rows.
"""
