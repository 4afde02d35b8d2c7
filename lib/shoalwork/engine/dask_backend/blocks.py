"""The Dask backend of `Blocks`, which runs on the current client or else on Dask's local scheduler."""

import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from operator import getitem
from typing import Any
from weakref import WeakKeyDictionary

import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.tokenize import normalize_token
from distributed import Client, get_worker, span
from distributed.system import MEMORY_LIMIT

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks, Call, fan_in, in_groups_of, merge_all, run_calls, starts_of
from shoalwork.engine.dask_backend.annotations import Annotations, annotate_graph, annotations_of, merge_annotations
from shoalwork.engine.dask_backend.client import current_client, release_with_job, usable_workers
from shoalwork.engine.dask_backend.compatibility import require_compatible
from shoalwork.engine.dask_backend.waiting import gather
from shoalwork.engine.dask_internals import threads_of
from shoalwork.engine.progress import current_progress
from shoalwork.engine.retrying import retried
from shoalwork.engine.threads import limited_threads, process_wide, serial_blas
from shoalwork.kernels.arrays import Array

Graph = dict[Any, Any]

# Dask starts to spill at 60% of a worker's limit, and running tasks need room too.
_PERSIST_FRACTION = 0.45
# Set aside for each worker process and each of its threads, before that fraction is taken.
_WORKER_BYTES, _THREAD_BYTES = 300e6, 200e6


class _PersistHandle:
    """Counts one set of persisted blocks against the memory budget, for as long as any `DaskBlocks` refers to it."""

    def __init__(self, futures: Sequence[Any], n_bytes: int) -> None:
        self._futures = futures
        _persisted_bytes[self] = n_bytes
        release_with_job(self)

    def release(self) -> None:
        _persisted_bytes.pop(self, None)
        for future in self._futures:
            future.release()


class _UniqueKeyGraph(dict[Any, Any]):
    """A graph with unique keys, which gets a random token. Dask would pickle every task, twice, to tokenize it."""


normalize_token.register(_UniqueKeyGraph, lambda _graph: uuid.uuid4().hex)
_persisted_bytes: WeakKeyDictionary[_PersistHandle, int] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class DaskBlocks[Part](Blocks[Part]):
    """Blocks that become one Dask task each in every pass.

    `sources` are Dask task arguments: data, nested tasks, or references into `graph`.
    """

    graph: Mapping[Any, Any] = field(default_factory=dict)
    """The tasks, data and futures that `sources` refer to, by key."""
    handles: tuple[_PersistHandle, ...] = ()
    """One for each set of persisted blocks that `graph` uses."""
    annotations: Annotations = field(default_factory=dict)

    def zip[Result](self, other: Blocks[Result]) -> Blocks[tuple[Part, Result]]:
        assert isinstance(other, DaskBlocks)
        pairs = [
            Task(None, _pair, self._task(None, left), other._task(None, right))
            for left, right in zip(self.sources, other.sources, strict=True)
        ]
        annotations = merge_annotations(self.annotations, other.annotations)
        return DaskBlocks(self.sizes, pairs, {**self.graph, **other.graph}, self.handles + other.handles, annotations)

    def from_values[Result](self, values: Sequence[Result]) -> Blocks[Result]:
        return from_recipes(values, (0,) * len(values))

    def broadcast[Result](self, value: Result) -> Blocks[Result]:
        key = _unique_name("shared")
        return DaskBlocks(self.sizes, [TaskRef(key)] * len(self.sizes), {key: DataNode(key, value)})

    def select(self, selections: Sequence[Sequence[tuple[int, int | None]]]) -> Blocks[list[Any]]:
        # Persisted blocks are referred to as they are; a task that only passed one on would count twice in memory.
        are_references = not self.calls and all(isinstance(source, TaskRef) for source in self.sources)
        graph, keys = (dict(self.graph), [source.key for source in self.sources]) if are_references else self.as_graph()
        name = _unique_name(f"{current_progress().stage_name}-piece")

        def reference_to(block: int, item: int | None) -> TaskRef:
            if item is None:
                return TaskRef(keys[block])
            graph[name, block, item] = Task((name, block, item), getitem, TaskRef(keys[block]), item)
            return TaskRef((name, block, item))

        lists = [List(*starmap(reference_to, entries)) for entries in selections]
        return DaskBlocks((0,) * len(selections), lists, graph, self.handles, self.annotations)

    def collect(self) -> list[Part]:
        graph, keys = self.as_graph()
        return self._compute(graph, keys, keys)

    def reduce(self, merge: Callable[[Part, Part], Part], part_bytes: int = 0) -> Part:
        graph, block_keys = self.as_graph()
        keys, group_size = block_keys, fan_in(part_bytes)
        while len(keys) > group_size:
            name = _unique_name("merge")
            merges = {
                (name, index): Task((name, index), partial(merge_all, merge), *map(TaskRef, group))
                for index, group in enumerate(in_groups_of(keys, group_size))
            }
            graph.update(merges)
            keys = list(merges)
        parts: list[Part] = self._compute(graph, keys, block_keys)
        return merge_all(merge, *parts)

    def gather_on_worker[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        graph, block_keys = self.as_graph()
        key = _unique_name(f"{current_progress().stage_name}-gathered")
        graph[key] = Task(key, partial(run_calls, ((function, arguments),)), List(*map(TaskRef, block_keys)))
        result: Result = self._compute(graph, [key], block_keys)[0]
        return result

    def persist_if_fits(self, row_bytes: int, spare_row_bytes: int = 0) -> Blocks[Part]:
        if self.stays_sparse(self.n_rows, row_bytes):
            return self
        n_bytes = self.n_rows * row_bytes
        if n_bytes + self.n_rows * spare_row_bytes + sum(list(_persisted_bytes.values())) > _persist_budget(
            current_client()
        ):
            return self
        return self.persist(n_bytes)

    def persist(self, n_bytes: int = 0) -> Blocks[Part]:
        """Persist the blocks, and count `n_bytes` against the budget of `persist_if_fits`."""
        client = current_client()
        graph, keys = self.as_graph()
        if client:
            persisted = dict(zip(keys, self._submit(client, graph, keys), strict=True))
        else:
            parts = self._compute(graph, keys, keys)
            persisted = {key: DataNode(key, part) for key, part in zip(keys, parts, strict=True)}
        handle = _PersistHandle(list(persisted.values()) if client else (), n_bytes)
        return DaskBlocks(self.sizes, [TaskRef(key) for key in keys], persisted, (handle,))

    def as_graph(self) -> tuple[Graph, list[Any]]:
        """Return a graph with one task for each block, named after the current stage, and those tasks' keys."""
        name = _unique_name(current_progress().stage_name)
        tasks = {(name, index): self._task((name, index), part) for index, part in enumerate(self.sources)}
        return {**self.graph, **tasks}, list(tasks)

    def _task(self, key: Any, source: Any) -> Task:
        return Task(key, partial(_run_task, self.calls), source)

    def _submit(self, client: Client, graph: Graph, keys: list[Any]) -> list[Any]:
        """Send `graph` to the cluster, and return a future for each of `keys`."""
        require_compatible(client)
        with span(current_progress().stage_name), _large_graphs_allowed():
            dask_graph = annotate_graph(graph, self.annotations) if self.annotations else _UniqueKeyGraph(graph)
            return list(client.get(dask_graph, keys, sync=False))

    def _compute(self, graph: Graph, keys: list[Any], block_keys: list[Any]) -> list[Any]:
        """Return the values of `keys`. On a cluster, progress is measured by the tasks of `block_keys`."""
        if client := current_client():
            return gather(client, self._submit(client, graph, keys), block_keys[0][0], len(block_keys), self.n_rows)
        return list((get_scheduler() or dask.threaded.get)(graph, keys))


def from_recipes[Part](recipes: Sequence[Part], sizes: Sequence[int]) -> Blocks[Part]:
    """Make Dask blocks from small descriptions, from which a later `map` loads the data, like Dask's `from_map`.

    Parameters
    ----------
    recipes : sequence
        One description for each block, such as the row groups to read.
    sizes : sequence of int
        The number of rows that each stands for.
    """
    return DaskBlocks(tuple(sizes), [DataNode(None, recipe) for recipe in recipes])


def from_dask_array(array: Any, weights: Any = None) -> Blocks[Block]:
    """View a Dask array as blocks, one for each chunk.

    Parameters
    ----------
    array : dask.array.Array of shape (n_rows, n_features)
        Its row chunks must be of known size, and it must have a single column chunk.
    weights : dask.array.Array of shape (n_rows,), optional
        Chunked like the rows of `array`.
    """
    graph: Graph = {}
    references = []
    annotations: Annotations = {}
    for collection in (array,) if weights is None else (array, weights):
        if array_annotations := annotations_of(collection):
            annotations = merge_annotations(annotations, array_annotations)
        else:  # fusing tasks would rename them, and lose their annotations
            (collection,) = dask.optimize(collection)
        graph.update(collection.__dask_graph__())
        references.append([TaskRef(key) for key in dask.core.flatten(collection.__dask_keys__())])
    sizes = tuple(map(int, array.chunks[0]))
    sources = [Task(None, _make_block, *parts) for parts in zip(starts_of(sizes), *references, strict=True)]
    return DaskBlocks(sizes, sources, graph, annotations=annotations)


def to_dask_array(blocks: Blocks[Array], dtype: Any, *n_columns: int, sizes: tuple[int, ...] = ()) -> Any:
    """Return a lazy Dask array whose chunks are `blocks`.

    Parameters
    ----------
    blocks : DaskBlocks of ndarray
        Each of shape `(block_rows, *n_columns)`.
    *n_columns : int
        Nothing if the blocks are vectors, or their number of columns if they are matrices.
    sizes : tuple of int, optional
        The length of each block, if that is not `blocks.sizes`.
    """
    import dask.array

    assert isinstance(blocks, DaskBlocks)
    name = _unique_name("shoalwork")
    keys = [(name, index, *(0 for _ in n_columns)) for index in range(len(blocks.sizes))]
    tasks = {key: blocks._task(key, source) for key, source in zip(keys, blocks.sources, strict=True)}
    chunks = (sizes or blocks.sizes, *((length,) for length in n_columns))
    return dask.array.Array({**blocks.graph, **tasks}, name, chunks, meta=np.empty((0, *n_columns), dtype))


def _make_block(start: int, rows: Array, weights: Array | None = None) -> Block:
    return Block(rows, start, weights)


def _pair(left: Any, right: Any) -> tuple[Any, Any]:
    return left, right


def _unique_name(name: str) -> str:
    return f"{name}-{uuid.uuid4().hex}"


@process_wide
@contextmanager
def _large_graphs_allowed() -> Iterator[None]:
    """Keep Dask from warning of what `broadcast` sends on purpose. Scattered data would be lost with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
        yield


def _persist_budget(client: Client | None) -> float:
    """Return the bytes that all persisted blocks together may take, on the cluster or else on this machine."""
    if client is None:
        return _PERSIST_FRACTION * float(MEMORY_LIMIT)
    workers = usable_workers(client).values()
    free_bytes = (
        (worker["memory_limit"] or MEMORY_LIMIT) - _WORKER_BYTES - worker["nthreads"] * _THREAD_BYTES
        for worker in workers
    )
    return _PERSIST_FRACTION * float(sum(max(n_bytes, 0) for n_bytes in free_bytes))


@retried
def _run_task(calls: tuple[Call, ...], part: Any) -> Any:
    # Limiting BLAS task by task leaves someone else's workers as they were.
    with serial_blas(), limited_threads(_worker_threads()):
        return run_calls(calls, part)


def _worker_threads() -> int | None:
    try:
        return threads_of(get_worker())
    except ValueError:  # on Dask's own threads
        return None
