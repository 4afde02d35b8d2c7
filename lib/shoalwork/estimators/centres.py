"""The base class of `KMeans` and `MiniBatchKMeans`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from shoalwork.algorithms.cluster.kmeans.centres import (
    CentreAssignment,
    KMeansParams,
    NearestCentre,
    assign_to_centres,
    identity_numbering,
)
from shoalwork.algorithms.cluster.kmeans.init import INITS
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.estimators.base import Transformer, in_input_precision
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, map_rows, validate_rows
from shoalwork.estimators.parameters import (
    centre_metric_of,
    check_choice,
    check_count,
    check_nonnegative,
    seed_of,
)
from shoalwork.estimators.pickling import SelfContainedPickle
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import write_distances
from shoalwork.tables.sources.frames import is_dask

_ROWS_FOR_CALLABLE_INIT = 2**16
_MAX_SAVED_LABELS = 2**25
# Dask warns of a graph that carries over 10 MB.
_MAX_GRAPH_BYTES = 2**23


class CentresEstimator(ClassNamePrefixFeaturesOutMixin, ClusterMixin, Transformer, SelfContainedPickle):
    """Base class of clusterers whose model is a set of centres. Subclasses find the centres in `fit`."""

    def predict(self, X: Any) -> Any:
        """Label each row with the cluster of its nearest centre.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            Finite rows with the columns that were fitted.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows,)
            Indices into `cluster_centers_`, as int32. Lazy for Dask input.
        """
        return self._labels_of(validate_rows(self, X, reset=False))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X` about the fitted centres, so that higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.
        sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
            A finite weight of 0 or more for each row. None weighs all rows equally.

        Returns
        -------
        float
            Minus the weighted sum of squared distances to the nearest centres. It is computed at once, for Dask input
            too.
        """
        blocks = blocks_of(validate_rows(self, X, reset=False), sample_weight).then(
            FiniteCheck(), *centre_metric_of(self.metric).centre_steps
        )
        return -assign_to_centres(blocks, self._nearest_centre().centres).dispersion.inertia

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _build_params(self, rows: Any) -> KMeansParams:
        """Check the parameters and gather them for `fit_kmeans`. A callable `init` is run here, on a sample."""
        n_clusters, init = check_count("n_clusters", self.n_clusters), self.init
        if callable(init):
            sampled_rows = uniform_sample(blocks_of(rows), _ROWS_FOR_CALLABLE_INIT, 0).rows
            init = init(sampled_rows, n_clusters, random_state=check_random_state(self.random_state))
        init = check_choice("init", init, "search", *INITS) if isinstance(init, str) else np.asarray(init)
        default_n_init = 10 if isinstance(init, str) and init == "random" else 1
        return KMeansParams(
            n_clusters,
            init,
            default_n_init if self.n_init == "auto" else check_count("n_init", self.n_init),
            check_count("max_iter", self.max_iter),
            check_nonnegative("tol", self.tol),
            centre_metric_of(self.metric),
            seed_of(self.random_state),
            in_input_precision(0, rows).dtype.type,
        )

    def _blocks(self, rows: Any, sample_weight: Any) -> Blocks[Block]:
        """Return the rows as blocks for repeated passes, scaled to unit length if the metric is cosine."""
        if not (steps := centre_metric_of(self.metric).centre_steps):
            return blocks_of(rows, sample_weight, persist=True)
        unit_rows = blocks_of(rows, sample_weight).then(FiniteCheck(), *steps)
        return unit_rows.map(Block.materialized).persist_if_fits(8 * rows.shape[1] + 8)

    def _set_fitted_attributes(
        self,
        rows: Any,
        blocks: Blocks[Block],
        centres: Array,
        by_size: bool,
        assignment: CentreAssignment | None = None,
    ) -> CentreAssignment:
        """Assign the rows to `centres`, unless that is done, and set `cluster_centers_`, `labels_` and `inertia_`."""
        # Labels and inertia must match `cluster_centers_` as it is stored, so any rounding to float32 comes first.
        rounded = in_input_precision(centres, rows)
        assignment = assignment or assign_to_centres(
            blocks, rounded.astype(np.float64), None if by_size else identity_numbering(centres)
        )
        self._cluster_ids = assignment.labeller.cluster_ids
        self.cluster_centers_ = rounded[np.argsort(self._cluster_ids)]
        self._fetched = {}
        self.labels_ = (
            self._lazy_labels(rows, assignment) if is_dask(rows) else np.concatenate(assignment.labels.collect())
        )
        self.inertia_ = assignment.dispersion.inertia
        return assignment

    def _lazy_labels(self, rows: Any, assignment: CentreAssignment) -> Any:
        """Return the labels as a Dask array.

        Unless they are too many, they are also fetched now, so that the estimator can be saved after its Dask cluster
        has closed.
        """
        import dask.array

        lazy, fetched = None, None
        if rows.shape[0] <= _MAX_SAVED_LABELS:
            compact_labels = assignment.labels.map(np.asarray, np.min_scalar_type(len(self._cluster_ids) - 1))
            fetched = np.concatenate(compact_labels.collect())
            if fetched.nbytes <= _MAX_GRAPH_BYTES:
                lazy = dask.array.from_array(fetched, rows.chunks[:1], name=False).astype(np.int32)
        lazy = self._labels_of(rows) if lazy is None else lazy
        self._fetched = {lazy.name: fetched}
        return lazy

    def _finish_fit(
        self, rows: Any, blocks: Blocks[Block], centres: Array, assignment: CentreAssignment | None = None
    ) -> CentreAssignment:
        """Set the fitted attributes at the end of `fit`, and warn if there are fewer clusters than were asked for."""
        assignment = self._set_fitted_attributes(rows, blocks, centres, isinstance(self.init, str), assignment)
        warn_if_fewer_clusters(assignment.n_occupied, self.n_clusters, stacklevel=4)
        return assignment

    def _nearest_centre(self) -> NearestCentre:
        """Return a labeller with the centres in the order in which they were found, so ties break as in the fit."""
        return NearestCentre(np.asarray(self.cluster_centers_, np.float64)[self._cluster_ids], self._cluster_ids)

    def _labels_of(self, rows: Any) -> Any:
        steps = centre_metric_of(self.metric).centre_steps  # labelling itself refuses what is not finite
        return map_rows(rows, steps and (FiniteCheck(), *steps), self._nearest_centre().label, np.int32)

    def _steps(self) -> tuple[Step, ...]:
        return *centre_metric_of(self.metric).centre_steps, _CentreDistances(self.cluster_centers_)


def warn_if_fewer_clusters(n_found: int, n_requested: int, stacklevel: int) -> None:
    """Issue a `ConvergenceWarning` if fewer clusters were found than requested."""
    if n_found < n_requested:
        message = f"Number of distinct clusters ({n_found}) found smaller than n_clusters ({n_requested})."
        warnings.warn(f"{message} The rows hold no more distinct groups.", ConvergenceWarning, stacklevel=stacklevel)


@dataclass(frozen=True)
class _CentreDistances(Step):
    """The step that maps rows to their Euclidean distances from the centres, of shape `(n_rows, n_clusters)`."""

    centres: Array

    def apply(self, rows: Array) -> Array:
        self.write(rows, result := np.empty((len(rows), len(self.centres)), rows.dtype))
        return result

    def write(self, rows: Array, result: Array) -> None:
        write_distances(rows, self.centres, result)
