"""`Blocks`, the partitioned collection that algorithms map over and reduce, and the helpers of its backends."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from itertools import accumulate
from typing import Any, ClassVar, cast

from shoalwork.engine.block import Block, Step

Call = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function, and the arguments to pass it after the block."""

_LARGE_PART_BYTES = 2**24
_MAX_DENSE_BYTES = 2**25


@dataclass(frozen=True, eq=False)
class Blocks[Part](ABC):
    """A lazy, ordered collection with one value for each block of a table's rows.

    It is like a Dask bag with one item in each partition. The values start as `Block` objects, and `map` turns them
    into anything else, such as partial sums or labels. Computing all of them once is called a *pass*. `collect`,
    `reduce` and `gather_on_worker` each run a pass, which recomputes whatever has not been persisted.

    An algorithm is written once against this class, and runs on either backend: `MemoryBlocks` (see `from_numpy`) on
    this process's threads, or `DaskBlocks` (see `from_dask_array` and `from_recipes`) as Dask tasks. Instances are
    immutable. The *driver* is the process that calls these methods.

    Examples
    --------
    >>> import numpy as np
    >>> from shoalwork.engine.memory_backend import from_numpy
    >>> blocks = from_numpy(np.arange(8.0).reshape(4, 2), n_blocks=2)
    >>> blocks.sizes
    (2, 2)
    >>> sums = blocks.map(lambda block: block.values.sum(axis=0))  # nothing has run yet
    >>> sums.collect()
    [array([2., 4.]), array([10., 12.])]
    >>> sums.reduce(np.add) / blocks.n_rows
    array([3., 4.])
    """

    in_memory: ClassVar[bool] = False
    """Whether the backend is `MemoryBlocks`."""
    sizes: tuple[int, ...]
    """The number of table rows that each block stands for, or zeros if unknown. `map` leaves it as it is."""
    sources: Sequence[Any]
    """Each block's value before `calls`: the value itself in memory, or a task argument on Dask."""
    calls: tuple[Call, ...] = field(default=(), kw_only=True)
    """The functions that `map` has queued, which each pass applies to each source in order."""
    dense_row_bytes: int = field(default=0, kw_only=True)
    """The bytes of one dense row if each pass densifies the blocks from a sparse matrix, and otherwise 0."""

    @property
    def n_rows(self) -> int:
        """The number of rows in all blocks together."""
        return sum(self.sizes)

    @property
    def starts(self) -> list[int]:
        """The position of each block's first row in the whole table."""
        return starts_of(self.sizes)

    @property
    def is_persisted(self) -> bool:
        """Whether no `map` is queued, as after `persist`. On Dask, the sources may still be tasks to compute."""
        return not self.calls

    def stays_sparse(self, n_rows: float, row_bytes: int) -> bool:
        """Return whether to avoid holding dense rows, because that would undo much of what sparse input saves.

        Parameters
        ----------
        n_rows : float
            How many rows the caller would hold. It is capped at the number in the table.
        row_bytes : int
            The bytes that each of them would take.

        Returns
        -------
        bool
            True if the input is sparse, `row_bytes` is at least half of a dense row, and the total is large.
        """
        return 0 < self.dense_row_bytes <= 2 * row_bytes and min(n_rows, self.n_rows) * row_bytes > _MAX_DENSE_BYTES

    def map[Result](self, function: Callable[..., Result], *arguments: Any) -> Blocks[Result]:
        """Lazily apply a function to each block, like Dask's `map_partitions`.

        Successive maps are fused into one task for each block.

        Parameters
        ----------
        function : callable
            Called as `function(block, *arguments)`. It must be pure, as it runs again in each pass and on a retry.
        *arguments
            The same for every block. They travel with each task, so use `broadcast` for a large value.

        Returns
        -------
        Blocks
            The function's results, with the same `sizes`.
        """
        return cast("Blocks[Result]", replace(self, calls=(*self.calls, (function, arguments))))

    def then(self: Blocks[Block], *steps: Step) -> Blocks[Block]:
        """Lazily queue fitted transforms on each `Block`; they run when its rows are read.

        Parameters
        ----------
        *steps : Step
            The transforms, in the order in which to apply them. See `Block.then`.
        """
        return self.map(Block.then, *steps)

    @abstractmethod
    def zip[Result](self, other: Blocks[Result]) -> Blocks[tuple[Part, Result]]:
        """Lazily pair each block with the block of `other` at the same index.

        Parameters
        ----------
        other : Blocks
            As many blocks, on the same backend (see `on_same_backend`).

        Returns
        -------
        Blocks of tuple
            The pairs `(block, other_block)`, with the `sizes` of `self`.
        """

    @abstractmethod
    def from_values[Result](self, values: Sequence[Result]) -> Blocks[Result]:
        """Wrap values from the driver as blocks on this backend.

        `blocks.zip(blocks.from_values(values))` gives each block an argument of its own.

        Parameters
        ----------
        values : sequence
            One value for each new block. Keep them small: on Dask they are part of the graph.

        Returns
        -------
        Blocks
            The values, with `sizes` all zero.
        """

    @abstractmethod
    def broadcast[Result](self, value: Result) -> Blocks[Result]:
        """Repeat one value for every block, sending it to the cluster once instead of with each task.

        Use it as `blocks.zip(blocks.broadcast(value))`.

        Parameters
        ----------
        value : object
            What every block needs, such as a k-d tree. Tasks share it, so they must not modify it.

        Returns
        -------
        Blocks
            As many blocks as `self` has, each of which is `value`.
        """

    @abstractmethod
    def select(self, selections: Sequence[Sequence[tuple[int, int | None]]]) -> Blocks[list[Any]]:
        """Build new blocks, each a list of chosen blocks or of items from them.

        This is how data moves between blocks, and `shuffle` and `fold_partners` are built on it. With `dask.delayed`
        objects, new block `j` would be::

            [blocks[i] if item is None else blocks[i][item] for i, item in selections[j]]

        On Dask it is lazy, and each item is a `getitem` task, so that only the item has to travel between workers.
        In memory, the chosen blocks are computed at once.

        Parameters
        ----------
        selections : sequence of sequences of (int, int or None)
            For each new block, its inputs as `(block index, item index)`. An item index of None takes the whole block.
            An input may be chosen any number of times.

        Returns
        -------
        Blocks of list
            One block for each selection, with `sizes` all zero (see `with_sizes`).

        Examples
        --------
        >>> from shoalwork.engine.memory_backend import in_memory
        >>> blocks = in_memory([["a0", "a1"], ["b0", "b1"]])
        >>> blocks.select([[(0, 0), (1, 0)], [(0, 1), (1, 1)]]).collect()  # an all-to-all exchange
        [['a0', 'b0'], ['a1', 'b1']]
        >>> blocks.select([[(1, None)]]).collect()  # one new block, which holds all of block 1
        [[['b0', 'b1']]]
        """

    def with_sizes(self, sizes: tuple[int, ...]) -> Blocks[Part]:
        """Return the same blocks with their row counts set, which `select` and `shuffle` lose track of.

        Parameters
        ----------
        sizes : tuple of int
            The number of rows in each block. It is not checked.
        """
        return replace(self, sizes=sizes)

    def on_same_backend[Result](self, other: Blocks[Result]) -> tuple[Blocks[Part], Blocks[Result]]:
        """Bring two collections onto one backend, so that they can be zipped.

        Returns
        -------
        tuple of Blocks
            `self` and `other`. If only one of them is in memory, that one is moved into a Dask graph.
        """
        if self.in_memory == other.in_memory:
            return self, other
        return (self._moved_to_backend_of(other), other) if self.in_memory else (self, other._moved_to_backend_of(self))

    def _moved_to_backend_of(self, other: Blocks[Any]) -> Blocks[Part]:
        return replace(other.from_values(self.sources), sizes=self.sizes, calls=self.calls)

    @abstractmethod
    def collect(self) -> list[Part]:
        """Run a pass and bring every block's value to the driver, like `dask.compute`.

        Returns
        -------
        list
            The values, in block order.
        """

    @abstractmethod
    def reduce(self, merge: Callable[[Part, Part], Part], part_bytes: int = 0) -> Part:
        """Run a pass and merge the blocks' values into one, by a tree reduction.

        The tree keeps block order and is the same on both backends, so floating-point sums are reproducible.

        Parameters
        ----------
        merge : callable
            `merge(left, right)` combines two values. It must be associative, but need not be commutative.
        part_bytes : int, default=0
            The approximate size of one value. Large values are merged in pairs, so that few are in memory at once.

        Returns
        -------
        object
            The merged value, on the driver.
        """

    @abstractmethod
    def gather_on_worker[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a pass and call a function on all of its values in one task, so that only the result reaches the driver.

        This is `function(self.collect(), *arguments)`, but on a cluster it runs on a worker.

        Parameters
        ----------
        function : callable
            Called with the list of the blocks' values in block order, which must fit in one worker's memory.
        *arguments
            Further arguments for `function`.

        Returns
        -------
        object
            What `function` returns.
        """

    @abstractmethod
    def persist_if_fits(self, row_bytes: int, spare_row_bytes: int = 0) -> Blocks[Part]:
        """Persist the blocks if they fit in memory, and otherwise leave each pass to recompute them.

        On Dask they must fit in a budget that all blocks persisted by this method share. The in-memory backend has no
        budget. Neither backend persists blocks for which `stays_sparse` is true.

        Parameters
        ----------
        row_bytes : int
            The bytes that a block's value takes for each row of the table.
        spare_row_bytes : int, default=0
            The bytes for each row that must be left in the budget afterwards, for what will be persisted later.

        Returns
        -------
        Blocks
            The persisted blocks, or `self`.
        """

    @abstractmethod
    def persist(self) -> Blocks[Part]:
        """Compute the blocks and keep them for later passes, like `dask.persist`.

        Use it for blocks that are too costly to recompute, such as those from a shuffle. On a cluster it does not wait
        for them, and workers spill to disk what does not fit.

        Returns
        -------
        Blocks
            The same values. Their memory is freed once nothing refers to them, or when the job ends.
        """


def run_calls(calls: tuple[Call, ...], part: Any) -> Any:
    """Apply the queued `calls` to one block's value, in order."""
    for function, arguments in calls:
        part = function(part, *arguments)
    return part


def fan_in(part_bytes: int) -> int:
    """Return how many values each node of a tree reduction merges, like Dask's `split_every`.

    Every backend merges along the same tree, so that sums round alike wherever they run.
    """
    return 2 if part_bytes > _LARGE_PART_BYTES else 8


def in_groups_of[Part](parts: Sequence[Part], size: int) -> list[Sequence[Part]]:
    """Split `parts` into consecutive groups of `size`, of which the last may be shorter."""
    return [parts[start : start + size] for start in range(0, len(parts), size)]


def merge_all[Part](merge: Callable[[Part, Part], Part], *parts: Part) -> Part:
    """Merge `parts` from left to right."""
    return reduce(merge, parts)


def merge_fields[Part](left: Part, right: Part, merge: Callable[[Any, Any], Any] = operator.add) -> Part:
    """Merge two summaries that are dataclasses, field by field."""
    names = [member.name for member in fields(cast(Any, left))]
    return type(left)(*(merge(getattr(left, name), getattr(right, name)) for name in names))


def part_count(affordable: float, ample: int) -> int:
    """Return how many parts to divide work into, if each of `affordable` parts would just repay its overhead.

    Past `ample`, the number and the size of the parts both grow as the square root of the work. So there are parts for
    any number of cores, and their overhead dwindles. It does not depend on the machine, so neither do results.
    """
    return max(1, int(min(affordable, math.sqrt(ample * affordable))))


def even_part_count(affordable: float, ample: int) -> int:
    """Round `part_count` down to a power of two, for short passes that should share out evenly among the cores."""
    return 1 << (part_count(affordable, ample).bit_length() - 1)


def starts_of(sizes: Sequence[int]) -> list[int]:
    """Return the position of each block's first row, given the blocks' row counts."""
    return list(accumulate(sizes, initial=0))[:-1]
