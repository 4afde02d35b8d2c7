"""The `inspect` command: what `run` would do with each column, judged from footers and a bounded number of rows."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError, count_with_noun, join_names
from shoalwork.job.config.requests import column_request, read_options
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Settings
from shoalwork.job.stages.describe import describe_use
from shoalwork.job.stages.query import apply_query, parse_query
from shoalwork.report.text import format_table, printable
from shoalwork.tables.column_counts import ColumnCounts, count_columns
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.roles.column_role import CONSTANT, EMPTY
from shoalwork.tables.roles.selection import Selection, select_columns
from shoalwork.tables.schema import Column
from shoalwork.tables.sources.inputs import Inputs
from shoalwork.tables.table import Table


def inspect_inputs(inputs: list[Any], settings: Settings, progress: Progress) -> tuple[str, dict[str, Any]]:
    """Describe the columns, and the defaults that `run` would choose, as text and as the document of `--json`."""
    with TemporaryDirectory(prefix="shoalwork-") as folder, progress.stage("read"):
        reading, query = read_options(settings, preview=True), parse_query(settings.sql, settings)
        table = Inputs(inputs, reading).open(Path(folder))
        n_files = len(table.footers)
        table = apply_query(table, query, settings, reading, Path(folder), progress) if query else table
        selection = select_columns(table, column_request(settings, reading, query))
        counts = count_columns(table)
    if counts.n_rows == table.n_rows:
        unnamed = [feature.name for feature in selection.features if feature.name not in selection.explicit_names]
        uninformative = (name for name in unnamed if name in counts.constant or not counts.n_present[name])
        selection = selection.without({name: CONSTANT if counts.n_present[name] else EMPTY for name in uninformative})
    features = {feature.name: feature for feature in selection.features}
    rows, columns = [["column", "type", "missing", "use"]], []
    for name, column in table.columns.items():
        is_kept, type_ = name in selection.kept, " / ".join(map(str, column.types)) or "null"
        use = _use_text(features.get(name), table, selection, name)
        n_missing, is_exact = _count_missing(table, column, counts)
        missing = f"{n_missing:,}" if is_exact else f"about {n_missing / table.n_rows:.0%}"
        rows.append([name, type_[:48], missing, use + "; kept beside the labels" * is_kept])
        columns.append(
            {"name": name, "type": type_, "missing": n_missing, "missing_is_exact": is_exact}
            | {"is_feature": name in features, "is_kept": is_kept, "use": use}
        )
    size = f"{table.n_rows:,} rows{' after --sql' * bool(settings.sql)} from {count_with_noun(n_files, 'file')}."
    plan = _plan_text(selection, settings)
    document = {"rows": table.n_rows, "files": n_files, "columns": columns, "plan": plan}
    return f"{format_table(rows, right=[2])}\n\n{size} {printable(plan)}", document


def _use_text(feature: Feature | None, table: Table, selection: Selection, name: str) -> str:
    """Say how the column is used as a feature or, if `feature` is None, why it is left out."""
    if feature is None:
        return f"left out: {selection.left_out[name]}"
    codes = join_names(code if isinstance(code, str) else f"{code:.15g}" for code in feature.format.missing)
    return (
        f"feature: {describe_use(feature, table, name in selection.explicit_names)}"
        + f"; {codes} is missing" * bool(codes)
    )


def _count_missing(table: Table, column: Column, counts: ColumnCounts) -> tuple[int, bool]:
    """Return how many of a column's values are missing, and False if that is an estimate.

    The count is exact if all rows were read. Otherwise it is the footers' count of nulls, which leaves out NaN, or
    failing that an estimate from the first rows.
    """
    if counts.n_rows < table.n_rows and not column.missing and (count := table.footer_count(column.name)) is not None:
        return table.n_rows - count, True
    n_missing = counts.n_rows - counts.n_present[column.name]
    return round(n_missing * table.n_rows / max(counts.n_rows, 1)), counts.n_rows == table.n_rows


def _plan_text(selection: Selection, settings: Settings) -> str:
    try:
        selection.require_features()
    except InputError:
        return "There is no numeric column to cluster. Name the columns to use with --columns."
    count, n_features = len(selection.features), sum(feature.n_columns for feature in selection.features)
    plan = resolve_settings(replace(settings, algorithm="kmeans"), n_features)
    features = count_with_noun(count, "feature")
    text = f"`run` would use {features}, --missing {plan.missing}, --scale {plan.scale} and --reduce {plan.reduce}."
    return text + " Without -k, it may choose another scaling or reduction." * (plan.reduce != "none")
