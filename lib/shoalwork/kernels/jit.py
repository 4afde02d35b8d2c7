"""The Numba decorators that every kernel uses, and their on-disk cache."""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorize. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}
# Rounding exactly as written, so that a distance of exactly eps is judged as NumPy would. Such code may not
# allocate, which spares it counting references to the arrays in a tree.
_STRICT = _OPTIONS | {"fastmath": False, "_nrt": False}


def helper(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


def bare_helper(function: Function) -> Function:
    """A helper that allocates nothing, and so need not count references to the arrays that it is given."""
    return cast(Function, numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, forceinline=True)(function))


def strict_helper(function: Function) -> Function:
    return cast(Function, numba.njit(**_STRICT, no_cpython_wrapper=True, forceinline=True)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the machine code on disk."""
    return _cached(function, _OPTIONS)


def any_layout_kernel(function: Function) -> Function:
    """A kernel that goes by the strides of its first array, and of any `result`, so that it is compiled just once."""
    dispatcher: Any = _cached(function, _OPTIONS)
    compile_, names = dispatcher.compile, list(inspect.signature(function).parameters)
    filed: set[tuple[Any, ...]] = set()

    def compile_for_all(given: tuple[Any, ...]) -> Any:
        rest = (
            kind.copy(layout="A") if name == "result" else kind for name, kind in zip(names[1:], given[1:], strict=True)
        )
        entry = compile_(general := (given[0].copy(layout="A", readonly=True), *rest))
        with global_compiler_lock:  # filed twice, by two threads, it would match no call
            if given != general and given not in filed:
                filed.add(given)
                dispatcher._insert([kind._code for kind in given], entry, False)
        return entry

    dispatcher.compile = compile_for_all
    return cast(Function, dispatcher)


def strict_kernel(function: Function) -> Function:
    return _cached(function, _STRICT)


def _cached(function: Function, options: dict[str, Any]) -> Function:
    dispatcher = numba.njit(**options)(function)
    # Loading other packages' Numba extensions can wait until something has to be compiled, which does it too.
    dispatcher._compilation_chain_init_hook = lambda: None
    if folder := _cache_folder():
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher._cache = _QuickCache(function)
        finally:
            numba.config.CACHE_DIR = usual
        dispatcher.compile = _one_process_at_a_time(dispatcher.compile, folder)
    return cast(Function, dispatcher)


class _QuickCache(FunctionCache):
    """Loads machine code without first importing Numba's whole compiler, which takes a third of a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def _one_process_at_a_time(compile_: Callable[[Any], Any], folder: Path) -> Callable[[Any], Any]:
    # Numba does not lock its index: two cold workers could file different code under one name.
    def locked(signature: Any) -> Any:
        with FileLock(folder / "lock", is_singleton=True):
            return compile_(signature)

    return locked


@cache
def _cache_folder() -> Path | None:
    """A writable folder named after all the kernels' source, as Numba misses edits to a callee's file."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    try:
        root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root, "shoalwork", hashlib.sha256(source).hexdigest()[:16])
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
