"""A model's steps and its labeller in SQL. Each takes an expression for each column, and gives those of its result."""

import math
from collections.abc import Sequence

import numpy as np

from shoalwork.algorithms.cluster.gmm.labeller import MostProbableComponent
from shoalwork.algorithms.cluster.graph.labeller import NearestPrototype
from shoalwork.algorithms.cluster.kmeans.centres import NearestCentre
from shoalwork.algorithms.cluster.labels import Labeller
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.metrics.distance import Cosine, Haversine, Metric
from shoalwork.algorithms.preprocessing.asinh import AsinhTransform
from shoalwork.algorithms.preprocessing.cyclic import CyclicEncoding
from shoalwork.algorithms.preprocessing.normalization import Binarization, Normalization
from shoalwork.algorithms.preprocessing.scaling import Scaling
from shoalwork.engine.block import Step
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tools.export.query import Query, number, sum_of


def after_step(query: Query, step: Step, values: list[str], dtype: str) -> list[str]:
    """Return the columns after `step`. An expression may be pasted into another once, in brackets."""
    match step:
        case Scaling():
            return list(map(_scaled, values, step.origin, step.factor, step.fill, strict=True))
        case AsinhTransform():
            compressed = zip(step.columns, step.centre, step.spread, strict=True)
            changed = {i: f"ASINH(({values[i]} - {number(mid)}) / {number(spread)})" for i, mid, spread in compressed}
            return [changed.get(index, value) for index, value in enumerate(values)]
        case CyclicEncoding():
            radii = dict(zip(step.columns, map(number, step.radii), strict=True))
            cosines = {i: f"{radius} * COS({values[i]} / {radius})" for i, radius in radii.items()}
            sines = [f"{radius} * SIN({values[i]} / {radius})" for i, radius in radii.items()]
            return [cosines.get(index, value) for index, value in enumerate(values)] + sines
        case Binarization():
            threshold = number(np.dtype(dtype).type(step.threshold))
            return [
                f"CASE WHEN {value} > {threshold} THEN 1 WHEN {value} <= {threshold} THEN 0 END" for value in values
            ]
        case Projection():
            centred = _centred(query, values, step.mean)
            return [f"({query.linear(axis, centred)})" for axis in step.matrix.T]
        case Normalization():
            return _normalized(query, values, step.norm)
        case Cosine():
            return _normalized(query, values, "l2")
        case Haversine():
            north, east = query.named(f"{value} * {number(math.pi / 180 if step.degrees else 1)}" for value in values)
            return [f"COS({north}) * COS({east})", f"COS({north}) * SIN({east})", f"SIN({north})"]
        case Metric():
            return values
    raise InputError(
        "SQL cannot express this model: its --reduce method solves a small problem for each row. Fit it with pca, "
        "factor or ica, or use `shoalwork predict`."
    )


def cluster_of(query: Query, labeller: Labeller, values: list[str], numbers: Array) -> str:
    """Return the expression for a row's cluster, among `numbers`, given those for its columns after all the steps."""
    match labeller:
        case NearestCentre():
            return _cheapest(query, _centre_costs(query, values, labeller.centres), numbers[labeller.cluster_ids])
        case NearestPrototype():
            if labeller.axes.shape[1]:
                values = after_step(query, Projection(labeller.mean, labeller.axes), values, "float64")
            return _cheapest(query, _centre_costs(query, values, labeller.prototypes), numbers[labeller.cluster_ids[0]])
        case MostProbableComponent():
            return _cheapest(query, _component_costs(query, values, labeller), numbers[labeller.cluster_ids])
    raise InputError(
        "SQL cannot express this model: it labels a row by searching the run's own rows for a neighbour. Fit kmeans, "
        "gmm or graph, or use `shoalwork predict`."
    )


def _scaled(value: str, origin: float, factor: float, fill: float) -> str:
    scaled = f"(({value} - {number(origin)}) * {number(factor)})"
    return scaled if math.isnan(fill) else f"COALESCE({scaled}, {number(fill)})"


def _centred(query: Query, values: Sequence[str], origin: Array) -> list[str]:
    return query.named(f"{value} - {number(middle)}" for value, middle in zip(values, origin, strict=True))


def _normalized(query: Query, values: Sequence[str], norm: str) -> list[str]:
    names = query.named(values)
    sizes = [f"ABS({name})" for name in names]
    length = {
        "l1": sum_of(sizes),
        "l2": f"SQRT({sum_of(f'{name} * {name}' for name in names)})",
        "max": f"GREATEST({', '.join(sizes)}, 0)",
    }[norm]
    (divisor,) = query.named([f"COALESCE(NULLIF({length}, 0), 1)"])
    return [f"{name} / {divisor}" for name in names]


def _centre_costs(query: Query, values: Sequence[str], centres: Array) -> list[str]:
    """The squared distances, less a term that they share. An origin among the centres keeps their digits."""
    centred = _centred(query, values, origin := np.median(centres, axis=0))
    return [query.linear(-2 * offset, centred, offset @ offset) for offset in centres - origin]


def _component_costs(query: Query, values: Sequence[str], mixture: MostProbableComponent) -> list[str]:
    """Minus twice the log of each component's weight times its density, less a term that they share."""
    centred, costs = _centred(query, values, origin := np.median(mixture.means, axis=0)), []
    for index, (weight, mean) in enumerate(zip(mixture.weights, mixture.means - origin, strict=True)):
        whitening = mixture.whitening[index % len(mixture.whitening)]  # tied components share one
        whitening = np.diag(whitening) if whitening.ndim == 1 else whitening
        squares = [f"POWER({query.linear(axis, centred, -mean @ axis)}, 2)" for axis in whitening.T]
        log_scale = math.log(max(weight, 1e-300)) + np.log(whitening.diagonal()).sum()
        costs.append(sum_of([*squares, number(-2 * log_scale)]))
    return costs


def _cheapest(query: Query, costs: Sequence[str], cluster_ids: Array) -> str:
    names = query.named(costs)
    (least,) = query.named([f"LEAST({', '.join(names)})" if names[1:] else names[0]])
    cases = (f"WHEN {name} THEN {cluster}" for name, cluster in zip(names, cluster_ids, strict=True))
    return f"CASE {least} {' '.join(cases)} END"
