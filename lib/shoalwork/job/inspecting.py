"""`inspect`: what `run` would do with each column, from the footers and a bounded number of rows."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, counted
from shoalwork.job.querying import queried
from shoalwork.job.reading import request_of
from shoalwork.job.rules import resolved
from shoalwork.job.settings import Settings
from shoalwork.report.text import aligned, printable
from shoalwork.tables.census import Census, take_census
from shoalwork.tables.features import Feature
from shoalwork.tables.files import TextHints
from shoalwork.tables.inputs import Inputs
from shoalwork.tables.schema import Column
from shoalwork.tables.selection import CONSTANT, EMPTY, Selection, select
from shoalwork.tables.table import Table

_USES = {
    "number": "feature: numbers",
    "time": "feature: a time, in seconds",
    "vector": "feature: lists of {} numbers",
    "category": "feature: a category, one-hot encoded",
}


def inspect_inputs(inputs: list[Any], settings: Settings, progress: Progress) -> str:
    with TemporaryDirectory(prefix="shoalwork-") as folder, progress.stage("read"):
        table = Inputs(inputs, TextHints(settings.decimal, settings.encoding, preview=True)).open(Path(folder))
        files = len(table.footers)
        table = queried(table, settings.sql, Path(folder), progress) if settings.sql else table
        selection = select(table, request_of(settings, table), lenient=True)
        census = take_census(table)
    if census.rows == table.rows:
        unnamed = [feature.name for feature in selection.features if feature.name not in selection.named]
        useless = (name for name in unnamed if name in census.constant or not census.present[name])
        selection = selection.without({name: CONSTANT if census.present[name] else EMPTY for name in useless})
    features = {feature.name: feature for feature in selection.features}
    lines = [["column", "type", "gaps", "use"]]
    for name, column in table.columns.items():
        use = _use(features.get(name), selection, name) + "; kept beside the labels" * (name in selection.kept)
        lines.append([name, " / ".join(map(str, column.types))[:48] or "null", _gaps(table, column, census), use])
    size = f"{table.rows:,} rows{' after --sql' * bool(settings.sql)} from {counted(files, 'file')}."
    return f"{aligned(lines, right=[2])}\n\n{size} {printable(_plan(selection, settings))}"


def _use(feature: Feature | None, selection: Selection, name: str) -> str:
    return _USES[feature.kind].format(feature.width) if feature else f"left out: {selection.left_out[name]}"


def _gaps(table: Table, column: Column, census: Census) -> str:
    """Counted; or else the footers' nulls, which leave out NaN; or else estimated from the first rows."""
    statistics = list(table.footer_statistics(column.name))
    if census.rows < table.rows and statistics and all(own and own.has_null_count for own in statistics):
        return f"{table.rows - sum(own.num_values for own in statistics):,}"
    gaps = census.rows - census.present[column.name]
    return f"{gaps:,}" if census.rows == table.rows else f"about {gaps / census.rows:.0%}"


def _plan(selection: Selection, settings: Settings) -> str:
    try:
        selection.require_features()
    except InputError:
        return "There is no numeric column to cluster. Name the columns to use with --columns."
    count, width = len(selection.features), sum(feature.width for feature in selection.features)
    plan = resolved(settings, width)
    unsure = plan.reduce == "none" and any(feature.kind == "category" for feature in selection.features)
    reduce = f"--reduce {plan.reduce}" + " (pca if the dummies make over 10 columns)" * (unsure and not settings.reduce)
    features = counted(count, "feature")
    return f"`run` would use {features}, --missing {plan.missing}, --scale {plan.scale} and {reduce}."
