"""Writing small tables as CSV that a spreadsheet opens safely, and reading them back."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shoalwork.report.text import escape_formula

ENCODING = "utf-8-sig"
"""Its byte-order mark makes Excel read UTF-8."""


def write_csv(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    """Write columns of Python values. None and NaN become empty cells."""
    with path.open("w", newline="", encoding=ENCODING, errors="replace") as file:
        rows = (columns, *zip(*columns.values(), strict=True))
        csv.writer(file).writerows([safe_cell(value) for value in row] for row in rows)


def safe_cell(value: Any) -> Any:
    """Return a value as `write_csv` gives it to the `csv` module."""
    return escape_formula(value) if isinstance(value, str) else None if value != value else value


def read_csv(path: Path, text_columns: Sequence[str], **options: Any) -> Any:
    """Read such a file as a pandas frame. The `text_columns` come back as they were given, even "NA" or "007"."""
    import pandas as pd

    options |= {"converters": dict.fromkeys(text_columns, _unescaped), "keep_default_na": False, "na_values": [""]}
    return pd.read_csv(io.BytesIO(path.read_bytes()), **options)


def _unescaped(text: str) -> str:
    return text[1:] if text and escape_formula(text[1:]) == text else text
