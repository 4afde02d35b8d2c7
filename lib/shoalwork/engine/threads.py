"""How many threads to run, and keeping BLAS from adding its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from threadpoolctl import ThreadpoolController

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@cache
def core_count() -> int:
    """The cores that this process may use, within its affinity and cgroup quota."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def thread_count() -> int:
    """The threads that the current job or task may keep busy."""
    return min(_thread_limit.get() or core_count(), core_count())


@contextmanager
def limited_threads(limit: int | None) -> Iterator[None]:
    token = _thread_limit.set(limit or _thread_limit.get())
    try:
        yield
    finally:
        _thread_limit.reset(token)


class _RefCountedContext(ContextDecorator):
    def __init__(self, make_context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make_context, self._lock, self._stack, self._n_holders = make_context, threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_holders:
                self._stack.enter_context(self._make_context())
            self._n_holders += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._n_holders -= 1
            if not self._n_holders:
                self._stack.close()


def process_wide(make_context: Callable[[], AbstractContextManager[Any]]) -> Callable[[], _RefCountedContext]:
    """Share a change to the process among threads: the first to enter makes it, and the last to leave undoes it."""
    context = _RefCountedContext(make_context)
    return wraps(make_context)(lambda: context)


@process_wide
def serial_blas() -> Any:
    """Hold BLAS to one thread."""
    return _blas().limit(limits=1)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
