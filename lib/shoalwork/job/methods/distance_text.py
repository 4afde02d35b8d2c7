"""A distance between preprocessed rows, such as DBSCAN's `eps`, in terms of the input's own columns."""

import numpy as np

from shoalwork.algorithms.preprocessing.asinh import find_asinh
from shoalwork.engine.block import Block
from shoalwork.errors import join_names
from shoalwork.job.methods.interface import ClusterInput
from shoalwork.report.text import format_number

_MAX_DESCRIBED_COLUMNS = 64


def describe_distance(inputs: ClusterInput, distance: float) -> str:
    """Put a distance between preprocessed rows into words: how far a typical row can move along each column."""
    if intuitive := inputs.metric.intuitive_distance(distance):
        return intuitive[0].format(format_number(intuitive[1]))
    encoding, stats, steps = inputs.features.encoding, inputs.features.stats, inputs.preprocessing.steps
    is_numeric = encoding.per_column(feature.kind != "category" for feature in encoding.features)
    columns, typical, asinh = (
        np.flatnonzero(is_numeric)[:_MAX_DESCRIBED_COLUMNS],
        stats.mean.copy(),
        find_asinh(steps),
    )
    typical[asinh.columns] = asinh.centre
    # Finite differences, as the steps need not be linear.
    nudges = np.maximum(1e-7 * np.sqrt(stats.variance), 64 * np.spacing(np.abs(typical)))[columns]
    nudged = np.tile(typical, (1 + len(columns), 1))
    nudged[1 + np.arange(len(columns)), columns] += nudges
    points = Block(nudged).then(*steps).values
    moves, names = np.linalg.norm(points[1:] - points[0], inputs.metric.power, axis=1), encoding.column_names
    amounts = [
        f"{format_number(distance * nudge / move)} in {names[column]}"
        for column, nudge, move in zip(columns, nudges, moves, strict=True)
        if move
    ]
    return f"a difference of about {join_names(amounts)}, each alone" if amounts else "a distance between encoded rows"
