"""Single values that come as text, in a folder's name or on the command line."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any


def literal(text: str) -> Any:
    """Parse `text` as a number or an ISO date if it plainly is one; `007` and `1e5` stay text."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", text):
        return float(text)
    return as_time(text)


def as_time(text: str) -> date | str:
    """Parse `text` as an ISO date or timestamp, or return it unchanged if it is neither."""
    if match := re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:.*)?", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text) if match[1] else date.fromisoformat(text)
    return text
