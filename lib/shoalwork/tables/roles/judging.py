"""The verdict on one column: the features that it makes, or why it makes none."""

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
from shoalwork.tables.roles.by_name import Hint, hint_of
from shoalwork.tables.roles.by_values import Role, is_worth_a_look, role_of
from shoalwork.tables.roles.request import ResolvedRequest
from shoalwork.tables.roles.text_columns import content_of
from shoalwork.tables.schema import Column
from shoalwork.tables.table import Table

CONSTANT, EMPTY, TEXT, TIMESTAMP, PARTITION = "constant", "empty", "text", "timestamp", "partition key"
EXCLUDED, WEIGHTS, UNLISTED = "excluded", "the row weights", "not in --columns"
ANSWER, INDEX = "known classes, by its name", "identifier (a stored pandas index)"


@dataclass(frozen=True)
class Verdict:
    features: tuple[Feature, ...] = ()
    reason: str = ""
    """Why there are none."""
    is_kept: bool = False
    """Whether it goes beside the labels by default."""
    is_guess: bool = False
    """Whether it was taken for a category unasked, which all its values must bear out."""


def needs_head(table: Table, name: str, wishes: ResolvedRequest) -> bool:
    column = table.columns[name]
    if name in wishes.excluded or name in wishes.categorical or name == wishes.weight or column.is_partition:
        return False
    if column.kind is Kind.NUMBER:
        # Keys are looked for among all columns, because they are kept beside the labels even with --columns.
        return name not in wishes.named and not column.has_many_kinds and is_worth_a_look(table, name)
    is_candidate = name in wishes.named or not (wishes.listed or _is_key_by_name(column))
    return is_candidate and column.kind in (Kind.VECTOR, Kind.TEXT) and not column.has_many_kinds


def judge(table: Table, name: str, head: Sequence[Batch], wishes: ResolvedRequest, missing: Sequence[Code]) -> Verdict:
    """`head` is the column's first values, if it `needs_head`."""
    column = table.columns[name]
    if name in wishes.excluded:
        return Verdict(reason=EXCLUDED)
    if name == wishes.weight and name not in wishes.listed:
        return Verdict(reason=WEIGHTS)
    if name in wishes.named:
        return Verdict(_named_features(column, head, wishes, missing))
    verdict = _by_name_and_values(table, column, head)
    if wishes.listed:
        return Verdict(reason=UNLISTED, is_kept=bool(verdict and verdict.is_kept))
    return verdict or _by_type(table, column, head, missing)


def _named_features(
    column: Column, head: Sequence[Batch], wishes: ResolvedRequest, missing: Sequence[Code]
) -> tuple[Feature, ...]:
    name, format_, values = column.name, column.format, [batch.arrays[column.name] for batch in head]
    is_wanted = name in wishes.numeric or name in wishes.cycles
    if name not in wishes.categorical or column.is_repeated:
        column.require_no_doubt()
        column.require_one_kind()
    if column.kind is Kind.TEXT and name not in wishes.categorical:
        content = content_of(column, head, missing, True, is_wanted)
        format_, values = content.format or format_, content.values
    is_category = name in wishes.categorical or format_.type == "text" or (column.is_categorical and not is_wanted)
    if column.kind in (Kind.EMPTY, Kind.OTHER) or (column.kind is Kind.TEXT and is_wanted and not head):
        found: Feature | str = EMPTY if column.kind is not Kind.OTHER else column.kind.value
    elif format_.type == "vector" and (is_category or name in wishes.cycles):
        found = f"{Kind.VECTOR.value}, not {'codes' if is_category else 'positions in a cycle'}"
    elif name in wishes.cycles:
        cycles = wishes.cycles[name]
        return tuple(_cyclic(column, format_, cycle, len(cycles) > 1) for cycle in cycles)
    else:
        found = Feature(name, "category", format_) if is_category else _measurement(name, format_, values, True)
    if isinstance(found, str):
        raise InputError(f"Column {name!r} cannot be a feature: it is {found}. Take it out of --columns.")
    return (found,)


def _cyclic(column: Column, format_: ColumnFormat, cycle: Cycle, has_others: bool) -> Feature:
    name, called = column.name, cycle.unit or f"{cycle.period:g}"
    if wrong := [type_ for type_ in column.types if not cycle.applies_to(type_)]:
        raise InputError(f"--cyclic {name}:{called}: the column is {wrong[0]}, which has no {called}.")
    cycle = replace(cycle, timezone=next(filter(None, (getattr(type_, "tz", None) for type_ in column.types)), None))
    if format_.type == "time" and not cycle.timezone and format_.notation not in ("day first", "month first"):
        format_ = replace(format_, notation="local")
    return Feature(name, "cycle", format_, cycle=cycle, label=f"{name}:{called}" if has_others else None)


def _is_key_by_name(column: Column) -> bool:
    """For a column whose values cannot show it to be a measurement."""
    is_measured = column.kind is Kind.VECTOR or column.is_boolean
    return column.is_index or (not is_measured and hint_of(column.name) in (Hint.KEY, Hint.ANSWER))


def _by_name_and_values(table: Table, column: Column, head: Sequence[Batch]) -> Verdict | None:
    """None unless the column is a key, a code, a date or the known answer."""
    name = column.name
    if column.is_repeated:
        return None
    if column.is_partition:
        return Verdict(reason=PARTITION, is_kept=_is_key_by_name(column))
    if column.is_index or (hint_of(name) is Hint.ANSWER and column.kind is not Kind.EMPTY):
        return Verdict(reason=INDEX if column.is_index else ANSWER, is_kept=True)
    if column.kind is not Kind.NUMBER or column.has_many_kinds or not head:
        return Verdict(reason=Role.IDENTIFIER.value, is_kept=True) if _is_key_by_name(column) else None
    return _by_role(table, column, [batch.arrays[name] for batch in head], column.format)


def _by_role(table: Table, column: Column, values: Sequence[Any], format_: ColumnFormat) -> Verdict | None:
    role = role_of(table, column.name, [as_floats(array) for array in values])
    if role is Role.CODE:
        category = Feature(column.name, "category", format_)
        return Verdict((category,), is_kept=hint_of(column.name) is Hint.KEY, is_guess=True)
    return None if role is Role.MEASUREMENT else Verdict(reason=role.value, is_kept=role is not Role.DATE)


def _by_type(table: Table, column: Column, head: Sequence[Batch], missing: Sequence[Code]) -> Verdict:
    name, format_, values = column.name, column.format, [batch.arrays[column.name] for batch in head]
    if column.doubt and not column.doubt.is_number:
        return Verdict(reason=TIMESTAMP)
    column.require_no_doubt()
    if column.kind in (Kind.NUMBER, Kind.VECTOR):
        column.require_one_kind()
    if column.kind is Kind.TEXT:
        content = content_of(column, head, missing, False, False)
        if content.format is None:
            return Verdict(reason=f"{TEXT}: {content.remark}" if content.remark else TEXT)
        format_, values = content.format, content.values
        if format_.type == "number" and (verdict := _by_role(table, column, values, format_)):
            return verdict
    elif column.kind is Kind.NUMBER:
        if reason := _reason_by_footers(table, name):
            return Verdict(reason=reason)
        if column.is_categorical and not column.is_boolean:
            return Verdict((Feature(name, "category", format_),), is_guess=True)
    elif column.kind is not Kind.VECTOR:
        return Verdict(reason=TIMESTAMP if column.kind is Kind.TIME else column.kind.value)
    found = _measurement(name, format_, values, False)
    return Verdict(reason=found) if isinstance(found, str) else Verdict((found,))


def _reason_by_footers(table: Table, name: str) -> str | None:
    extremes = table.footer_extremes(name)
    if extremes is None or len(extremes) > 1:
        return None
    return CONSTANT if extremes else EMPTY


def _measurement(name: str, format_: ColumnFormat, values: Sequence[Any], is_named: bool) -> Feature | str:
    if format_.type != "vector":
        return Feature(name, "time" if format_.type == "time" else "number", format_)
    lengths = Counter(length for array in values for length in list_lengths(array).tolist() if length > 0)
    if not lengths:
        return EMPTY
    ((usual, count),) = lengths.most_common(1)
    # A few odd rows are faults in an embedding, which reading reports; many mean that it is not one.
    if count < lengths.total() and not is_named and (usual < 2 or count <= lengths.total() / 2):
        return "lists of unequal length"
    return Feature(name, "vector", format_, usual)
