"""Blocks that are tasks of a Dask graph, run on the current client or else on Dask's threads."""

import uuid
from collections.abc import Callable, Mapping, Sequence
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
from shoalwork.engine.blocks import Blocks, Call, fan_in, groups, merge_all, run_calls, starts_of
from shoalwork.engine.dask_backend.annotations import Annotations, annotated, annotations_of, joined
from shoalwork.engine.dask_backend.client import current_client, release_with_job, usable_workers
from shoalwork.engine.dask_backend.compatibility import require_compatible
from shoalwork.engine.dask_backend.waiting import gather
from shoalwork.engine.dask_internals import threads_of
from shoalwork.engine.progress import current_progress
from shoalwork.engine.retrying import retried
from shoalwork.engine.threads import limited_threads, serial_blas
from shoalwork.kernels.arrays import Array

Graph = dict[Any, Any]

# Dask starts to spill at 60% of a worker's limit, and running tasks need room too.
_KEPT_SHARE = 0.45
_WORKER_BYTES, _THREAD_BYTES = 300e6, 200e6


class _Held:
    """Alive for as long as any blocks refer to one set of kept results."""

    def __init__(self, futures: Sequence[Any], size: int) -> None:
        self._futures = futures
        _held_bytes[self] = size
        release_with_job(self)

    def release(self) -> None:
        _held_bytes.pop(self, None)
        for future in self._futures:
            future.release()


class _FreshGraph(dict[Any, Any]):
    """Its keys are unique, so Dask need not pickle every task, twice, to find it a name."""


normalize_token.register(_FreshGraph, lambda _graph: uuid.uuid4().hex)
_held_bytes: WeakKeyDictionary[_Held, int] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class DaskBlocks[Part](Blocks[Part]):
    """`sources` are Dask task arguments: data, nested tasks, or references into `graph`."""

    graph: Mapping[Any, Any] = field(default_factory=dict)
    held: tuple[_Held, ...] = ()
    annotations: Annotations = field(default_factory=dict)

    def zip[Result](self, other: Blocks[Result]) -> Blocks[tuple[Part, Result]]:
        assert isinstance(other, DaskBlocks)
        pairs = [
            Task(None, _pair, self._task(None, left), other._task(None, right))
            for left, right in zip(self.sources, other.sources, strict=True)
        ]
        annotations = joined(self.annotations, other.annotations)
        return DaskBlocks(self.sizes, pairs, {**self.graph, **other.graph}, self.held + other.held, annotations)

    def from_values[Result](self, values: Sequence[Result]) -> Blocks[Result]:
        return from_recipes(values, (0,) * len(values))

    def broadcast[Result](self, value: Result) -> Blocks[Result]:
        key = _unique("shared")
        return DaskBlocks(self.sizes, [TaskRef(key)] * len(self.sizes), {key: DataNode(key, value)})

    def select(self, wanted: Sequence[Sequence[tuple[int, int | None]]]) -> Blocks[list[Any]]:
        # Kept blocks are referred to as they are; a task that only passed one on would count twice in memory.
        kept = not self.calls and all(isinstance(source, TaskRef) for source in self.sources)
        graph, keys = (dict(self.graph), [source.key for source in self.sources]) if kept else self.as_graph()
        name = _unique(f"{current_progress().stage_name}-piece")

        def entry(block: int, slot: int | None) -> TaskRef:
            if slot is None:
                return TaskRef(keys[block])
            graph[name, block, slot] = Task((name, block, slot), getitem, TaskRef(keys[block]), slot)
            return TaskRef((name, block, slot))

        lists = [List(*starmap(entry, own)) for own in wanted]
        return DaskBlocks((0,) * len(wanted), lists, graph, self.held, self.annotations)

    def collect(self) -> list[Part]:
        graph, keys = self.as_graph()
        return self._compute(graph, keys, keys)

    def reduce(self, merge: Callable[[Part, Part], Part], part_bytes: int = 0) -> Part:
        graph, leaves = self.as_graph()
        keys, size = leaves, fan_in(part_bytes)
        while len(keys) > size:
            name = _unique("merge")
            merges = {
                (name, index): Task((name, index), partial(merge_all, merge), *map(TaskRef, group))
                for index, group in enumerate(groups(keys, size))
            }
            graph.update(merges)
            keys = list(merges)
        parts: list[Part] = self._compute(graph, keys, leaves)
        return merge_all(merge, *parts)

    def gather_on_worker[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        graph, leaves = self.as_graph()
        key = _unique(f"{current_progress().stage_name}-gathered")
        graph[key] = Task(key, partial(run_calls, ((function, arguments),)), List(*map(TaskRef, leaves)))
        result: Result = self._compute(graph, [key], leaves)[0]
        return result

    def persist_if_fits(self, row_bytes: int, spare: int = 0) -> Blocks[Part]:
        if self.stays_sparse(self.n_rows, row_bytes):
            return self
        size = self.n_rows * row_bytes
        if size + self.n_rows * spare + sum(list(_held_bytes.values())) > _room_in(current_client()):
            return self
        return self.persist(size)

    def persist(self, size: int = 0) -> Blocks[Part]:
        client = current_client()
        graph, keys = self.as_graph()
        if client:
            kept = dict(zip(keys, self._start(client, graph, keys), strict=True))
        else:
            parts = self._compute(graph, keys, keys)
            kept = {key: DataNode(key, part) for key, part in zip(keys, parts, strict=True)}
        held = _Held(list(kept.values()) if client else (), size)
        return DaskBlocks(self.sizes, [TaskRef(key) for key in keys], kept, (held,))

    def as_graph(self) -> tuple[Graph, list[Any]]:
        """A graph with one task for each block, named after the current stage, and those tasks' keys."""
        name = _unique(current_progress().stage_name)
        tasks = {(name, index): self._task((name, index), part) for index, part in enumerate(self.sources)}
        return {**self.graph, **tasks}, list(tasks)

    def _task(self, key: Any, source: Any) -> Task:
        return Task(key, partial(_run_task, self.calls), source)

    def _start(self, client: Client, graph: Graph, keys: list[Any]) -> list[Any]:
        require_compatible(client)
        with span(current_progress().stage_name):
            whole = annotated(graph, self.annotations) if self.annotations else _FreshGraph(graph)
            return list(client.get(whole, keys, sync=False))

    def _compute(self, graph: Graph, keys: list[Any], leaves: list[Any]) -> list[Any]:
        if client := current_client():
            return gather(client, self._start(client, graph, keys), leaves[0][0], len(leaves), self.n_rows)
        return list((get_scheduler() or dask.threaded.get)(graph, keys))


def from_recipes[Part](recipes: Sequence[Part], sizes: Sequence[int]) -> Blocks[Part]:
    """One task for each recipe: a small description from which a later `map` makes the block."""
    return DaskBlocks(tuple(sizes), [DataNode(None, recipe) for recipe in recipes])


def from_dask_array(array: Any, weights: Any = None) -> Blocks[Block]:
    """View an array with known row chunks and one column chunk, and weights chunked like it."""
    graph: Graph = {}
    references = []
    annotations: Annotations = {}
    for part in (array,) if weights is None else (array, weights):
        if own := annotations_of(part):
            annotations = joined(annotations, own)
        else:  # fusing tasks would rename them, and lose their annotations
            (part,) = dask.optimize(part)
        graph.update(part.__dask_graph__())
        references.append([TaskRef(key) for key in dask.core.flatten(part.__dask_keys__())])
    sizes = tuple(map(int, array.chunks[0]))
    sources = [Task(None, _block, *parts) for parts in zip(starts_of(sizes), *references, strict=True)]
    return DaskBlocks(sizes, sources, graph, annotations=annotations)


def to_dask_array(blocks: Blocks[Array], dtype: Any, *columns: int, sizes: tuple[int, ...] = ()) -> Any:
    """A lazy Dask array of `blocks`, which are vectors or, given `columns`, matrices that wide."""
    import dask.array

    assert isinstance(blocks, DaskBlocks)
    name = _unique("shoalwork")
    keys = [(name, index, *(0 for _ in columns)) for index in range(len(blocks.sizes))]
    tasks = {key: blocks._task(key, source) for key, source in zip(keys, blocks.sources, strict=True)}
    chunks = (sizes or blocks.sizes, *((n_features,) for n_features in columns))
    return dask.array.Array({**blocks.graph, **tasks}, name, chunks, meta=np.empty((0, *columns), dtype))


def _block(start: int, rows: Array, weights: Array | None = None) -> Block:
    return Block(rows, start, weights)


def _pair(left: Any, right: Any) -> tuple[Any, Any]:
    return left, right


def _unique(name: str) -> str:
    return f"{name}-{uuid.uuid4().hex}"


def _room_in(client: Client | None) -> float:
    """The bytes that kept blocks may take."""
    if client is None:
        return _KEPT_SHARE * float(MEMORY_LIMIT)
    workers = usable_workers(client).values()
    spare = ((own["memory_limit"] or MEMORY_LIMIT) - _WORKER_BYTES - own["nthreads"] * _THREAD_BYTES for own in workers)
    return _KEPT_SHARE * float(sum(max(own, 0) for own in spare))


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
