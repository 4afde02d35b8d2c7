"""Telling the user how the columns were read."""

from typing import TYPE_CHECKING

from shoalwork.engine.progress import Progress
from shoalwork.errors import count_with_noun, join_names
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.table import Table

if TYPE_CHECKING:
    from shoalwork.job.stages.read import FeatureTable


def describe(rows: FeatureTable, progress: Progress) -> None:
    names = rows.encoding.feature_names
    progress.note(f"{rows.table.n_rows:,} rows, {count_with_noun(len(names), 'feature')}: {join_names(names, 20)}")
    for use, features in _grouped(special_uses(rows)).items():
        progress.note(f"Taken as {use}: {join_names(features, 20)}")
    for reason, left_out in _grouped(rows.selection.left_out).items():
        tell = progress.warn if reason.startswith("text: ") else progress.note
        tell(f"Left out, {reason}: {join_names(left_out, 20)}")
    for name in names:
        if files := rows.table.columns[name].absent_from:
            progress.warn(f"Column {name!r} is absent from {join_names(files, 3)}; it counts as missing there.")
    if gaps := rows.missing_counts:
        action = "skipped" if rows.encoding.missing == "skip" else "imputed"
        progress.note(
            f"Missing values, {action}: {join_names((f'{name} {count:,}' for name, count in gaps.items()), 20)}"
        )


def special_uses(rows: FeatureTable) -> dict[str, str]:
    """How each feature that is not plain numbers was taken."""
    uses = ((own, use_of(own, rows.table, own.name in rows.selection.explicit_names)) for own in rows.encoding.features)
    return {feature.label or feature.name: use for feature, use in uses if use != "numbers"}


def use_of(feature: Feature, table: Table, is_named: bool) -> str:
    if feature.kind == "category":
        return "a category, one-hot encoded" + " (it holds codes; --numeric says otherwise)" * (not is_named)
    if cycle := feature.cycle:
        use = f"a cycle of {cycle.period:g}{f' {cycle.unit}s' * bool(cycle.unit)}"
        return use + f", in the time zone {cycle.timezone}" * bool(cycle.timezone)
    uses = {"number": "numbers", "time": "a time, in seconds", "vector": f"lists of {feature.n_columns} numbers"}
    return uses[feature.kind] + ", parsed from text" * (table.columns[feature.name].kind is Kind.TEXT)


def _grouped(texts: dict[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, text in texts.items():
        groups.setdefault(text, []).append(name)
    return groups
