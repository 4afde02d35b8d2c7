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
from shoalwork.job.methods import CLUSTERERS
from shoalwork.job.runtime.checkpoints import Checkpoint, Checkpoints
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.describe import describe
from shoalwork.job.stages.hints import feature_hints
from shoalwork.job.stages.query import queried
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


@dataclass(frozen=True)
class FeatureTable:
    """A table's features, still in their own units and with NaN in their gaps."""

    table: Table
    selection: Selection
    encoding: Encoding
    dtype: np.dtype[Any]
    raw: Blocks[Block]
    stats: ColumnStats
    max_block_rows: int

    @property
    def missing_counts(self) -> dict[str, int]:
        counts = zip(self.encoding.features, self.encoding.column_slices, strict=True)
        return {feature.name: gaps for feature, span in counts if (gaps := int(self.stats.n_missing[span].max()))}


def read(job: Job[Settings], sources: Inputs, query: QueryText | None) -> FeatureTable:
    """Read the features of `sources`, after the `--sql` query if there is one, and tell the user what they are."""
    settings, scratch, progress = job.settings, job.staging.scratch, job.progress
    missing, for_trees = str(settings.missing), CLUSTERERS[settings.algorithm].uses_trees
    with progress.stage("read"):
        if saved := job.checkpoints.load("read"):
            features = _resume_features(saved, sources, scratch, missing, for_trees)
        else:
            table = queried(sources.open(scratch), query, settings, sources.options, scratch, progress)
            selection = select_columns(table, column_request(settings, sources.options, query))
            features = read_features(table, selection, missing, for_trees)
            _checkpoint_features(features, job.checkpoints)
    describe(features, progress)
    for hint in feature_hints(features.selection, settings):
        progress.warn(hint)
    return features


def read_features(table: Table, selection: Selection, missing: str, for_trees: bool = False) -> FeatureTable:
    while True:
        selection.require_features()
        encoding = Encoding(selection.features, missing, selection.weight)
        rows = read_encoded(table, selection, encoding, matrix_dtype(table, encoding), for_trees)
        if not (useless := _useless(rows)):
            return rows
        # Footers usually show these beforehand. Which rows count depends on the features, so read again.
        selection = selection.without(useless)
        del rows


def read_encoded(
    table: Table,
    selection: Selection,
    encoding: Encoding,
    dtype: np.dtype[Any],
    for_trees: bool,
    stats: ColumnStats | None = None,
) -> FeatureTable:
    raw = feature_blocks(table, encoding, dtype, most_rows := block_row_limit(encoding, for_trees))
    row_bytes = encoding.n_columns * dtype.itemsize + 9
    raw = raw.persist_if_fits(row_bytes, spare_row_bytes=row_bytes)
    # Only now, so that Numba loads while the workers decode.
    from shoalwork.algorithms.stats.column_stats import column_stats

    return FeatureTable(table, selection, encoding, dtype, raw, stats or column_stats(raw), most_rows)


def _checkpoint_features(rows: FeatureTable, checkpoints: Checkpoints) -> None:
    files = [
        {
            "staged": None if file.stamp else file.location.name,
            "name": file.name,
            "source": file.source,
            "partition": {key: None if value is None else str(value) for key, value in file.partition.items()},
            "notations": file.notations,
        }
        for file in (footer.file for footer in rows.table.footers)
    ]
    facts = msgspec.to_builtins({"files": files, "selection": rows.selection, "format": rows.table.format})
    checkpoints.save("read", facts, {}, [rows.stats])


def _resume_features(saved: Checkpoint, sources: Inputs, scratch: Path, missing: str, for_trees: bool) -> FeatureTable:
    listed = {file.name: file for file in sources.files}
    files = [
        replace(
            staged_file(scratch / own["staged"], own["name"], own["source"]),
            partition=own["partition"],
            notations=own["notations"],
        )
        if own["staged"]
        else listed[own["name"]]
        for own in saved.facts["files"]
    ]
    table = Table(with_typed_keys(files), (), msgspec.convert(saved.facts["format"], TableFormat), scratch=scratch)
    selection = msgspec.convert(saved.facts["selection"], Selection)
    encoding = Encoding(selection.features, missing, selection.weight)
    return read_encoded(table, selection, encoding, matrix_dtype(table, encoding), for_trees, saved.steps[0])


def _useless(rows: FeatureTable) -> dict[str, str]:
    from shoalwork.job.stages.magnitudes import require_workable_magnitudes  # it loads Numba

    stats, named = rows.stats, rows.selection.explicit_names
    spans = {
        feature.name: span for feature, span in zip(rows.encoding.features, rows.encoding.column_slices, strict=True)
    }
    if empty := [name for name, span in spans.items() if stats.n_missing[span].min() == rows.table.n_rows]:
        if asked := [name for name in empty if name in named]:
            raise InputError(f"Column {asked[0]!r} cannot be a feature: it is empty. Take it out of --columns.")
        return dict.fromkeys(empty, EMPTY)
    require_workable_magnitudes(rows.table, rows.encoding, stats)
    if not stats.n_rows:
        gaps = join_names(f"{name} ({count:,})" for name, count in rows.missing_counts.items())
        cause = f"Gaps: {gaps}. Leave such columns out with --exclude." if gaps else "Every weight is 0."
        raise InputError(f"0 of {rows.table.n_rows:,} rows can be clustered. {cause}")
    return {name: CONSTANT for name, span in spans.items() if name not in named and not stats.sum_squares[span].any()}
