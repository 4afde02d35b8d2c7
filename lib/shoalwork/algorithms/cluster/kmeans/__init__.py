"""K-means on blocks of weighted rows.

Read `fit` first: it leads from parameters to centres. Then read `lloyd`, whose pass over the rows the rest build on.

The default method is in `refining`, which draws a sample, has it searched, and checks the centres on all rows. `search`
seeds centres (`init`) and moves the misplaced ones (`relocation`), in fewer dimensions if the rows are wide
(`subspace`). `local` does that for many centres. The alternatives are `minibatch`, `streaming` for `partial_fit`, and
`dask_ml_adapter`. Whichever found the centres, `centres` labels rows.
"""
