"""A bounded sample of a table's features, with the target that a supervised model is to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.job.stages.describe import describe_features
from shoalwork.job.stages.read import read_features
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.numbers import code_mask
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.context_columns import read_context
from shoalwork.tables.features.blocks import feature_block_specs
from shoalwork.tables.features.categories import label_of
from shoalwork.tables.names import resolve, words_of
from shoalwork.tables.roles.missing_codes import resolve_missing_codes
from shoalwork.tables.roles.request import ColumnRequest
from shoalwork.tables.roles.selection import select_columns
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.table import BlockSpec
from shoalwork.tools.settings import EvaluateSettings

_MAX_INFERRED_CLASSES = 20
_MAX_CLASSES = 1000


@dataclass(frozen=True)
class Examples:
    """The sampled rows on which `evaluate` trains and tests. Every one has a target."""

    rows: Array
    """Unscaled float64 features of shape `(n_rows, n_features)`, with NaN for missing values."""
    target: Array
    """Class codes from 0 if `classify`, and otherwise the values to predict, with shape `(n_rows,)`."""
    classify: bool
    n_table_rows: int
    """The number of rows in the table from which these were drawn."""


def read_examples(sources: Inputs, settings: EvaluateSettings, scratch: Path, progress: Progress) -> Examples:
    """Draw a uniform sample of the table, drop the rows without a target, and decide whether to classify.

    Unless `--task` says otherwise, text is classified, and so are integers with few distinct values.
    """
    table = sources.open(scratch)
    table.require_rows()
    name, *others = resolve([str(settings.target)], table.columns, "--target")
    column = table.columns[name]
    column.require_readable()
    column.require_one_kind()
    if (
        others
        or column.kind not in (Kind.NUMBER, Kind.TEXT)
        or (settings.task == "regress" and column.kind is Kind.TEXT)
    ):
        raise InputError(
            f"--target needs one column of numbers, or of text to classify, which {settings.target!r} is not."
        )
    missing_values, excluded = sources.options.missing_values, [*(settings.exclude or ()), name]
    selection = select_columns(
        table,
        ColumnRequest(
            settings.columns, excluded, settings.categorical, settings.numeric, missing_values=missing_values
        ),
    )
    resolve_missing_codes(table, [name], missing_values)
    features = read_features(table, replace(selection, left_out=selection.left_out | {name: "the target"}), "impute")
    describe_features(features, progress)
    sample = uniform_sample(features.raw, settings.sample, settings.seed, features.stats.n_rows)
    parts = (
        feature_block_specs(table, features.encoding, features.dtype, [name])
        .map(_values_at, name, sample.positions)
        .collect()
    )
    values = [value for part in parts for value in part]
    if column.kind is Kind.NUMBER:
        is_known = np.isfinite(target := np.array(values, float)) & ~code_mask(target, column.missing or ())
    else:
        target, missing_labels = (
            np.array(list(map(label_of, values)), object),
            {None, *map(label_of, column.missing or ())},
        )
        is_known = np.array([label not in missing_labels for label in target])
    if not is_known.all():
        progress.note(f"Left out {np.sum(~is_known):,} rows whose target is missing.")
    classes, codes = np.unique(target[is_known], return_inverse=True)
    max_classes = _MAX_CLASSES if {"label", "class"} & set(words_of(name)) else _MAX_INFERRED_CLASSES
    looks_like_classes = column.kind is Kind.TEXT or (len(classes) <= max_classes and not np.any(classes % 1))
    classify = settings.task == "classify" if settings.task else bool(looks_like_classes)
    if len(classes) < 2 or (classify and len(classes) > _MAX_CLASSES):
        raise InputError(
            f"The target {name!r} has {len(classes):,} different values; to classify, it needs 2 to {_MAX_CLASSES:,}."
        )
    return Examples(
        sample.rows[is_known].astype(np.float64), codes if classify else target[is_known], classify, table.n_rows
    )


def _values_at(spec: BlockSpec, name: str, positions: Array) -> Sequence[Any]:
    """Read column `name` at those of the table's row `positions` that fall in the block."""
    in_block = positions[(positions >= spec.start) & (positions < spec.start + spec.n_rows)]
    return read_context(spec, [name], in_block - spec.start)[name]
