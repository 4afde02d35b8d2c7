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
_DAY_SECONDS = 86_400
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday


@dataclass(frozen=True)
class Cycle:
    period: float
    unit: str | None = None
    """ "hour", "weekday" or "month", if the period is one of those."""
    timezone: str | None = None
    """Whose clocks and calendars count, for timestamps that have a zone."""

    @classmethod
    def parse(cls, text: str) -> Cycle:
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
        if pa.types.is_date(type_):
            return self.unit != "hour"
        return self.unit in (None, "hour") if pa.types.is_time(type_) or pa.types.is_duration(type_) else True

    def positions(self, array: Any) -> Array:
        """Numbers as they are. Of times: hours since midnight, 0 for Monday, 1 for January, or else seconds."""
        if kind_of(array.type) is not Kind.TIME:
            return as_floats(array)
        if getattr(array.type, "tz", None):
            import pyarrow.compute as pc

            array = pc.local_timestamp(array.cast(pa.timestamp(array.type.unit, self.timezone or array.type.tz)))
        seconds = as_floats(array)
        days = seconds // _DAY_SECONDS
        if self.unit == "month":
            months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
            return np.where(np.isnan(days), np.nan, months % 12 + 1)
        if self.unit == "weekday":
            return np.asarray((days + _FIRST_WEEKDAY) % 7)
        return seconds % _DAY_SECONDS / 3600 if self.unit else seconds % self.period
