"""Telling Dask what a task's result weighs, which it spills and schedules by."""

from dataclasses import dataclass
from typing import Any


class SizedByFields:
    """For a class whose instances a task returns. Dask sizes arrays and containers, but not what an object holds."""

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return object.__sizeof__(self) + sum(map(sizeof, vars(self).values()))


@dataclass(frozen=True)
class UnevenList:
    """Dask sizes a long list by a few of its items, which misleads if one of them may hold nearly all."""

    items: list[Any]

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return sum(map(sizeof, self.items))
