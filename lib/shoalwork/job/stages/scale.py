"""The scale stage: make the columns comparable, and impute each missing value with its column's mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.algorithms.preprocessing.asinh import fit_asinh, fit_asinh_to
from shoalwork.algorithms.preprocessing.cyclic import cyclic_encoding_of
from shoalwork.algorithms.preprocessing.scaling import Scaling, handle_zeros_in_scale, shift_scaling
from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.algorithms.stats.ranges import Ranges, column_ranges
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, join_names, suggestion
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods import SCALERS
from shoalwork.job.methods.record import Options, Scaler
from shoalwork.job.result import Result
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.names import matching_names


def scale(job: Job[Settings], features: FeatureTable, earlier: Result | None = None) -> Preprocessing:
    """Fit the steps that `--scale`, `--cyclic` and `--importance` ask for."""
    with job.progress.stage("scale"):
        if not (preprocessing := Preprocessing.resume(job.checkpoints, "scale")):
            preprocessing = _fit(features, job.settings, job.progress, earlier)
            preprocessing.save(job.checkpoints, "scale")
    return preprocessing


def _fit(features: FeatureTable, settings: Settings, progress: Progress, earlier: Result | None) -> Preprocessing:
    scaler, encoding, encoded_features = SCALERS[str(settings.scale)], features.encoding, features.encoding.features
    options = scaler.options(settings)
    steps: list[Step] = [scaler.before(options)] if scaler.before else []
    facts: dict[str, Any] = {}
    if scaler.compresses:
        if (columns := _compressed_earlier(earlier, encoding)) is None:
            eligible = encoding.per_column(_may_compress(features, feature) for feature in encoded_features)
            asinh, reason = fit_asinh(features.raw, features.stats, eligible), "1% of rows hold over half the variance"
        else:
            asinh, reason = fit_asinh_to(features.raw, features.stats, columns), "in the earlier run"
        if asinh:
            steps.append(asinh)
            facts["compressed"] = [encoding.column_names[column] for column in asinh.columns]
            progress.note(f"Compressed, as {reason}: {join_names(facts['compressed'], 20)}")
    feature_of_column = encoding.per_column(range(len(encoded_features)))
    periods = encoding.per_column(feature.cycle.period if feature.cycle else 0 for feature in encoded_features)
    if cyclic := cyclic_encoding_of(periods):
        steps.append(cyclic)
        feature_of_column = np.append(feature_of_column, feature_of_column[cyclic.columns])
    blocks = features.raw.then(*steps)
    stats = column_stats(blocks) if steps else features.stats
    scaling = _column_scaling(scaler, options, blocks, stats)
    scaling = _share_scale_within_features(scaling, scaler, options, encoded_features, feature_of_column, stats)
    factors = np.sqrt(_importances(encoded_features, settings))[feature_of_column]
    if scaler.after:
        steps += [scaling.with_imputation(stats.mean), scaler.after()]
        steps += [shift_scaling(np.zeros(len(factors))).then_multiply(factors)] if settings.importance else []
    else:
        steps.append(scaling.then_multiply(factors).with_imputation(stats.mean))
    return Preprocessing(tuple(steps), encoding.n_scaled_columns, facts)


def _compressed_earlier(earlier: Result | None, encoding: Encoding) -> Array | None:
    """The columns that an earlier run chose to compress, if it had these features. Another choice would reshape all."""
    if not earlier or earlier.summary["settings"]["scale"] != "auto":
        return None
    if set(earlier.model.encoding.feature_names) != set(encoding.feature_names):
        return None
    return np.flatnonzero([name in earlier.summary.get("compressed", ()) for name in encoding.column_names])


def _may_compress(features: FeatureTable, feature: Feature) -> bool:
    """Whether a feature's heavy tails may be compressed: it is a number or a time, and is wider than 8 bits."""
    types = features.table.columns[feature.name].types
    is_eight_bit = all(
        (pa.types.is_integer(type_) or pa.types.is_boolean(type_)) and type_.bit_width <= 8 for type_ in types
    )
    return feature.kind in ("number", "time") and not is_eight_bit


def _column_scaling(scaler: Scaler, options: Options, blocks: Blocks[Block], stats: ColumnStats) -> Scaling:
    """Fit the scaler to each column separately. One that fits neither a range nor a spread gives the identity."""
    if scaler.fit_range:
        return scaler.fit_range(column_ranges(blocks), options)
    return scaler.fit_spread(blocks, stats) if scaler.fit_spread else shift_scaling(np.zeros(len(stats.mean)))


def _share_scale_within_features(
    scaling: Scaling,
    scaler: Scaler,
    options: Options,
    features: Sequence[Feature],
    feature_of_column: Array,
    stats: ColumnStats,
) -> Scaling:
    """Give one scale to all the columns of a feature whose shape matters.

    A category or a cycle gets a total variance of 1, so that it counts as much as one column of numbers. An embedding
    gets a mean variance of 1.
    """
    origin, factor = scaling.origin.copy(), scaling.factor.copy()
    for index, feature in enumerate(features):
        is_embedding = feature.kind == "vector" and scaler.keeps_embeddings
        if scaler.fit_spread and (is_embedding or feature.kind in ("category", "cycle")):
            columns = feature_of_column == index
            variance = stats.variance[columns].sum() / (feature.n_columns if is_embedding else 1)
            origin[columns], factor[columns] = stats.mean[columns], 1 / handle_zeros_in_scale(np.sqrt(variance))
        elif scaler.fit_range and feature.cycle:
            radius, columns = feature.cycle.period / (2 * np.pi), feature_of_column == index
            circle = scaler.fit_range(Ranges(np.full(2, -radius), np.full(2, radius)), options)
            origin[columns], factor[columns] = circle.origin, circle.factor
    return Scaling.keeping_missing(origin, factor)


def _importances(features: Sequence[Feature], settings: Settings) -> Array:
    """Return each feature's factor from `--importance`, with shape `(len(features),)`. The default is 1."""
    importances = np.ones(len(features))
    names = [name for feature in features for name in (feature.name, feature.label) if name]
    for pattern, importance in (settings.importance or {}).items():
        if not (matches := set(matching_names(pattern, names))):
            hint = suggestion(pattern, names) or " Add it with --columns, --categorical or --numeric."
            raise InputError(f"--importance: no feature matches {pattern!r}.{hint}")
        importances[[not matches.isdisjoint((feature.name, feature.label)) for feature in features]] = importance
    return importances
