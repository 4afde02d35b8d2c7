"""Telling the user how the columns were read."""

from typing import TYPE_CHECKING

from shoalwork.engine.progress import Progress
from shoalwork.errors import count_with_noun, join_names
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.table import Table

if TYPE_CHECKING:
    from shoalwork.job.stages.read import FeatureTable


def describe_features(features: FeatureTable, progress: Progress) -> None:
    """Report which columns are features, how they were read, which were left out, and what is missing."""
    names = features.encoding.feature_names
    progress.note(f"{features.table.n_rows:,} rows, {count_with_noun(len(names), 'feature')}: {join_names(names, 20)}")
    for use, feature_names in _keys_by_value(special_uses(features)).items():
        progress.note(f"Taken as {use}: {join_names(feature_names, 20)}")
    for reason, left_out in _keys_by_value(features.selection.left_out).items():
        log = progress.warn if reason.startswith("text: ") else progress.note
        log(f"Left out, {reason}: {join_names(left_out, 20)}")
    for name in names:
        if files := features.table.columns[name].absent_from:
            progress.warn(f"Column {name!r} is absent from {join_names(files, 3)}; it counts as missing there.")
    if n_missing := features.missing_counts:
        action = "skipped" if features.encoding.missing == "skip" else "imputed"
        progress.note(
            f"Missing values, {action}: {join_names((f'{name} {count:,}' for name, count in n_missing.items()), 20)}"
        )


def special_uses(features: FeatureTable) -> dict[str, str]:
    """Map each feature that is not plain numbers to a phrase that says how it was read."""
    uses = (
        (feature, describe_use(feature, features.table, feature.name in features.selection.explicit_names))
        for feature in features.encoding.features
    )
    return {feature.label or feature.name: use for feature, use in uses if use != "numbers"}


def describe_use(feature: Feature, table: Table, is_named: bool) -> str:
    """Say how a feature is read, as in "a time, in seconds". `is_named` is whether the user asked for it by name."""
    if feature.kind == "category":
        return "a category, one-hot encoded" + " (it holds codes; --numeric says otherwise)" * (not is_named)
    if cycle := feature.cycle:
        use = f"a cycle of {cycle.period:g}{f' {cycle.unit}s' * bool(cycle.unit)}"
        return use + f", in the time zone {cycle.timezone}" * bool(cycle.timezone)
    uses = {"number": "numbers", "time": "a time, in seconds", "vector": f"lists of {feature.n_columns} numbers"}
    return uses[feature.kind] + ", parsed from text" * (table.columns[feature.name].kind is Kind.TEXT)


def _keys_by_value(texts: dict[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, text in texts.items():
        groups.setdefault(text, []).append(name)
    return groups
