"""The in-memory backend of `Blocks`, which runs on this process's threads, and conversions to and from NumPy."""

import math
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks, Call, fan_in, in_groups_of, merge_all, part_count, run_calls
from shoalwork.engine.threads import core_count, serial_blas, thread_count
from shoalwork.kernels.arrays import Array, empty_in_layout

_MIN_BLOCK_BYTES = 2**20
_MAX_BLOCK_BYTES = 2**24
_AMPLE_BLOCKS = 16
_WAVE_BYTES = 2**25


@dataclass(frozen=True, eq=False)
class MemoryBlocks[Part](Blocks[Part]):
    """Blocks whose `sources` are ordinary objects, such as views of an array, computed on a thread pool."""

    in_memory = True

    def zip[Result](self, other: Blocks[Result]) -> Blocks[tuple[Part, Result]]:
        pairs = list(zip(self.sources, other.sources, strict=True))
        return MemoryBlocks(self.sizes, pairs, calls=((_run_both, (self.calls, other.calls)),))

    def from_values[Result](self, values: Sequence[Result]) -> Blocks[Result]:
        return in_memory(values)

    def broadcast[Result](self, value: Result) -> Blocks[Result]:
        return in_memory([value] * len(self.sizes))

    def select(self, selections: Sequence[Sequence[tuple[int, int | None]]]) -> Blocks[list[Any]]:
        needed = sorted({block for entries in selections for block, _ in entries})
        parts: dict[int, Any] = dict(zip(needed, self._run([self.sources[block] for block in needed]), strict=True))
        return in_memory(
            [
                [parts[block] if item is None else parts[block][item] for block, item in entries]
                for entries in selections
            ]
        )

    def collect(self) -> list[Part]:
        return self._run(self.sources)

    def reduce(self, merge: Callable[[Part, Part], Part], part_bytes: int = 0) -> Part:
        group_size = fan_in(part_bytes)
        if len(self.sources) <= group_size:
            return merge_all(merge, *self.collect())
        # Merging wave by wave, and each level as soon as it is full, bounds the memory that large summaries take.
        levels: defaultdict[int, list[Part]] = defaultdict(list)
        for wave in in_groups_of(
            self.sources, max(min(group_size * group_size // 2, _WAVE_BYTES // max(1, part_bytes)), core_count())
        ):
            for part in self._run(wave):
                levels[level := 0].append(part)
                while len(levels[level]) == group_size:
                    levels[level + 1].append(merge_all(merge, *levels.pop(level)))
                    level += 1
        # Merge the groups that never filled up, lowest level first. A lower level holds later blocks.
        carried: list[Part] = []
        for level in sorted(levels):
            carried = [merge_all(merge, *parts)] if (parts := levels[level] + carried) else []
        return carried[0]

    def gather_on_worker[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(self.collect(), *arguments)

    def persist_if_fits(self, row_bytes: int, spare_row_bytes: int = 0) -> Blocks[Part]:
        return self if self.stays_sparse(self.n_rows, row_bytes) else self.persist()

    def persist(self) -> Blocks[Part]:
        return replace(self, sources=self.collect(), calls=(), dense_row_bytes=0)

    def _run(self, sources: Sequence[Any]) -> list[Part]:
        """Apply the queued calls to `sources` in parallel, and return the results in order."""
        if not self.calls:
            return list(sources)
        if len(sources) == 1:
            with serial_blas():
                return [run_calls(self.calls, sources[0])]
        n_threads = min(len(sources), thread_count())
        results, pending = [None] * len(sources), enumerate(sources)

        def work() -> None:
            try:
                for index, source in pending:
                    results[index] = run_calls(self.calls, source)
            finally:
                deque(pending, maxlen=0)  # after a failure, the other threads stop too

        with serial_blas():
            # The caller works too. It need not wait for a thread to wake, nor for a pool that is busy with its caller.
            helpers = [_pool(os.getpid()).submit(copy_context().run, work) for _ in range(n_threads - 1)]
            try:
                work()
            finally:
                for helper in helpers:
                    if not helper.cancel():
                        helper.result()
        return cast(list[Part], results)


def from_numpy(rows: Any, weights: Array | None = None, n_blocks: int | None = None) -> Blocks[Block]:
    """Split a matrix into blocks of nearly equal size, which are views if it is dense.

    Parameters
    ----------
    rows : ndarray or CSR matrix of shape (n_rows, n_features)
        The blocks of a CSR matrix are made dense as each pass needs them.
    weights : ndarray of shape (n_rows,), optional
        The rows' weights.
    n_blocks : int, optional
        The number of blocks, clipped to between 1 and `n_rows`. The default depends only on the size of `rows`, so
        that results do not depend on the machine.
    """
    n_rows, n_bytes = rows.shape[0], math.prod(rows.shape) * rows.dtype.itemsize
    if n_blocks is None:
        n_blocks = max(part_count(n_bytes / _MIN_BLOCK_BYTES, _AMPLE_BLOCKS), n_bytes // _MAX_BLOCK_BYTES)
    n_blocks = max(1, min(n_blocks, n_rows))
    row_slices = [slice(n_rows * index // n_blocks, n_rows * (index + 1) // n_blocks) for index in range(n_blocks)]
    blocks = [
        Block(rows[row_slice], row_slice.start, None if weights is None else weights[row_slice])
        for row_slice in row_slices
    ]
    views: Blocks[Block] = MemoryBlocks(tuple(row_slice.stop - row_slice.start for row_slice in row_slices), blocks)
    return views if isinstance(rows, np.ndarray) else densified(views, rows)


def densified(blocks: Blocks[Block], rows: Any) -> Blocks[Block]:
    """Lazily make `blocks`, which are slices of the sparse matrix `rows`, dense for one pass at a time."""
    return replace(blocks.map(_dense_block), dense_row_bytes=rows.shape[1] * rows.dtype.itemsize)


def dense(rows: Any) -> Array:
    """Return an array or a sparse matrix as a dense array."""
    return rows if isinstance(rows, np.ndarray) else cast(Array, rows.toarray())


def take_dense_rows(rows: Any, indices: Any) -> Array:
    """Return the rows of an array or a CSR matrix at `indices`, as a dense array."""
    return rows.take(indices, axis=0) if isinstance(rows, np.ndarray) else dense(rows[indices])


def _dense_block(block: Block) -> Block:
    return Block(dense(block.stored), block.start, block.weights)


def apply_to_dense_rows(function: Callable[..., Array], rows: Any, *arguments: Any) -> Array:
    """Return `function(rows, *arguments)`, densifying sparse `rows` one block at a time.

    The function must treat each row independently, and return an array of shape `(..., n_rows)`.
    """
    if isinstance(rows, np.ndarray):
        return function(rows, *arguments)
    return np.concatenate(from_numpy(rows).map(lambda block: function(block.stored, *arguments)).collect(), axis=-1)


def in_memory[Result](values: Sequence[Result]) -> Blocks[Result]:
    """Wrap each value as one in-memory block, with `sizes` all zero."""
    return MemoryBlocks((0,) * len(values), values)


def on_driver(blocks: Blocks[Block]) -> Blocks[Block]:
    """Bring the blocks of a small table into this process, unless they are here."""
    return blocks if blocks.in_memory else MemoryBlocks(blocks.sizes, blocks.map(Block.materialized).collect())


def thread_map[Result](function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on the thread pool."""
    return in_memory(items).map(function).collect()


def iter_blocks[Part](blocks: Blocks[Part]) -> Iterator[Part]:
    """Iterate over in-memory blocks in order, computing each only when it is reached."""
    return (run_calls(blocks.calls, source) for source in blocks.sources)


def to_numpy(blocks: Blocks[Block]) -> Array:
    """Apply the steps of in-memory blocks, and return their rows as one array of shape `(n_rows, n_features)`.

    Each thread writes straight into the result. The blocks must have at least one step.
    """
    first = next(iter_blocks(blocks))
    probe = replace(first, stored=first.stored[:2]).values
    result = empty_in_layout(probe, blocks.n_rows, probe.shape[1])
    blocks.map(_write_into, result).collect()
    return result


def _write_into(block: Block, result: Array) -> None:
    block.write(result[block.start : block.start + len(block)])


def _run_both(pair: tuple[Any, Any], left: tuple[Call, ...], right: tuple[Call, ...]) -> tuple[Any, Any]:
    return run_calls(left, pair[0]), run_calls(right, pair[1])


@cache
def _pool(_pid: int) -> ThreadPoolExecutor:
    # One per process: a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(core_count(), thread_name_prefix="shoalwork")
