"""The scaling stage: make the columns comparable, and fill each gap with its column's mean as scaled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.algorithms.preprocessing.asinh import fit_asinh
from shoalwork.algorithms.preprocessing.cyclic import cyclic_encoding_of
from shoalwork.algorithms.preprocessing.normalization import Binarization, Normalization
from shoalwork.algorithms.preprocessing.scaling import (
    Scaling,
    handle_zeros_in_scale,
    max_abs_scaling,
    median_and_spread,
    min_max_scaling,
    shifting,
    standard_scaling,
)
from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.algorithms.stats.ranges import Ranges, column_ranges
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, listing, suggestion
from shoalwork.job.config.settings import Settings
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.norms import NORMS
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.names import matching


def scaling_steps(rows: FeatureTable, settings: Settings, progress: Progress) -> tuple[list[Step], dict[str, Any]]:
    """The steps, and their entries for the summary."""
    steps: list[Step] = []
    facts: dict[str, Any] = {}
    if settings.scale == "binarize":
        steps.append(Binarization(settings.threshold or 0.0))
    elif settings.scale == "auto":
        eligible = rows.encoding.per_column(_may_compress(rows, feature) for feature in rows.encoding.features)
        if asinh := fit_asinh(rows.raw, rows.stats, eligible):
            steps.append(asinh)
            facts["compressed"] = [rows.encoding.column_names[column] for column in asinh.columns]
            progress.note(f"Compressed, as 1% of rows hold over half the variance: {listing(facts['compressed'], 20)}")
    features = rows.encoding.features
    if cyclic := cyclic_encoding_of(rows.encoding.per_column(own.cycle.period if own.cycle else 0 for own in features)):
        steps.append(cyclic)
    blocks = rows.raw.then(*steps)
    stats = column_stats(blocks) if steps else rows.stats
    owners = rows.encoding.per_column(range(len(features)))
    owners = np.append(owners, owners[cyclic.columns]) if cyclic else owners
    scaling = _joined(_linear(blocks, stats, settings), features, owners, stats, settings)
    stretches = np.sqrt(_importances(features, settings))[owners]
    if settings.scale not in NORMS:
        return [*steps, scaling.stretched(stretches).imputing(stats.mean)], facts
    steps += [scaling.imputing(stats.mean), Normalization(settings.scale)]
    return [*steps, shifting(np.zeros(len(owners))).stretched(stretches)] if settings.importance else steps, facts


def _may_compress(rows: FeatureTable, feature: Feature) -> bool:
    types = rows.table.columns[feature.name].types
    eight_bit = all(
        (pa.types.is_integer(type_) or pa.types.is_boolean(type_)) and type_.bit_width <= 8 for type_ in types
    )
    return feature.kind in ("number", "time") and not eight_bit


def _linear(blocks: Blocks[Block], stats: ColumnStats, settings: Settings) -> Scaling:
    if settings.scale == "minmax":
        return min_max_scaling(column_ranges(blocks), *(settings.feature_range or ()))
    if settings.scale == "maxabs":
        return max_abs_scaling(column_ranges(blocks))
    if settings.scale == "robust":
        median, spread = median_and_spread(blocks, stats, 0.25, 0.75)
        return Scaling.keeping_missing(median, 1 / spread)
    return standard_scaling(stats) if settings.scale in ("auto", "standard") else shifting(np.zeros(len(stats.mean)))


def _joined(
    scaling: Scaling, features: Sequence[Feature], owners: Array, stats: ColumnStats, settings: Settings
) -> Scaling:
    """Give one scale to the columns of a feature whose shape matters. `owners` has each column's feature.

    A category or a cycle gets a total variance of 1, so that it counts as much as one column of numbers. An embedding
    gets a mean variance of 1.
    """
    origin, factor = scaling.origin.copy(), scaling.factor.copy()
    by_variance = settings.scale in ("auto", "standard", "robust")
    for position, feature in enumerate(features):
        is_embedding = feature.kind == "vector" and settings.scale == "auto"
        if by_variance and (is_embedding or feature.kind in ("category", "cycle")):
            variance = stats.variance[own := owners == position].sum() / (feature.n_columns if is_embedding else 1)
            origin[own], factor[own] = stats.mean[own], 1 / handle_zeros_in_scale(np.sqrt(variance))
        elif feature.cycle and settings.scale in ("minmax", "maxabs"):
            radius, own = feature.cycle.period / (2 * np.pi), owners == position
            whole = Ranges(np.full(2, -radius), np.full(2, radius))
            circle = (
                min_max_scaling(whole, *settings.feature_range) if settings.feature_range else max_abs_scaling(whole)
            )
            origin[own], factor[own] = circle.origin, circle.factor
    return Scaling.keeping_missing(origin, factor)


def _importances(features: Sequence[Feature], settings: Settings) -> Array:
    importances = np.ones(len(features))
    names = [name for feature in features for name in (feature.name, feature.label) if name]
    for pattern, importance in (settings.importance or {}).items():
        if not (matches := set(matching(pattern, names))):
            hint = suggestion(pattern, names) or " Add it with --columns, --categorical or --numeric."
            raise InputError(f"--importance: no feature matches {pattern!r}.{hint}")
        importances[[not matches.isdisjoint((feature.name, feature.label)) for feature in features]] = importance
    return importances
