"""Graph clustering: communities of the nearest-neighbour graph of a sample.

Read `fit` first. `neighbor_graph` links the rows, `hierarchy` builds a tree of communities, and `levels` finds the
level at which they are most real, with the help of refits. `significance` asks whether structureless rows would do as
well. `labeller` carries the clusters from the sample to any row.
"""

MAX_CLUSTERS = 2000
MAX_RESOLUTION = 1000
MAX_SAMPLE = 100_000
