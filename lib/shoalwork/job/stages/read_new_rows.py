"""The read stage of `predict`: read new rows in the way that the model read its own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from shoalwork.engine.progress import Progress
from shoalwork.errors import join_names
from shoalwork.job.config.settings import Common
from shoalwork.job.model.model import Model
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.describe import describe
from shoalwork.job.stages.query import queried, query_for_new_rows
from shoalwork.job.stages.read import FeatureTable, read_encoded
from shoalwork.tables.features.blocks import matrix_dtype, require_encodable
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.options import MissingValues
from shoalwork.tables.roles.missing_codes import describe_codes, find_missing_codes, without_keys
from shoalwork.tables.roles.request import kept_columns
from shoalwork.tables.roles.selection import Selection
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.table import Table

_LEAST_UNSEEN_SHARE = 0.01


def read_new_rows(job: Job[Common], sources: Inputs, model: Model) -> tuple[FeatureTable, str | None]:
    """Read the model's features from `sources`. Return them, and the query that was run, if one was."""
    with job.progress.stage("read"):
        features, sql = _read(sources, model, job.settings, job.staging.scratch, job.progress)
    describe(features, job.progress)
    return features, sql


def _read(
    sources: Inputs, model: Model, options: Common, scratch: Path, progress: Progress
) -> tuple[FeatureTable, str | None]:
    encoding, reading = replace(model.encoding, missing=options.missing or model.encoding.missing), sources.options
    table = sources.open(scratch, list(dict.fromkeys((*encoding.inputs, *model.kept, *reading.learnt.columns))))
    query = query_for_new_rows(table, options, model.sql, encoding.inputs, progress)
    if given := reading.missing_values:
        given.require_columns(table.columns)
        encoding = _with_codes(encoding, MissingValues(()) if query else given)
    else:
        for name, column in table.columns.items():
            column.missing = reading.learnt.columns[name].missing if name in reading.learnt.columns else ()
        if model.format.detects_missing_codes:
            _warn_of_new_codes(
                table,
                without_keys(table, query.columns_among(table.columns)) if query else encoding.inputs,
                query.numbers if query else [],
                progress,
            )
    table = queried(table, query, options, reading, scratch, progress)
    require_encodable(table, encoding)
    usual = [name for name in model.kept if name in table.columns]
    kept = usual if options.keep is None else kept_columns(table, options.keep)
    inputs = frozenset(encoding.inputs)
    left_out = {name: "not in the model" for name in table.columns if name not in inputs}
    selection = Selection(encoding.features, left_out, inputs, None, tuple(kept))
    dtype = np.promote_types(matrix_dtype(table, encoding), model.dtype)
    rows = read_encoded(table, selection, encoding, dtype, for_trees=model.steps[-1].yields_float64)
    if options.missing != "impute":
        encoding.require_present(rows.stats.n_missing == table.n_rows, table.n_rows)
    _warn_of_unseen_categories(rows, progress)
    return rows, query.sql if query else None


def _with_codes(encoding: Encoding, given: MissingValues) -> Encoding:
    features = (
        replace(own, format=replace(own.format, missing=given.codes_for(own.name))) for own in encoding.features
    )
    return replace(encoding, features=tuple(features))


def _warn_of_unseen_categories(rows: FeatureTable, progress: Progress) -> None:
    for feature, span in zip(rows.encoding.features, rows.encoding.column_slices, strict=True):
        if feature.categories and feature.n_columns == len(feature.categories) and rows.stats.mass[span.start]:
            unseen = 1 - rows.stats.mean[span].sum()
            if unseen > _LEAST_UNSEEN_SHARE:
                progress.warn(
                    f"In {unseen:.0%} of the rows, {feature.name!r} is none of the model's categories: "
                    f"{join_names(feature.categories)}. Check their spelling."
                )


def _warn_of_new_codes(table: Table, names: list[str], exempt: list[float], progress: Progress) -> None:
    """They are not taken as missing, because a row's label must not depend on the rows beside it."""
    held, _ = find_missing_codes(table, [name for name in names if name in table.columns], {}, exempt)
    new = {
        name: [code for code in codes if code not in (table.columns[name].missing or ())]
        for name, codes in held.items()
    }
    if any(new.values()):
        progress.warn(
            f"The model takes these as real values, as its own rows had no such code: {describe_codes(new)}. If they "
            "stand for missing ones, list every code in --missing-values."
        )
