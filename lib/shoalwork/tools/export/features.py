"""The table's columns as the raw matrix in SQL, with NULL for a missing value. It mirrors `Feature.write`."""

import re
import sys
from unicodedata import normalize

from shoalwork.errors import InputError
from shoalwork.tables.arrow.numbers import code_variants
from shoalwork.tables.features.categories import label_of, missing_labels
from shoalwork.tables.features.cycles import DAY_SECONDS, FIRST_WEEKDAY, Cycle
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.features.feature import Feature
from shoalwork.tools.export.query import Query, number, sum_of

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what `str.strip` removes
# SQLGlot's translations of these lose the fraction of a second, or take no dates.
_EPOCH_SECONDS = {
    "duckdb": "EPOCH({})",
    "postgres": "CAST(EXTRACT(EPOCH FROM {}) AS DOUBLE PRECISION)",
    "bigquery": "UNIX_MICROS(CAST({} AS TIMESTAMP)) / 1e6",
    "snowflake": "CAST(DATE_PART(EPOCH_MICROSECOND, {}) AS DOUBLE) / 1e6",
    "spark": "UNIX_MICROS(CAST({} AS TIMESTAMP)) / 1e6",
}


def raw_values(query: Query, encoding: Encoding, dtype: str) -> tuple[list[str], str]:
    """Return an expression for each column of the matrix, and the condition that a row gets a label."""
    stored = [_stored_values(query, feature, dtype) for feature in encoding.features]
    names = iter(query.named(value for values in stored for value in values))
    columns, shares_missing, conditions = [], [], []
    for feature, values in zip(encoding.features, stored, strict=True):
        own = [next(names) for _ in values]
        n_missing = sum_of(f"CASE WHEN {name} IS NULL THEN 1 ELSE 0 END" for name in own)
        shares_missing.append(f"({n_missing}) / {number(len(own))}" if own[1:] else n_missing)
        if feature.kind == "category":
            own = [
                f"CASE WHEN {own[0]} = {code} THEN 1 WHEN {own[0]} >= 0 THEN 0 END" for code in range(feature.n_columns)
            ]
        elif feature.kind == "vector":
            length = query.translated("ARRAY_LENGTH($list)", list=query.column(feature.name))
            conditions.append(f"COALESCE({length}, 0) IN (-1, 0, {feature.n_columns})")  # -1 is NULL in Spark
        columns += own
    limit = len(encoding.features) / 2 if encoding.missing == "impute" else 0
    return columns, " AND ".join([f"{sum_of(shares_missing)} <= {number(limit)}", *conditions])


def _stored_values(query: Query, feature: Feature, dtype: str) -> list[str]:
    """One expression for each number that the feature stores: a vector's elements, a category's code, or the value."""
    column = query.column(feature.name)
    if feature.kind == "category":
        return [_category_code(query, feature, column)]
    if feature.format.type == "time":
        return [_position(query, feature.cycle, column) if feature.cycle else _seconds(query, column)]
    if feature.format.type == "boolean":
        column = f"CASE WHEN {column} THEN 1 WHEN NOT {column} THEN 0 END"
    elements = [query.element(column, index) for index in range(feature.n_columns)] if feature.kind == "vector" else []
    return [_finite_number(query, feature, value, dtype) for value in elements or [column]]


def _finite_number(query: Query, feature: Feature, stored: str, dtype: str) -> str:
    value = query.translated("CAST($value AS DOUBLE)", value=stored)
    limit = {"latitude": 90, "longitude": 360, None: sys.float_info.max}[feature.angle]
    numeric_codes = (code for code in feature.format.missing if not isinstance(code, str))
    codes = sorted(variant for code in numeric_codes for variant in code_variants(code, dtype == "float32"))
    is_no_code = f" AND {value} NOT IN ({', '.join(map(number, codes))})" if codes else ""
    # NaN fails this too: it is the greatest number in some engines, and unordered in the others.
    return f"CASE WHEN ABS({value}) <= {number(limit)}{is_no_code} THEN {value} END"


def _seconds(query: Query, time: str) -> str:
    return _EPOCH_SECONDS[query.dialect].format(time)


def _position(query: Query, cycle: Cycle, column: str) -> str:
    """A time's position on its cycle, give or take whole turns."""
    seconds = _seconds(query, column)
    if offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)", cycle.timezone or ""):  # engines disagree on its sign
        seconds = f"({seconds} {offset[1]} {int(offset[2]) * 3600 + int(offset[3]) * 60})"
    elif cycle.timezone not in (None, "UTC"):
        local = query.translated("$time AT TIME ZONE $zone", time=column, zone=query.text(str(cycle.timezone)))
        seconds = _seconds(query, local)
    days = f"FLOOR({seconds} / {number(DAY_SECONDS)})"
    if cycle.unit == "month":
        return query.month_of_day(days)
    return {"weekday": f"{days} + {FIRST_WEEKDAY}", "hour": f"{seconds} / 3600e0", None: seconds}[cycle.unit]


def _category_code(query: Query, feature: Feature, column: str) -> str:
    """The value's position among the categories, or their number if it is none of them."""
    type_ = feature.format.type
    if type_ == "text":
        (value,) = query.named([query.translated("TRIM($text, $spaces)", text=column, spaces=query.text(_SPACES))])
        missing = ", ".join(sorted(query.text(label or "") for label in missing_labels(feature.format)))
        is_present = f"{value} NOT IN ({missing})"
        spellings = (
            {normalize(form, label_of(label) or "") for form in ("NFC", "NFD")} for label in feature.categories
        )
        tests = [f"{value} IN ({', '.join(sorted(map(query.text, forms)))})" for forms in spellings]
    elif type_ == "boolean":
        is_present = f"{column} IS NOT NULL"
        tests = [column if label in ("True", "1") else f"NOT {column}" for label in feature.categories]
    elif type_ == "number":
        is_present = f"{_finite_number(query, feature, column, 'float64')} IS NOT NULL"
        literals = (label if re.fullmatch(r"-?\d+", label) else number(float(label)) for label in feature.categories)
        tests = [f"{column} = {literal}" for literal in literals]
    else:
        raise InputError(
            f"SQL cannot express this model: it takes the times in {feature.name!r} as categories. Fit it with that "
            "column as text, or use `shoalwork predict`."
        )
    cases = [f"WHEN {test} THEN {code}" for code, test in enumerate([*tests, is_present])]
    return f"CASE {' '.join(cases)} END"
