"""K-means under `--from`: centres that fit the new rows well, and leave most of them in their earlier clusters."""

from dataclasses import replace

import numpy as np

from shoalwork.algorithms.cluster.kmeans.centres import CentreAssignment, KMeansParams, KMeansResult, assign_to_centres
from shoalwork.algorithms.cluster.kmeans.fit import fit_kmeans
from shoalwork.algorithms.cluster.matching import shared_mass
from shoalwork.algorithms.metrics.dispersion import cluster_dispersion
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.job.model.earlier import EarlierLabels

_MAX_INERTIA_RATIO = 1.25
_MIN_AGREEMENT = 0.92
_STEPS = (1.0, 0.75, 0.5, 0.25, 0.0)


def continued_fit(
    earlier: EarlierLabels, rows: Blocks[Block], reference: CoresetReference, params: KMeansParams, fresh_inertia: float
) -> KMeansResult | None:
    """Start at the means of the earlier clusters. Return None if a fresh fit is much the better.

    Where clusters touch, the optimum can lie far off for a slight gain. The centres then go only part of the way.
    """
    dispersion = cluster_dispersion(rows, earlier.labels, earlier.model.n_clusters)
    if np.count_nonzero(dispersion.mass) != params.n_clusters:
        return None
    starts = params.metric.centres_from(dispersion.means[dispersion.mass > 0])
    optimum, best = fit_kmeans(rows, reference, replace(params, init=starts, n_init=1)), None
    for step in _STEPS if optimum.centres.shape == starts.shape else _STEPS[:1]:
        centres = (
            optimum.centres if step == 1 else params.metric.centres_from(starts + step * (optimum.centres - starts))
        )
        assignment = assign_to_centres(rows, centres)
        if assignment.dispersion.inertia > _MAX_INERTIA_RATIO * fresh_inertia:
            break
        ratio = assignment.dispersion.inertia / (fresh_inertia or 1)
        note = (
            f"To keep rows in their clusters, the centres went {step:.0%} of the way from the earlier clusters' means "
            f"to a local optimum. The inertia is {ratio:.3f} times that of a fresh fit."
        )
        best = KMeansResult(centres, optimum.n_iter, [*optimum.approximations, note], assignment)
        if _agreement(earlier, rows, assignment) >= _MIN_AGREEMENT:
            break
    return best


def _agreement(earlier: EarlierLabels, rows: Blocks[Block], assignment: CentreAssignment) -> float:
    """The share of the rows that are in the cluster which most of their earlier one went to."""
    shared = shared_mass(rows, earlier.labels, assignment.labels)
    return float(shared.mass @ (shared.majorities()[shared.left] == shared.right) / shared.mass.sum())
