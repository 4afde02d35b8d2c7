"""Telling Dask the size of a task's result in bytes, by which it spills and schedules."""

from dataclasses import dataclass
from typing import Any


class SizedByFields:
    """A mixin that adds the attributes' sizes to an object's own, for classes whose instances tasks return.

    Dask sizes arrays and containers, but not what an object holds.
    """

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return object.__sizeof__(self) + sum(map(sizeof, vars(self).values()))


@dataclass(frozen=True)
class UnevenList:
    """A list that Dask sizes by all of its items.

    Dask sizes a long plain list by a sample, which misleads if one item may hold nearly all of the data.
    """

    items: list[Any]

    def __getitem__(self, index: int) -> Any:
        return self.items[index]

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return sum(map(sizeof, self.items))
