"""The user's options about columns, and their resolution against a table's column names."""

from collections.abc import Sequence
from dataclasses import dataclass

from shoalwork.errors import InputError
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.cycles import Cycle
from shoalwork.tables.names import resolve
from shoalwork.tables.options import MissingValues
from shoalwork.tables.table import Table


@dataclass(frozen=True)
class ColumnRequest:
    """The column options as the user gave them. Each name may be a glob."""

    columns: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    numeric: Sequence[str] | None = None
    cyclic: Sequence[str] | None = None
    """Entries of the form "name:cycle"."""
    weight: str | None = None
    truth: str | None = None
    keep: Sequence[str] | None = None
    missing_values: MissingValues | None = None
    exempt_codes: Sequence[float] = ()
    """Numbers that are not to be taken as codes for a missing value."""
    is_latlon: bool = False
    """Whether the features are a latitude and a longitude."""


class ResolvedRequest:
    """A `ColumnRequest` with its names and globs resolved to the columns of a table, and checked for conflicts."""

    def __init__(self, table: Table, request: ColumnRequest) -> None:
        known = table.columns
        self.weight = _weight_column(table, request.weight)
        self.excluded = set(resolve(request.exclude or (), known, "--exclude"))
        self.categorical = resolve(request.categorical or (), known, "--categorical")
        self.numeric = resolve(request.numeric or (), known, "--numeric")
        self.cycles: dict[str, list[Cycle]] = {}
        for pattern, _, cycle in (entry.rpartition(":") for entry in request.cyclic or ()):
            parsed = Cycle.parse(cycle.strip())
            for name in resolve([pattern], known, "--cyclic"):
                self.cycles[name] = list(dict.fromkeys([*self.cycles.get(name, ()), parsed]))
        for name in self.categorical:
            if name in self.numeric or name in self.cycles:
                raise InputError(
                    f"Column {name!r} cannot be in --categorical and in --numeric or --cyclic. Choose one."
                )
        self.listed = resolve(request.columns or (), known, "--columns")
        """The columns of --columns. If there are any, no feature is chosen automatically."""
        self.explicit_names = dict.fromkeys((*self.listed, *self.categorical, *self.numeric, *self.cycles))
        """The columns that any option names as features, whatever they look like, as an ordered set."""
        self.truth = truth_column(table, request.truth)
        named = (*(request.columns or ()), *(request.categorical or ()), *(request.numeric or ()), *self.cycles)
        if self.truth and self.truth in (*named, self.weight):
            raise InputError(f"Column {self.truth!r} is --truth, so it cannot be a feature or the weight. Choose one.")
        self.explicit_names.pop(self.truth or "", None)  # a glob may match it


def kept_columns(table: Table, keep: Sequence[str]) -> list[str]:
    """Resolve --keep to column names. "all" and "none" are keywords, unless a column has that name."""
    if list(keep) in (["all"], ["none"]) and keep[0] not in table.columns:
        kept = list(table.columns) if keep[0] == "all" else []
    else:
        kept = resolve(keep, table.columns, "--keep")
    for name in kept:
        table.columns[name].require_unique_name()
    return kept


def truth_column(table: Table, truth: str | None) -> str | None:
    """Resolve --truth to the name of one column that can hold classes."""
    if truth is None:
        return None
    name, *others = resolve([truth], table.columns, "--truth")
    table.columns[name].require_unique_name()
    table.columns[name].require_readable()
    if others or table.columns[name].kind in (Kind.VECTOR, Kind.OTHER, Kind.EMPTY):
        raise InputError(f"--truth needs one column of names or numbers, which {truth!r} is not.")
    return name


def _weight_column(table: Table, weight: str | None) -> str | None:
    if weight is None:
        return None
    names = resolve([weight], table.columns, "--weight")
    table.columns[names[0]].require_readable()
    table.columns[names[0]].require_one_kind()
    if len(names) > 1 or table.columns[names[0]].kind is not Kind.NUMBER:
        raise InputError(f"--weight needs one column of numbers, which {weight!r} is not.")
    return names[0]
