"""A table as algorithms see it: blocks in row order, to map over and reduce."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from typing import Any, ClassVar, cast

from shoalwork.engine.block import Block, Step

Call = tuple[Callable[..., Any], tuple[Any, ...]]

_LARGE_PART_BYTES = 2**24
_MOST_DENSE_BYTES = 2**25


@dataclass(frozen=True, eq=False)
class Blocks[Part](ABC):
    in_memory: ClassVar[bool] = False
    sizes: tuple[int, ...]
    sources: Sequence[Any]
    calls: tuple[Call, ...] = field(default=(), kw_only=True)
    dense_row_bytes: int = field(default=0, kw_only=True)
    """If each pass makes the blocks from sparse rows: what one of them takes once it is dense."""

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def starts(self) -> list[int]:
        return starts_of(self.sizes)

    @property
    def is_persisted(self) -> bool:
        """Whether a pass finds the blocks ready."""
        return not self.calls

    def stays_sparse(self, n_rows: float, row_bytes: int) -> bool:
        """Whether holding so many rows of that size would undo much of what sparse input saves."""
        return 0 < self.dense_row_bytes <= 2 * row_bytes and min(n_rows, self.n_rows) * row_bytes > _MOST_DENSE_BYTES

    def map[Result](self, function: Callable[..., Result], *arguments: Any) -> Blocks[Result]:
        """Lazily apply a pure `function(block, *arguments)`; successive maps run as one task."""
        return cast("Blocks[Result]", replace(self, calls=(*self.calls, (function, arguments))))

    def then(self: Blocks[Block], *steps: Step) -> Blocks[Block]:
        return self.map(Block.then, *steps)

    @abstractmethod
    def zip[Result](self, other: Blocks[Result]) -> Blocks[tuple[Part, Result]]:
        """Pair each block with the block of `other` that holds the same rows."""

    @abstractmethod
    def from_values[Result](self, values: Sequence[Result]) -> Blocks[Result]:
        """Blocks that are these small values, and can be zipped with ours."""

    @abstractmethod
    def broadcast[Result](self, value: Result) -> Blocks[Result]:
        """One value for all blocks, which travels once and not with each task."""

    @abstractmethod
    def select(self, selections: Sequence[Sequence[tuple[int, int | None]]]) -> Blocks[list[Any]]:
        """New blocks, each a list of entries `(block, slot)`: an item of that block or, for None, all of it."""

    def with_sizes(self, sizes: tuple[int, ...]) -> Blocks[Part]:
        """Say how many rows these blocks stand for, which dealing loses track of."""
        return replace(self, sizes=sizes)

    def on_same_backend[Result](self, other: Blocks[Result]) -> tuple[Blocks[Part], Blocks[Result]]:
        """Both on one backend, so that they can meet: blocks in memory join a graph."""
        if self.in_memory == other.in_memory:
            return self, other
        return (self._moved_to_backend_of(other), other) if self.in_memory else (self, other._moved_to_backend_of(self))

    def _moved_to_backend_of(self, other: Blocks[Any]) -> Blocks[Part]:
        return replace(other.from_values(self.sources), sizes=self.sizes, calls=self.calls)

    @abstractmethod
    def collect(self) -> list[Part]:
        """Run one pass and bring every block's result to the driver."""

    @abstractmethod
    def reduce(self, merge: Callable[[Part, Part], Part], part_bytes: int = 0) -> Part:
        """Run one pass and merge the blocks' results in block order; large ones in pairs, so that few are held."""

    @abstractmethod
    def gather_on_worker[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run one pass and call `function(results, *arguments)` on a worker, so that only its value travels."""

    @abstractmethod
    def persist_if_fits(self, row_bytes: int, spare: int = 0) -> Blocks[Part]:
        """Hold the blocks for later passes if they fit with `spare` bytes a row left; else each pass remakes them."""

    @abstractmethod
    def persist(self) -> Blocks[Part]:
        """Hold blocks that would be too dear to remake, on disk if they do not fit."""


def run_calls(calls: tuple[Call, ...], part: Any) -> Any:
    for function, arguments in calls:
        part = function(part, *arguments)
    return part


def fan_in(part_bytes: int) -> int:
    """Every backend merges along the same tree, so that sums round alike wherever they run."""
    return 2 if part_bytes > _LARGE_PART_BYTES else 8


def in_groups_of[Part](parts: Sequence[Part], size: int) -> list[Sequence[Part]]:
    return [parts[start : start + size] for start in range(0, len(parts), size)]


def merge_all[Part](merge: Callable[[Part, Part], Part], *parts: Part) -> Part:
    return reduce(merge, parts)


def merge_fields[Part](left: Part, right: Part, merge: Callable[[Any, Any], Any] = operator.add) -> Part:
    """Merge two summaries that are dataclasses, field by field."""
    return type(left)(*map(merge, vars(left).values(), vars(right).values(), strict=True))


def starts_of(sizes: Sequence[int]) -> list[int]:
    return list(accumulate(sizes, initial=0))[:-1]
