"""Categories: counting a column's values, and turning them into codes."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.numbers import null_mask, stored_values
from shoalwork.tables.arrow.types import python_values
from shoalwork.tables.literals import as_time
from shoalwork.tables.options import ColumnFormat
from shoalwork.tables.parsing.tokens import MISSING_TOKENS, MISSING_TOKENS_IN_TEXT


def count_values(array: Any, format_: ColumnFormat) -> Counter[str]:
    """Count how often each category label occurs in an Arrow array, leaving out missing values."""
    values, inverse = _distinct(array)
    missing = missing_labels(format_)
    counts: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(inverse, minlength=len(values)).tolist(), strict=True):
        if (label := label_of(value)) not in missing:
            counts[str(label)] += count
    return counts


def category_codes(name: str, array: Any, categories: tuple[str, ...], format_: ColumnFormat) -> Array:
    """Encode an Arrow array as positions in `categories`. `name` is the column's, for errors.

    Returns
    -------
    codes : (n_rows,) int16
        `len(categories)` for a value that is not among them, and -1 for a missing one.
    """
    values, inverse = _distinct(array)
    known = {label_of(label): code for code, label in enumerate(categories)}
    known = dict.fromkeys(missing_labels(format_), -1) | known | {None: -1}
    verbatim = {label: code for code, label in enumerate(categories)}
    by_canonical: dict[str | None, list[int]] = {}
    for code, label in enumerate(categories):
        by_canonical.setdefault(_canonical_label(label), []).append(code)

    def code_of(value: Any) -> int:
        code = verbatim.get(value, known.get(label := label_of(value)))
        # Text that differs from the run's text is another category. Across types, 1 may be "01" or True.
        if code == -1 or (isinstance(value, str) if format_.type == "text" else code is not None):
            return len(categories) if code is None else code
        first, *others = by_canonical.get(_canonical_label(str(label)), [len(categories)])
        if others:
            raise InputError(
                f"Column {name!r} holds {value!r}, which could be the model's category {categories[first]!r} or "
                f"{categories[others[0]]!r}. Give the column as text."
            )
        return first

    codes: Array = np.array([code_of(value) for value in values], np.int16).take(inverse)
    return codes


def label_of(value: Any) -> str | None:
    """Return a value's category label, or None if it is blank, null or not finite.

    The label is the same whether a file stored 7 or 7.0, or a date or that day's midnight.
    """
    if isinstance(value, str):
        return normalize("NFC", value.strip()) or None
    if isinstance(value, datetime):
        value = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None if value is None else str(value)
    if value != value or abs(value) == float("inf"):
        return None
    return str(int(value)) if value == int(value) else repr(float(value))


def _canonical_label(label: str) -> str | None:
    """Return the label of the number, truth value or time that `label` spells, so that "01" and "true" give "1"."""
    with suppress(ArithmeticError):
        return label_of(Decimal({"true": "1", "false": "0"}.get(label.lower(), label)))
    return label_of(as_time(label))


def missing_labels(format_: ColumnFormat) -> set[str | None]:
    """Return the labels that stand for a missing value in a column of this format."""
    words = MISSING_TOKENS if format_.type != "text" else MISSING_TOKENS_IN_TEXT if format_.notation == "text" else ()
    return {None, *words, *map(label_of, format_.missing)}


def _distinct(array: Any) -> tuple[list[Any], Array]:
    """Return the distinct values, with None last, and each row's position among them, shape `(n_rows,)`."""
    if pa.types.is_null(array.type):
        return [None], np.zeros(len(array), np.intp)
    encoded = (array.cast(pa.float32()) if pa.types.is_float16(array.type) else array).dictionary_encode()
    values = python_values(encoded.dictionary)
    inverse = stored_values(encoded.indices)
    return [*values, None], np.where(null_mask(encoded.indices), len(values), inverse) if array.null_count else inverse
