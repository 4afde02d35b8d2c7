"""`inspect`: what `run` would do with each column, from the footers and a bounded number of rows."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, count_with_noun, join_names
from shoalwork.job.config.requests import column_request, read_options
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Settings
from shoalwork.job.stages.describe import use_of
from shoalwork.job.stages.query import queried, query_of
from shoalwork.report.text import aligned, printable
from shoalwork.tables.column_counts import ColumnCounts, count_columns
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.roles.column_role import CONSTANT, EMPTY
from shoalwork.tables.roles.selection import Selection, select_columns
from shoalwork.tables.schema import Column
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.table import Table


def inspect_inputs(inputs: list[Any], settings: Settings, progress: Progress) -> str:
    with TemporaryDirectory(prefix="shoalwork-") as folder, progress.stage("read"):
        reading, query = read_options(settings, preview=True), query_of(settings.sql, settings)
        table = Inputs(inputs, reading).open(Path(folder))
        files = len(table.footers)
        table = queried(table, query, settings, reading, Path(folder), progress) if query else table
        selection = select_columns(table, column_request(settings, reading, query))
        census = count_columns(table)
    if census.n_rows == table.n_rows:
        unnamed = [feature.name for feature in selection.features if feature.name not in selection.explicit_names]
        useless = (name for name in unnamed if name in census.constant or not census.n_present[name])
        selection = selection.without({name: CONSTANT if census.n_present[name] else EMPTY for name in useless})
    features = {feature.name: feature for feature in selection.features}
    lines = [["column", "type", "gaps", "use"]]
    for name, column in table.columns.items():
        use = _use(features.get(name), table, selection, name) + "; kept beside the labels" * (name in selection.kept)
        lines.append([name, " / ".join(map(str, column.types))[:48] or "null", _gaps(table, column, census), use])
    size = f"{table.n_rows:,} rows{' after --sql' * bool(settings.sql)} from {count_with_noun(files, 'file')}."
    return f"{aligned(lines, right=[2])}\n\n{size} {printable(_plan(selection, settings))}"


def _use(feature: Feature | None, table: Table, selection: Selection, name: str) -> str:
    if feature is None:
        return f"left out: {selection.left_out[name]}"
    codes = join_names(code if isinstance(code, str) else f"{code:.15g}" for code in feature.format.missing)
    return f"feature: {use_of(feature, table, name in selection.explicit_names)}" + f"; {codes} is missing" * bool(
        codes
    )


def _gaps(table: Table, column: Column, census: ColumnCounts) -> str:
    """Counted; or else the footers' nulls, which leave out NaN; or else estimated from the first rows."""
    if census.n_rows < table.n_rows and not column.missing and (count := table.footer_count(column.name)) is not None:
        return f"{table.n_rows - count:,}"
    gaps = census.n_rows - census.n_present[column.name]
    return f"{gaps:,}" if census.n_rows == table.n_rows else f"about {gaps / census.n_rows:.0%}"


def _plan(selection: Selection, settings: Settings) -> str:
    try:
        selection.require_features()
    except InputError:
        return "There is no numeric column to cluster. Name the columns to use with --columns."
    count, n_features = len(selection.features), sum(feature.n_columns for feature in selection.features)
    plan = resolve_settings(settings, n_features)
    features = count_with_noun(count, "feature")
    return f"`run` would use {features}, --missing {plan.missing}, --scale {plan.scale} and --reduce {plan.reduce}."
