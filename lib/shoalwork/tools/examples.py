"""A bounded sample of a table's features, with the target that a supervised model is to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.job.stages.describe import describe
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

_MOST_USUAL_CLASSES = 20
_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Examples:
    rows: Array
    target: Array
    classify: bool
    table_rows: int


def read_examples(sources: Inputs, settings: EvaluateSettings, scratch: Path, progress: Progress) -> Examples:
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
    given, excluded = sources.options.missing_values, [*(settings.exclude or ()), name]
    selection = select_columns(
        table, ColumnRequest(settings.columns, excluded, settings.categorical, settings.numeric, missing_values=given)
    )
    resolve_missing_codes(table, [name], given)
    rows = read_features(table, replace(selection, left_out=selection.left_out | {name: "the target"}), "impute")
    describe(rows, progress)
    drawn = uniform_sample(rows.raw, settings.sample, settings.seed, rows.stats.n_rows)
    parts = (
        feature_block_specs(table, rows.encoding, rows.dtype, [name]).map(_values_at, name, drawn.positions).collect()
    )
    values = [value for part in parts for value in part]
    if column.kind is Kind.NUMBER:
        known = np.isfinite(target := np.array(values, float)) & ~code_mask(target, column.missing or ())
    else:
        target, absent = np.array(list(map(label_of, values)), object), {None, *map(label_of, column.missing or ())}
        known = np.array([label not in absent for label in target])
    if not known.all():
        progress.note(f"Left out {np.sum(~known):,} rows whose target is missing.")
    classes, codes = np.unique(target[known], return_inverse=True)
    most = _MOST_CLASSES if {"label", "class"} & set(words_of(name)) else _MOST_USUAL_CLASSES
    few_whole = column.kind is Kind.TEXT or (len(classes) <= most and not np.any(classes % 1))
    classify = settings.task == "classify" if settings.task else bool(few_whole)
    if len(classes) < 2 or (classify and len(classes) > _MOST_CLASSES):
        raise InputError(
            f"The target {name!r} has {len(classes):,} different values; to classify, it needs 2 to {_MOST_CLASSES:,}."
        )
    return Examples(drawn.rows[known].astype(np.float64), codes if classify else target[known], classify, table.n_rows)


def _values_at(span: BlockSpec, name: str, positions: Array) -> Sequence[Any]:
    own = positions[(positions >= span.start) & (positions < span.start + span.n_rows)]
    return read_context(span, [name], own - span.start)[name]
