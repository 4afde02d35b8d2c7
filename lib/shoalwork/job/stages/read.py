"""The read stage: open the input, choose the features, read them, and find each column's statistics."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError, join_names
from shoalwork.job.config.requests import column_request
from shoalwork.job.config.settings import Settings
from shoalwork.job.runtime.checkpoints import Checkpoint, Checkpoints
from shoalwork.job.runtime.precompiling import precompile_on_workers
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.describe import describe_features
from shoalwork.job.stages.hints import feature_hints
from shoalwork.job.stages.query import apply_query
from shoalwork.tables.features.blocks import block_row_limit, feature_blocks, matrix_dtype
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.options import TableFormat
from shoalwork.tables.roles.column_role import CONSTANT, EMPTY
from shoalwork.tables.roles.selection import Selection, select_columns
from shoalwork.tables.sources.files import staged_file
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.sources.partitions import with_typed_keys
from shoalwork.tables.sql.query_text import QueryText
from shoalwork.tables.table import Table

if TYPE_CHECKING:
    from shoalwork.algorithms.stats.column_stats import ColumnStats

_WEIGHT_AND_MASK_BYTES = 9


@dataclass(frozen=True)
class FeatureTable:
    """A table's features as blocks of numbers, still in their original units and with NaN for missing values."""

    table: Table
    selection: Selection
    encoding: Encoding
    dtype: np.dtype[Any]
    raw: Blocks[Block]
    """Blocks of shape `(n_block_rows, encoding.n_columns)`, persisted if they fit in memory."""
    stats: ColumnStats
    """The statistics of the columns of `raw`."""
    max_block_rows: int
    """The limit by which `raw` was cut into blocks. A later pass needs it to cut the table in the same places."""

    @property
    def missing_counts(self) -> dict[str, int]:
        """The number of missing values in each feature that has any."""
        counts = self.encoding.feature_slices
        return {
            feature.name: n_missing
            for feature, column_slice in counts
            if (n_missing := int(self.stats.n_missing[column_slice].max()))
        }


def read(job: Job[Settings], sources: Inputs, query: QueryText | None) -> FeatureTable:
    """Read the features of `sources`, after the `--sql` query if there is one, and tell the user what they are."""
    settings, scratch, progress = job.settings, job.staging.scratch, job.progress
    missing, uses_trees = str(settings.missing), settings.clusterer.uses_trees
    with progress.stage("read"):
        if saved := job.checkpoints.load("read"):
            features = _resume_features(saved, sources, scratch, missing, uses_trees)
        else:
            table = apply_query(sources.open(scratch), query, settings, sources.options, scratch, progress)
            selection = select_columns(table, column_request(settings, sources.options, query))
            precompile_on_workers(matrix_dtype(table, Encoding(selection.features, missing)).name)
            features = read_features(table, selection, missing, uses_trees)
            _checkpoint_features(features, job.checkpoints)
    describe_features(features, progress)
    for hint in feature_hints(features.selection, settings):
        progress.warn(hint)
    return features


def read_features(table: Table, selection: Selection, missing: str, uses_trees: bool = False) -> FeatureTable:
    """Read the selected features, leaving out any that turn out to be empty or constant.

    `missing` is the value of `--missing`. `uses_trees` asks for the smaller blocks that neighbour searches need.
    """
    while True:
        selection.require_features()
        encoding = Encoding(selection.features, missing, selection.weight)
        features = read_encoded(table, selection, encoding, matrix_dtype(table, encoding), uses_trees)
        if not (uninformative := _uninformative_features(features)):
            return features
        # Footers usually show these beforehand. Which rows count depends on the features, so read again.
        selection = selection.without(uninformative)
        del features


def read_encoded(
    table: Table,
    selection: Selection,
    encoding: Encoding,
    dtype: np.dtype[Any],
    uses_trees: bool,
    stats: ColumnStats | None = None,
) -> FeatureTable:
    """Read the features exactly as `encoding` says, and compute their statistics unless `stats` gives them."""
    raw = feature_blocks(table, encoding, dtype, max_block_rows := block_row_limit(encoding, uses_trees))
    row_bytes = encoding.n_columns * dtype.itemsize + _WEIGHT_AND_MASK_BYTES
    raw = raw.persist_if_fits(row_bytes, spare_row_bytes=row_bytes)
    # Imported only now, so that Numba loads while the workers decode.
    from shoalwork.algorithms.stats.column_stats import column_stats

    return FeatureTable(table, selection, encoding, dtype, raw, stats or column_stats(raw), max_block_rows)


def _checkpoint_features(features: FeatureTable, checkpoints: Checkpoints) -> None:
    """Save the table's files, the selection and the statistics. The rows themselves are read again on resuming."""
    files = [
        {
            "staged": None if file.stamp else file.location.name,
            "name": file.name,
            "source": file.source,
            "partition": {key: None if value is None else str(value) for key, value in file.partition.items()},
            "notations": file.notations,
            "first_row": file.first_row,
        }
        for file in (footer.file for footer in features.table.footers)
    ]
    facts = msgspec.to_builtins({"files": files, "selection": features.selection, "format": features.table.format})
    checkpoints.save("read", facts, {}, [features.stats])


def _resume_features(saved: Checkpoint, sources: Inputs, scratch: Path, missing: str, uses_trees: bool) -> FeatureTable:
    files_by_name = {file.name: file for file in sources.files}
    files = [
        replace(
            staged_file(scratch / record["staged"], record["name"], record["source"]),
            partition=record["partition"],
            notations=record["notations"],
            first_row=record["first_row"],
        )
        if record["staged"]
        else files_by_name[record["name"]]
        for record in saved.facts["files"]
    ]
    table = Table(with_typed_keys(files), (), msgspec.convert(saved.facts["format"], TableFormat), scratch=scratch)
    selection = msgspec.convert(saved.facts["selection"], Selection)
    encoding = Encoding(selection.features, missing, selection.weight)
    return read_encoded(table, selection, encoding, matrix_dtype(table, encoding), uses_trees, saved.steps[0])


def _uninformative_features(features: FeatureTable) -> dict[str, str]:
    """Map the features to leave out to the reason: the empty ones or, if there are none, the constant ones.

    A feature that the user named may be constant, but raises `InputError` if it is empty. So does a table with no
    row that can be clustered, or with values so extreme that they would pass for constant.
    """
    from shoalwork.job.stages.magnitudes import require_workable_magnitudes  # it loads Numba

    stats, explicit_names = features.stats, features.selection.explicit_names
    column_slices = {feature.name: column_slice for feature, column_slice in features.encoding.feature_slices}
    if empty := [
        name
        for name, column_slice in column_slices.items()
        if stats.n_missing[column_slice].min() == features.table.n_rows
    ]:
        if explicit_empty := [name for name in empty if name in explicit_names]:
            raise InputError(
                f"Column {explicit_empty[0]!r} cannot be a feature: it is empty. Take it out of --columns."
            )
        return dict.fromkeys(empty, EMPTY)
    require_workable_magnitudes(features.table, features.encoding, stats)
    if not stats.n_rows:
        missing_text = join_names(f"{name} ({count:,})" for name, count in features.missing_counts.items())
        cause = (
            f"Missing: {missing_text}. Leave such columns out with --exclude." if missing_text else "Every weight is 0."
        )
        raise InputError(f"0 of {features.table.n_rows:,} rows can be clustered. {cause}")
    return {
        name: CONSTANT
        for name, column_slice in column_slices.items()
        if name not in explicit_names and not stats.sum_squares[column_slice].any()
    }
