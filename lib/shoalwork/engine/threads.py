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
    """Return the number of cores that this process may use, within its affinity and cgroup quota."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def thread_count() -> int:
    """Return the number of threads that the current job or task may keep busy."""
    return min(_thread_limit.get() or core_count(), core_count())


@contextmanager
def limited_threads(limit: int | None) -> Iterator[None]:
    """Set the limit on `thread_count` inside the body. None keeps the current limit."""
    token = _thread_limit.set(limit or _thread_limit.get())
    try:
        yield
    finally:
        _thread_limit.reset(token)


class _RefCountedContext(ContextDecorator):
    """A context that is entered by its first holder and exited by its last, on whichever threads they run."""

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
    """Decorate a context manager that changes process-wide state, so that threads can use it at the same time.

    The first to enter makes the change, and the last to leave undoes it.
    """
    context = _RefCountedContext(make_context)
    return wraps(make_context)(lambda: context)


@process_wide
def serial_blas() -> Any:
    """Limit BLAS to one thread inside the body."""
    return _blas().limit(limits=1)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
