"""Columns whose values lie on a circle, such as the time of day."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.numbers import as_floats
from shoalwork.tables.arrow.types import Kind, kind_of

_PERIODS = {"hour": 24.0, "weekday": 7.0, "month": 12.0}
DAY_SECONDS = 86_400
FIRST_WEEKDAY = 3  # 1970 began on a Thursday


@dataclass(frozen=True)
class Cycle:
    """The period of a cyclic feature, and how times map onto it."""

    period: float
    """The length of one turn, in the unit of `positions`."""
    unit: str | None = None
    """One of "hour", "weekday" and "month", or None if the period was given as a number."""
    timezone: str | None = None
    """The zone in which timestamps that have one are read. None means the column's own."""

    @classmethod
    def parse(cls, text: str) -> Cycle:
        """Parse what follows the colon in `--cyclic COLUMN:CYCLE`: a unit, or a positive period."""
        if text in _PERIODS:
            return cls(_PERIODS[text], text)
        with suppress(ValueError):
            if 0 < float(text) < np.inf:
                return cls(float(text))
        raise InputError(
            f"--cyclic: {text!r} is not a cycle. Write COLUMN:hour, COLUMN:weekday, COLUMN:month, or a period as in "
            "COLUMN:360."
        )

    def applies_to(self, type_: Any) -> bool:
        """Whether this Arrow type can have the cycle: a date has no hour, and a time of day no weekday or month."""
        if pa.types.is_date(type_):
            return self.unit != "hour"
        return self.unit in (None, "hour") if pa.types.is_time(type_) or pa.types.is_duration(type_) else True

    def positions(self, array: Any) -> Array:
        """Return each value's position on the cycle, shape `(n_rows,)`, with NaN where it is missing.

        Numbers stay as they are. Times give hours since midnight, the weekday (0 for Monday), the month (1 for
        January) or, without a unit, seconds modulo the period.
        """
        if kind_of(array.type) is not Kind.TIME:
            return as_floats(array)
        if getattr(array.type, "tz", None):
            import pyarrow.compute as pc

            array = pc.local_timestamp(array.cast(pa.timestamp(array.type.unit, self.timezone or array.type.tz)))
        seconds = as_floats(array)
        days = seconds // DAY_SECONDS
        if self.unit == "month":
            months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
            return np.where(np.isnan(days), np.nan, months % 12 + 1)
        if self.unit == "weekday":
            return np.asarray((days + FIRST_WEEKDAY) % 7)
        return seconds % DAY_SECONDS / 3600 if self.unit else seconds % self.period
