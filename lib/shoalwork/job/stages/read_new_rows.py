"""The read stage of `predict`: read new rows in the way that the run read its input."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from shoalwork.engine.progress import Progress
from shoalwork.errors import join_names
from shoalwork.job.config.settings import Common
from shoalwork.job.model.model import Model
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.describe import describe_features
from shoalwork.job.stages.query import apply_query, query_for_new_rows
from shoalwork.job.stages.read import FeatureTable, read_encoded
from shoalwork.tables.features.blocks import matrix_dtype, require_encodable
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.options import MissingValues
from shoalwork.tables.roles.missing_codes import describe_codes, find_missing_codes, without_keys
from shoalwork.tables.roles.request import kept_columns
from shoalwork.tables.roles.selection import Selection
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.table import Table

_MAX_SILENT_UNSEEN_FRACTION = 0.01


def read_new_rows(job: Job[Common], sources: Inputs, model: Model) -> tuple[FeatureTable, str | None]:
    """Read the model's features from `sources`. Return them, and the query that was run, if one was."""
    with job.progress.stage("read"):
        features, sql = _read(sources, model, job.settings, job.staging.scratch, job.progress)
    describe_features(features, job.progress)
    return features, sql


def _read(
    sources: Inputs, model: Model, options: Common, scratch: Path, progress: Progress
) -> tuple[FeatureTable, str | None]:
    encoding, reading = replace(model.encoding, missing=options.missing or model.encoding.missing), sources.options
    table = sources.open(scratch, list(dict.fromkeys((*encoding.inputs, *model.kept, *reading.learnt.columns))))
    query = query_for_new_rows(table, options, model.sql, encoding.inputs, progress)
    if missing_values := reading.missing_values:
        missing_values.require_columns(table.columns)
        encoding = _with_missing_codes(encoding, MissingValues(()) if query else missing_values)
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
    table = apply_query(table, query, options, reading, scratch, progress)
    require_encodable(table, encoding)
    default_kept = [name for name in model.kept if name in table.columns]
    kept = default_kept if options.keep is None else kept_columns(table, options.keep)
    inputs = frozenset(encoding.inputs)
    left_out = {name: "not in the model" for name in table.columns if name not in inputs}
    selection = Selection(encoding.features, left_out, inputs, None, tuple(kept))
    dtype = np.promote_types(matrix_dtype(table, encoding), model.dtype)
    features = read_encoded(table, selection, encoding, dtype, uses_trees=model.steps[-1].yields_float64)
    if options.missing != "impute":
        encoding.require_present(features.stats.n_missing == table.n_rows, table.n_rows)
    _warn_of_unseen_categories(features, progress)
    return features, query.sql if query else None


def _with_missing_codes(encoding: Encoding, missing_values: MissingValues) -> Encoding:
    """Return `encoding` with each feature's missing-value codes replaced by those in `missing_values`."""
    recoded = (
        replace(feature, format=replace(feature.format, missing=missing_values.codes_for(feature.name)))
        for feature in encoding.features
    )
    return replace(encoding, features=tuple(recoded))


def _warn_of_unseen_categories(features: FeatureTable, progress: Progress) -> None:
    """Warn of each categorical feature in which over 1% of the rows have a value that the model does not know."""
    for feature, column_slice in features.encoding.feature_slices:
        if (
            feature.categories
            and feature.n_columns == len(feature.categories)
            and features.stats.mass[column_slice.start]
        ):
            unseen_fraction = 1 - features.stats.mean[column_slice].sum()
            if unseen_fraction > _MAX_SILENT_UNSEEN_FRACTION:
                progress.warn(
                    f"In {unseen_fraction:.0%} of the rows, {feature.name!r} is none of the model's categories: "
                    f"{join_names(feature.categories)}. Check their spelling."
                )


def _warn_of_new_codes(table: Table, names: list[str], exempt: list[float], progress: Progress) -> None:
    """Warn of values such as -999 that look like missing-value codes, but that the run did not see.

    They are not taken as missing, because a row's label must not depend on the other rows of its batch.
    """
    present, _ = find_missing_codes(table, [name for name in names if name in table.columns], {}, exempt)
    new_codes = {
        name: [code for code in codes if code not in (table.columns[name].missing or ())]
        for name, codes in present.items()
    }
    if any(new_codes.values()):
        progress.warn(
            f"The model takes these as real values, as its own rows had no such code: {describe_codes(new_codes)}. "
            "If they stand for missing ones, list every code in --missing-values."
        )
