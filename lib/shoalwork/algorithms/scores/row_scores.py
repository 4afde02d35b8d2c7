"""The three scores of a row that has its label."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.cluster.labels import CLUSTER, DISTANCE, PROBABILITY, LabelColumns
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.scores.outlier_model import OutlierModel
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block, Step
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres

CONFIDENCE, OUTLIER_SCORE = "cluster_confidence", "outlier_score"
SCORE_COLUMNS = (DISTANCE, CONFIDENCE, OUTLIER_SCORE)


class RowScores(NamedTuple):
    """Arrays of shape `(n_rows,)`."""

    distances: Array
    """To the centre of the row's cluster, in the metric's unit if it has one. NaN for noise."""
    confidences: Array
    oddness: Array


@dataclass(frozen=True)
class RowScorer(SizedByFields):
    """Scores raw rows."""

    scaling_steps: tuple[Step, ...]
    """They lead to the space of `outliers`, in which no reducer has yet dropped what makes a row odd."""
    later_steps: tuple[Step, ...]
    """They lead on to the space that was clustered."""
    metric: Metric
    outliers: OutlierModel
    centres: Array
    """`(n_clusters, n_features)`, in the space that was clustered."""
    labels_by_centre: bool
    """Whether a row's cluster is that of the nearest of `centres`."""

    def score(self, raw: Block, columns: LabelColumns) -> RowScores:
        """Score a block, given its label columns."""
        scores, labels = RowScores(*np.empty((3, len(raw)))), columns[CLUSTER]
        for rows, scaled in raw.then(*self.scaling_steps).chunks():
            scores.oddness[rows] = self.outliers.oddness(scaled)[1]
            points = Block(scaled).then(*self.later_steps).values
            if self.labels_by_centre:
                _, own, margins = assign(points, self._packed)
                scores.distances[rows], scores.confidences[rows] = np.sqrt(own), _confidence(own, own + margins)
                continue
            offsets = points - self.centres.take(labels[rows], axis=0) if len(self.centres) else points
            own = np.einsum("ij,ij->i", offsets, offsets)
            scores.distances[rows] = np.sqrt(own)
            is_mixture = PROBABILITY in columns
            scores.confidences[rows] = (
                columns[PROBABILITY][rows] if is_mixture else self._confidence_by_landmarks(points, labels[rows], own)
            )
        if labels.min(initial=0) < 0:
            scores.distances[labels < 0], scores.confidences[labels < 0] = np.nan, 0
        return scores._replace(distances=self.metric.radii_in_unit(scores.distances))

    def as_columns(self, scores: RowScores) -> LabelColumns:
        """Name the scores as the label files do."""
        values = scores.distances, scores.confidences, self.outliers.share_less_odd(scores.oddness)
        return {name: column.astype(np.float32) for name, column in zip(SCORE_COLUMNS, values, strict=True)}

    def oddness(self, raw_rows: Array) -> tuple[Array, Array]:
        """Do as `OutlierModel.oddness` does, for raw rows."""
        return self.outliers.oddness(Block(raw_rows).then(*self.scaling_steps).values)

    @cached_property
    def _packed(self) -> PackedCentres:
        return pack_centres(self.centres)

    @cached_property
    def _landmarks(self) -> tuple[Array, Array]:
        """The landmarks in the space that was clustered, as an origin among them and their offsets from it."""
        landmarks = Block(self.outliers.landmarks).then(*self.later_steps).values
        return (origin := np.median(landmarks, axis=0)), landmarks - origin

    def _confidence_by_landmarks(self, points: Array, labels: Array, own: Array) -> Array:
        """A cluster may have any shape, so it is as near as its nearest landmark."""
        origin, landmarks = self._landmarks
        centred = points - origin.astype(points.dtype)
        squares = (-2 * landmarks).astype(points.dtype) @ centred.T
        squares += np.sum(landmarks**2, axis=1, keepdims=True).astype(points.dtype)
        is_own = self.outliers.clusters[self.outliers.groups, None] == labels
        norms = np.einsum("ij,ij->i", centred, centred)
        nearest_own, rival = (squares.min(axis=0, where=mask, initial=np.inf) + norms for mask in (is_own, ~is_own))
        return _confidence(np.minimum(own, nearest_own), rival)


def _confidence(own: Array, rival: Array) -> Array:
    """One minus the ratio of the two distances, given their squares: 1 at a centre, and 0 on a border."""
    return np.asarray(np.where(own < rival, 1 - np.sqrt(divide_or_zero(np.maximum(own, 0), rival)), 0))
