"""Choosing the role of one column: the features that it makes, or why it makes none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import as_floats, list_lengths
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.cycles import Cycle
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.options import Code, ColumnFormat
from shoalwork.tables.roles.by_name import NameHint, name_hint
from shoalwork.tables.roles.by_values import NumericRole, infer_numeric_role, needs_value_check
from shoalwork.tables.roles.request import ResolvedRequest
from shoalwork.tables.roles.text_columns import infer_text_content
from shoalwork.tables.schema import Column
from shoalwork.tables.table import Table

# The reasons for leaving a column out, as the user sees them.
CONSTANT, EMPTY, TEXT, TIMESTAMP, PARTITION = "constant", "empty", "text", "timestamp", "partition key"
EXCLUDED, WEIGHTS, UNLISTED = "excluded", "the row weights", "not in --columns"
TRUTH = "known classes (--truth)"
TARGET, INDEX = "known classes, by its name", "identifier (a stored pandas index)"


@dataclass(frozen=True)
class ColumnRole:
    """How one column is used: as features, or left out for a reason."""

    features: tuple[Feature, ...] = ()
    reason: str = ""
    """Why the column makes no features."""
    is_kept: bool = False
    """Whether the column is copied beside the labels by default."""
    is_inferred_category: bool = False
    """Whether it was taken for a category without the user asking, which a count of all its values must confirm."""


def needs_head(table: Table, name: str, resolved: ResolvedRequest) -> bool:
    """Whether `choose_column_role` needs the first values of the column `name`."""
    column = table.columns[name]
    if name in resolved.excluded or name in resolved.categorical or name == resolved.weight or column.is_partition:
        return False
    if column.kind is Kind.NUMBER:
        # Keys are looked for among all columns, because they are kept beside the labels even with --columns.
        return name not in resolved.explicit_names and not column.has_many_kinds and needs_value_check(table, name)
    is_candidate = name in resolved.explicit_names or not (resolved.listed or _is_key_by_name(column))
    return is_candidate and column.kind in (Kind.VECTOR, Kind.TEXT) and not column.has_many_kinds


def choose_column_role(
    table: Table, name: str, head: Sequence[Batch], resolved: ResolvedRequest, missing: Sequence[Code]
) -> ColumnRole:
    """Choose the role of the column `name`: by the user's request, else by its name and values, else by its type.

    `head` is the column's first batches if it `needs_head`, and otherwise empty. `missing` is its missing-value codes.
    """
    column = table.columns[name]
    if name == resolved.truth:
        return ColumnRole(reason=TRUTH, is_kept=True)
    if name in resolved.excluded:
        return ColumnRole(reason=EXCLUDED)
    if name == resolved.weight and name not in resolved.listed:
        return ColumnRole(reason=WEIGHTS)
    if name in resolved.explicit_names:
        return ColumnRole(_explicit_features(column, head, resolved, missing))
    role = _role_by_name_and_values(table, column, head)
    if resolved.listed:
        return ColumnRole(reason=UNLISTED, is_kept=bool(role and role.is_kept))
    return role or _role_by_type(table, column, head, missing)


def _explicit_features(
    column: Column, head: Sequence[Batch], resolved: ResolvedRequest, missing: Sequence[Code]
) -> tuple[Feature, ...]:
    """Build the features of a column that the user asked for, or raise `InputError` if it cannot make any."""
    name, format_, values = column.name, column.format, [batch.arrays[column.name] for batch in head]
    must_parse = name in resolved.numeric or name in resolved.cycles
    if name not in resolved.categorical or column.is_repeated:
        column.require_readable()
        column.require_one_kind()
    if column.kind is Kind.TEXT and name not in resolved.categorical:
        content = infer_text_content(column, head, missing, True, must_parse)
        format_, values = content.format or format_, content.values
    is_category = name in resolved.categorical or format_.type == "text" or (column.is_categorical and not must_parse)
    if column.kind in (Kind.EMPTY, Kind.OTHER) or (column.kind is Kind.TEXT and must_parse and not head):
        feature_or_reason: Feature | str = EMPTY if column.kind is not Kind.OTHER else column.kind.value
    elif format_.type == "vector" and (is_category or name in resolved.cycles):
        feature_or_reason = f"{Kind.VECTOR.value}, not {'codes' if is_category else 'positions in a cycle'}"
    elif name in resolved.cycles:
        cycles = resolved.cycles[name]
        return tuple(_cyclic_feature(column, format_, cycle, len(cycles) > 1) for cycle in cycles)
    else:
        feature_or_reason = (
            Feature(name, "category", format_) if is_category else _measurement_feature(name, format_, values, True)
        )
    if isinstance(feature_or_reason, str):
        raise InputError(f"Column {name!r} cannot be a feature: it is {feature_or_reason}. Take it out of --columns.")
    return (feature_or_reason,)


def _cyclic_feature(column: Column, format_: ColumnFormat, cycle: Cycle, has_other_cycles: bool) -> Feature:
    """Build the feature for one cycle of a column. If the column has other cycles, its label names this one."""
    name, cycle_name = column.name, cycle.unit or f"{cycle.period:g}"
    if wrong_types := [type_ for type_ in column.types if not cycle.applies_to(type_)]:
        raise InputError(f"--cyclic {name}:{cycle_name}: the column is {wrong_types[0]}, which has no {cycle_name}.")
    cycle = replace(cycle, timezone=next(filter(None, (getattr(type_, "tz", None) for type_ in column.types)), None))
    if format_.type == "time" and not cycle.timezone and format_.notation not in ("day first", "month first"):
        format_ = replace(format_, notation="local")
    return Feature(name, "cycle", format_, cycle=cycle, label=f"{name}:{cycle_name}" if has_other_cycles else None)


def _is_key_by_name(column: Column) -> bool:
    """Whether the column is a stored index, or is named as a key or a target. Its values are not consulted."""
    is_measured = column.kind is Kind.VECTOR or column.is_boolean
    return column.is_index or (not is_measured and name_hint(column.name) in (NameHint.KEY, NameHint.TARGET))


def _role_by_name_and_values(table: Table, column: Column, head: Sequence[Batch]) -> ColumnRole | None:
    """Return the role of a partition key, an identifier, a code, a date or the target, and None for other columns."""
    name = column.name
    if column.is_repeated:
        return None
    if column.is_partition:
        return ColumnRole(reason=PARTITION, is_kept=_is_key_by_name(column))
    if column.is_index or (name_hint(name) is NameHint.TARGET and column.kind is not Kind.EMPTY):
        return ColumnRole(reason=INDEX if column.is_index else TARGET, is_kept=True)
    if column.kind is not Kind.NUMBER or column.has_many_kinds or not head:
        return ColumnRole(reason=NumericRole.IDENTIFIER.value, is_kept=True) if _is_key_by_name(column) else None
    return _role_of_numbers(table, column, [batch.arrays[name] for batch in head], column.format)


def _role_of_numbers(table: Table, column: Column, values: Sequence[Any], format_: ColumnFormat) -> ColumnRole | None:
    """Return the role of a column whose numbers are identifiers, codes or dates, and None for measurements."""
    numeric_role = infer_numeric_role(table, column.name, [as_floats(array) for array in values])
    if numeric_role is NumericRole.CODE:
        category = Feature(column.name, "category", format_)
        return ColumnRole((category,), is_kept=name_hint(column.name) is NameHint.KEY, is_inferred_category=True)
    return (
        None
        if numeric_role is NumericRole.MEASUREMENT
        else ColumnRole(reason=numeric_role.value, is_kept=numeric_role is not NumericRole.DATE)
    )


def _role_by_type(table: Table, column: Column, head: Sequence[Batch], missing: Sequence[Code]) -> ColumnRole:
    """Return the default role for the column's type, parsing text that holds numbers or vectors."""
    name, format_, values = column.name, column.format, [batch.arrays[column.name] for batch in head]
    if column.read_problem and not column.read_problem.is_number:
        return ColumnRole(reason=TIMESTAMP)
    column.require_readable()
    if column.kind in (Kind.NUMBER, Kind.VECTOR):
        column.require_one_kind()
    if column.kind is Kind.TEXT:
        content = infer_text_content(column, head, missing, False, False)
        if content.format is None:
            return ColumnRole(reason=f"{TEXT}: {content.remark}" if content.remark else TEXT)
        format_, values = content.format, content.values
        if format_.type == "number" and (role := _role_of_numbers(table, column, values, format_)):
            return role
    elif column.kind is Kind.NUMBER:
        if reason := _reason_by_footers(table, name):
            return ColumnRole(reason=reason)
        if column.is_categorical and not column.is_boolean:
            return ColumnRole((Feature(name, "category", format_),), is_inferred_category=True)
    elif column.kind is not Kind.VECTOR:
        return ColumnRole(reason=TIMESTAMP if column.kind is Kind.TIME else column.kind.value)
    feature_or_reason = _measurement_feature(name, format_, values, False)
    return (
        ColumnRole(reason=feature_or_reason) if isinstance(feature_or_reason, str) else ColumnRole((feature_or_reason,))
    )


def _reason_by_footers(table: Table, name: str) -> str | None:
    """Return `CONSTANT` or `EMPTY` if the Parquet footers show the column to be so."""
    extremes = table.footer_extremes(name)
    if extremes is None or len(extremes) > 1:
        return None
    return CONSTANT if extremes else EMPTY


def _measurement_feature(name: str, format_: ColumnFormat, values: Sequence[Any], is_explicit: bool) -> Feature | str:
    """Build a number, time or vector feature, or return the reason why the column's lists make no vector."""
    if format_.type != "vector":
        return Feature(name, "time" if format_.type == "time" else "number", format_)
    lengths = Counter(length for array in values for length in list_lengths(array).tolist() if length > 0)
    if not lengths:
        return EMPTY
    ((typical_length, count),) = lengths.most_common(1)
    # A few odd rows are faults in an embedding, reported when it is read; many mean that it is not one.
    if count < lengths.total() and not is_explicit and (typical_length < 2 or count <= lengths.total() / 2):
        return "lists of unequal length"
    return Feature(name, "vector", format_, typical_length)
