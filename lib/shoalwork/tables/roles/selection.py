"""Which columns are features, which are left out and why, and which are copied beside the labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shoalwork.errors import InputError, listing
from shoalwork.tables.arrow.types import Kind
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.roles.by_name import Hint, hint_of
from shoalwork.tables.roles.by_values import MOST_CODES, Role
from shoalwork.tables.roles.categorical import count_categories, with_categories
from shoalwork.tables.roles.judging import Verdict, judge, needs_head
from shoalwork.tables.roles.latlon import with_latlon_columns
from shoalwork.tables.roles.missing_codes import settle_missing_codes
from shoalwork.tables.roles.request import ColumnRequest, ResolvedRequest, kept_columns
from shoalwork.tables.table import Table

# A column named as a key identifies nothing if it has just two values. With more, it would split any cluster.
_MOST_VALUES_OF_A_KEY = 2


@dataclass(frozen=True)
class Selection:
    features: tuple[Feature, ...]
    left_out: dict[str, str]
    named: frozenset[str]
    """Features that the user asked for, which stay even if they turn out constant."""
    weight: str | None
    kept: tuple[str, ...]

    def without(self, reasons: Mapping[str, str]) -> Selection:
        features = tuple(feature for feature in self.features if feature.name not in reasons)
        return replace(self, features=features, left_out=self.left_out | dict(reasons))

    def require_features(self) -> None:
        if not self.features:
            reasons = listing(f"{name} ({reason})" for name, reason in self.left_out.items())
            split = " If a text file was not split into its columns, give --delimiter." * (len(self.left_out) == 1)
            raise InputError(
                f"There is no numeric column to cluster: 0 of {len(self.left_out):,} columns are usable. "
                f"Left out: {reasons}. Name the columns to use with --columns.{split}"
            )


def select(table: Table, request: ColumnRequest) -> Selection:
    """Decide from names, types, footers and the first rows. A later pass may find more constant columns.

    In a preview, a column that would stop a job is left out, with the message as its reason.
    """
    request = with_latlon_columns(table, request) if request.on_globe else request
    wishes = ResolvedRequest(table, request)
    verdicts = _verdicts(table, request, wishes)
    _settle_missing_codes(table, request, verdicts)
    _count_categories(table, verdicts)
    order = wishes.named if wishes.listed else verdicts
    features = tuple(feature for name in order for feature in verdicts[name].features)
    if request.on_globe and len(features) == 2:
        features = replace(features[0], angle="latitude"), replace(features[1], angle="longitude")
    kept = [name for name, own in verdicts.items() if own.is_kept]
    return Selection(
        features,
        {name: own.reason for name, own in verdicts.items() if not own.features},
        frozenset(wishes.named),
        wishes.weight,
        tuple(kept if request.keep is None else kept_columns(table, request.keep)),
    )


def _verdicts(table: Table, request: ColumnRequest, wishes: ResolvedRequest) -> dict[str, Verdict]:
    head, verdicts = table.head([name for name in table.columns if needs_head(table, name, wishes)]), {}
    for name, column in table.columns.items():
        missing = request.missing_values.of(name) if request.missing_values else column.missing or ()
        try:
            verdicts[name] = judge(table, name, head.get(name, []), wishes, missing)
        except InputError as error:
            if not table.is_preview:
                raise
            verdicts[name] = Verdict(reason=f"would stop the job. {error}")
    if not any(own.features for own in verdicts.values()):
        for name, own in verdicts.items():  # 0, 1, 2... may be the very thing to cluster
            if own.reason == Role.COUNTER.value and table.columns[name].kind is Kind.NUMBER:
                verdicts[name] = Verdict((Feature(name, "number", table.columns[name].format),))
    return verdicts


def _settle_missing_codes(table: Table, request: ColumnRequest, verdicts: dict[str, Verdict]) -> None:
    features = {name: own.features[0] for name, own in verdicts.items() if own.features}
    numbers = {
        name: own.format for name, own in features.items() if own.kind != "category" and own.format.type == "number"
    }
    parsed = {name: format_ for name, format_ in numbers.items() if table.columns[name].kind is Kind.TEXT}
    names = list(features if request.missing_values else numbers)
    settle_missing_codes(table, names, request.missing_values, parsed, request.spared_codes)
    for name in features:
        if codes := table.columns[name].missing:
            coded = (replace(own, format=replace(own.format, missing=codes)) for own in verdicts[name].features)
            verdicts[name] = replace(verdicts[name], features=tuple(coded))


def _count_categories(table: Table, verdicts: dict[str, Verdict]) -> None:
    features = [feature for own in verdicts.values() for feature in own.features if feature.kind == "category"]
    limits = {
        name: _MOST_VALUES_OF_A_KEY if hint_of(name) is Hint.KEY else MOST_CODES
        for name, own in verdicts.items()
        if own.is_guess
    }
    counts = count_categories(table, features, limits)
    for feature in features:
        name = feature.name
        if verdicts[name].is_guess and counts[name] is None:
            verdicts[name] = Verdict(reason=Role.CODE.value, is_kept=True)
        else:
            verdicts[name] = replace(verdicts[name], features=(with_categories(feature, counts[name]),))
