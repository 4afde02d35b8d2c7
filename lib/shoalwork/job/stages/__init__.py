"""The stages that `job.pipeline` runs.

`run` has `read`, `scale`, `reduce`, `cluster`, `label`, `score` and `report`. `predict` has `read_new_rows`, `assign`,
`label` and `score`. The other modules serve those: `context` and `preprocessing` hold what passes between stages, and
`query`, `magnitudes`, `describe` and `hints` are parts of reading.
"""
