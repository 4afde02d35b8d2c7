"""Choosing which columns are features, which are left out and why, and which are copied beside the labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shoalwork.errors import InputError, join_names
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.roles.by_name import NameHint, name_hint
from shoalwork.tables.roles.by_values import MAX_CODES, NumericRole
from shoalwork.tables.roles.categorical import count_categories, with_categories
from shoalwork.tables.roles.column_role import ColumnRole, choose_column_role, needs_head
from shoalwork.tables.roles.latlon import with_latlon_columns
from shoalwork.tables.roles.missing_codes import resolve_missing_codes
from shoalwork.tables.roles.request import ColumnRequest, ResolvedRequest, kept_columns
from shoalwork.tables.table import Table

# A column named as a key identifies nothing if it has just two values. With more, it would split any cluster.
_MAX_KEY_CATEGORIES = 2


@dataclass(frozen=True)
class Selection:
    """The outcome of choosing among a table's columns."""

    features: tuple[Feature, ...]
    left_out: dict[str, str]
    """The reason for each column that makes no feature."""
    explicit_names: frozenset[str]
    """Features that the user asked for, which stay even if they turn out constant."""
    weight: str | None
    """The column of row weights."""
    kept: tuple[str, ...]
    """The columns that are copied beside the labels."""
    truth: str | None = None
    """The column of known classes."""

    def without(self, reasons: Mapping[str, str]) -> Selection:
        """Return a copy in which the columns in `reasons` are left out, each for the reason given."""
        features = tuple(feature for feature in self.features if feature.name not in reasons)
        return replace(self, features=features, left_out=self.left_out | dict(reasons))

    def require_features(self) -> None:
        """Raise `InputError`, with the reasons for leaving columns out, if no feature remains."""
        if not self.features:
            reasons = join_names(f"{name} ({reason})" for name, reason in self.left_out.items())
            split = " If a text file was not split into its columns, give --delimiter." * (len(self.left_out) == 1)
            raise InputError(
                f"There is no numeric column to cluster: 0 of {len(self.left_out):,} columns are usable. "
                f"Left out: {reasons}. Name the columns to use with --columns.{split}"
            )


def select_columns(table: Table, request: ColumnRequest) -> Selection:
    """Choose a table's features from its column names, types, Parquet footers and first rows.

    This also finds the columns' missing-value codes and categories, which may take a pass over them. A later pass may
    find more constant columns. In a preview, a column that would stop a job is left out, with the error message as its
    reason.
    """
    request = with_latlon_columns(table, request) if request.is_latlon else request
    resolved = ResolvedRequest(table, request)
    roles = _choose_roles(table, request, resolved)
    _assign_missing_codes(table, request, roles)
    _assign_categories(table, roles)
    order = resolved.explicit_names if resolved.listed else roles
    features = tuple(feature for name in order for feature in roles[name].features)
    if request.is_latlon and len(features) == 2:
        features = replace(features[0], angle="latitude"), replace(features[1], angle="longitude")
    kept = [name for name, role in roles.items() if role.is_kept]
    return Selection(
        features,
        {name: role.reason for name, role in roles.items() if not role.features},
        frozenset(resolved.explicit_names),
        resolved.weight,
        tuple(kept if request.keep is None else kept_columns(table, request.keep)),
        resolved.truth,
    )


def _choose_roles(table: Table, request: ColumnRequest, resolved: ResolvedRequest) -> dict[str, ColumnRole]:
    """Choose the role of every column. If that leaves no feature, numeric row counters become features."""
    head, roles = table.head([name for name in table.columns if needs_head(table, name, resolved)]), {}
    for name, column in table.columns.items():
        missing = request.missing_values.codes_for(name) if request.missing_values else column.missing or ()
        try:
            roles[name] = choose_column_role(table, name, head.get(name, []), resolved, missing)
        except InputError as error:
            if not table.is_preview:
                raise
            roles[name] = ColumnRole(reason=f"would stop the job. {error}")
    if not any(role.features for role in roles.values()):
        for name, role in roles.items():  # 0, 1, 2... may be the very thing to cluster
            if role.reason == NumericRole.COUNTER.value and table.columns[name].kind is Kind.NUMBER:
                roles[name] = ColumnRole((Feature(name, "number", table.columns[name].format),))
    return roles


def _assign_missing_codes(table: Table, request: ColumnRequest, roles: dict[str, ColumnRole]) -> None:
    """Find the features' missing-value codes, and record them in their formats in `roles`."""
    features = {name: role.features[0] for name, role in roles.items() if role.features}
    numeric_formats = {
        name: feature.format
        for name, feature in features.items()
        if feature.kind != "category" and feature.format.type == "number"
    }
    parsed = {name: format_ for name, format_ in numeric_formats.items() if table.columns[name].kind is Kind.TEXT}
    names = list(features if request.missing_values else numeric_formats)
    resolve_missing_codes(table, names, request.missing_values, parsed, request.exempt_codes)
    for name in features:
        if codes := table.columns[name].missing:
            coded = (
                replace(feature, format=replace(feature.format, missing=codes)) for feature in roles[name].features
            )
            roles[name] = replace(roles[name], features=tuple(coded))


def _assign_categories(table: Table, roles: dict[str, ColumnRole]) -> None:
    """Fill in the categories of the features in `roles`, and leave out inferred ones with too many values."""
    features = [feature for role in roles.values() for feature in role.features if feature.kind == "category"]
    limits = {
        name: _MAX_KEY_CATEGORIES if name_hint(name) is NameHint.KEY else MAX_CODES
        for name, role in roles.items()
        if role.is_inferred_category
    }
    counts = count_categories(table, features, limits)
    for feature in features:
        name = feature.name
        if roles[name].is_inferred_category and counts[name] is None:
            roles[name] = ColumnRole(reason=NumericRole.CODE.value, is_kept=True)
        else:
            roles[name] = replace(roles[name], features=(with_categories(feature, counts[name]),))
