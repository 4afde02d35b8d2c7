"""The three scores of a row that has its label."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.cluster.labels import CLUSTER, DISTANCE, PROBABILITY, LabelColumns
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.scores.outlier_model import OutlierModel
from shoalwork.engine.block import Block, Step
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres
from shoalwork.kernels.scores import OwnedPoints, squared_offsets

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

    def score(self, raw: Block, columns: LabelColumns, with_confidence: bool = True) -> RowScores:
        """Score a block, given its label columns."""
        scores, labels = RowScores(*np.zeros((3, len(raw)))), columns[CLUSTER]
        for rows, scaled in raw.then(*self.scaling_steps).chunks():
            scores.oddness[rows] = self.outliers.oddness(scaled, labels[rows])[1]
            if not len(self.centres):
                continue
            points, clusters = Block(scaled).then(*self.later_steps).values, np.maximum(labels[rows], 0)
            if with_confidence and self.labels_by_centre:
                _, squares, margins = assign(points, self._packed)
                scores.confidences[rows] = _confidence(squares, squares + margins)
            else:
                squares = squared_offsets(points, clusters, self._packed.centres)
            scores.distances[rows] = np.sqrt(squares)
            if PROBABILITY in columns:
                scores.confidences[rows] = columns[PROBABILITY][rows]
            elif with_confidence and not self.labels_by_centre:
                own, rival = self._landmarks.own_and_rival(points, clusters)
                scores.confidences[rows] = _confidence(np.minimum(own, squares), rival)
        if labels.min(initial=0) < 0:
            scores.distances[labels < 0], scores.confidences[labels < 0] = np.nan, 0
        return scores._replace(distances=self.metric.radii_in_unit(scores.distances))

    def as_columns(self, scores: RowScores) -> LabelColumns:
        """Name the scores as the label files do."""
        values = scores.distances, scores.confidences, self.outliers.share_less_odd(scores.oddness)
        return {name: column.astype(np.float32) for name, column in zip(SCORE_COLUMNS, values, strict=True)}

    def oddness(self, raw_rows: Array, labels: Array | None = None) -> tuple[Array, Array]:
        """Do as `OutlierModel.oddness` does, for raw rows."""
        return self.outliers.oddness(Block(raw_rows).then(*self.scaling_steps).values, labels)

    @cached_property
    def _packed(self) -> PackedCentres:
        return pack_centres(self.centres)

    @cached_property
    def _landmarks(self) -> OwnedPoints:
        """A cluster may have any shape, so it is as near as its nearest landmark, in the space that was clustered."""
        landmarks = Block(self.outliers.landmarks).then(*self.later_steps).values
        return OwnedPoints(landmarks, self.outliers.clusters[self.outliers.groups])


@np.errstate(divide="ignore", invalid="ignore")
def _confidence(own: Array, rival: Array) -> Array:
    """One minus the ratio of the two distances, given their squares: 1 at a centre, and 0 on a border."""
    return np.asarray(np.fmax(1 - np.sqrt(own / rival), 0))
