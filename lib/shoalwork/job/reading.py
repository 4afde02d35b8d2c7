"""The first stage: choose the features, read them, and learn each column's moments."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, counted, listing
from shoalwork.job.checkpoints import Checkpoint, Checkpoints
from shoalwork.job.settings import Settings
from shoalwork.tables.features import Encoding, Feature
from shoalwork.tables.files import staged_file
from shoalwork.tables.inputs import Inputs
from shoalwork.tables.places import with_place_columns
from shoalwork.tables.reading import count_categories, feature_blocks, matrix_dtype
from shoalwork.tables.selection import CONSTANT, EMPTY, Request, Selection
from shoalwork.tables.table import Table

if TYPE_CHECKING:
    from shoalwork.algorithms.column_stats import ColumnStats

_MOST_CATEGORIES = 255
_RARE_SHARE = 0.001


@dataclass(frozen=True)
class Rows:
    """A table's features, still in their own units and with NaN in their gaps."""

    table: Table
    selection: Selection
    encoding: Encoding
    dtype: np.dtype[Any]
    raw: Blocks[Block]
    stats: "ColumnStats"

    @property
    def gaps(self) -> dict[str, int]:
        counts = zip(self.encoding.features, self.encoding.spans, strict=True)
        return {feature.name: gaps for feature, span in counts if (gaps := int(self.stats.gaps[span].max()))}


def request_of(settings: Settings, table: Table) -> Request:
    request = Request(settings.columns, settings.exclude, settings.categorical, settings.weight, settings.keep)
    return with_place_columns(table, request) if settings.metric == "haversine" else request


def read_rows(table: Table, selection: Selection, missing: str) -> Rows:
    selection = with_categories(table, selection)
    while True:
        selection.require_features()
        encoding = Encoding(selection.features, missing, selection.weight)
        rows = read_encoded(table, selection, encoding, matrix_dtype(table, encoding))
        if not (useless := _useless(rows)):
            return rows
        # Footers usually show these beforehand. Which rows count depends on the features, so read again.
        selection = selection.without(useless)
        del rows


def read_encoded(
    table: Table, selection: Selection, encoding: Encoding, dtype: np.dtype[Any], stats: "ColumnStats | None" = None
) -> Rows:
    raw = feature_blocks(table, encoding, dtype)
    row_bytes = encoding.width * dtype.itemsize + 9
    raw = raw.keep(row_bytes, spare=row_bytes)
    # Only now, so that Numba loads while the workers decode.
    from shoalwork.algorithms.column_stats import column_stats

    return Rows(table, selection, encoding, dtype, raw, stats or column_stats(raw))


def save_rows(rows: Rows, checkpoints: Checkpoints) -> None:
    files = [
        {
            "staged": None if file.stamp else file.place.name,
            "name": file.name,
            "source": file.source,
            "partition": file.partition,
        }
        for file in (footer.file for footer in rows.table.footers)
    ]
    checkpoints.save("read", {"files": files, "selection": msgspec.to_builtins(rows.selection)}, {}, [rows.stats])


def resume_rows(saved: Checkpoint, sources: Inputs, scratch: Path, missing: str) -> Rows:
    listed = {file.name: file for file in sources.files}
    table = Table(
        [
            replace(staged_file(scratch / own["staged"], own["name"], own["source"]), partition=own["partition"])
            if own["staged"]
            else listed[own["name"]]
            for own in saved.facts["files"]
        ]
    )
    selection = msgspec.convert(saved.facts["selection"], Selection)
    encoding = Encoding(selection.features, missing, selection.weight)
    return read_encoded(table, selection, encoding, matrix_dtype(table, encoding), saved.steps[0])


def describe(rows: Rows, progress: Progress) -> None:
    names = [feature.name for feature in rows.encoding.features]
    progress.note(f"{rows.table.rows:,} rows, {counted(len(names), 'feature')}: {listing(names, 20)}")
    by_reason: dict[str, list[str]] = {}
    for name, reason in rows.selection.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, left_out in by_reason.items():
        (progress.warn if reason.startswith("text: ") else progress.note)(
            f"Left out, {reason}: {listing(left_out, 20)}"
        )
    for name in names:
        if files := rows.table.columns[name].absent_from:
            progress.warn(f"Column {name!r} is absent from {listing(files, 3)}; it counts as missing there.")
    if gaps := rows.gaps:
        action = "skipped" if rows.encoding.missing == "skip" else "imputed"
        progress.note(f"Missing values, {action}: {listing((f'{name} {count:,}' for name, count in gaps.items()), 20)}")


def with_categories(table: Table, selection: Selection) -> Selection:
    names = [feature.name for feature in selection.features if feature.kind == "category"]
    counts = count_categories(table, names) if names else {}
    features = (
        _pooled(feature, counts[feature.name]) if feature.name in counts else feature for feature in selection.features
    )
    return replace(selection, features=tuple(features))


def _pooled(feature: Feature, counts: Counter[str]) -> Feature:
    fewest = _RARE_SHARE * counts.total()
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    common = sorted(value for value in ranked[:_MOST_CATEGORIES] if counts[value] >= fewest)
    if counts and not common:
        raise InputError(
            f"Column {feature.name!r} has {len(counts):,} different values, none in as much as {_RARE_SHARE:.1%} of "
            "the rows, so it cannot be a category. Leave it out, or group its values with --sql."
        )
    return replace(feature, categories=tuple(common), width=max(1, len(common) + (len(common) < len(counts))))


def _useless(rows: Rows) -> dict[str, str]:
    stats, named = rows.stats, rows.selection.named
    spans = {feature.name: span for feature, span in zip(rows.encoding.features, rows.encoding.spans, strict=True)}
    if empty := [name for name, span in spans.items() if stats.gaps[span].min() == rows.table.rows]:
        if asked := [name for name in empty if name in named]:
            raise InputError(f"Column {asked[0]!r} cannot be a feature: it is empty. Take it out of --columns.")
        return dict.fromkeys(empty, EMPTY)
    if huge := [name for name, span in spans.items() if not np.isfinite(stats.squares[span]).all()]:
        raise InputError(
            f"Column {huge[0]!r} has values too large to square, over 1e150. If they mark gaps, make them null with "
            "--sql; or leave the column out with --exclude."
        )
    if not stats.rows:
        gaps = listing(f"{name} ({count:,})" for name, count in rows.gaps.items())
        cause = f"Gaps: {gaps}. Leave such columns out with --exclude." if gaps else "Every weight is 0."
        raise InputError(f"0 of {rows.table.rows:,} rows can be clustered. {cause}")
    return {name: CONSTANT for name, span in spans.items() if name not in named and not stats.squares[span].any()}
