"""All our uses of Numba's private API. If a name moves, kernels start more slowly but give the same results."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import cgutils as cgutils  # the helpers with which Numba's manual writes intrinsics

from shoalwork.kernels import disk_cache


def known_options(**options: bool) -> dict[str, bool]:
    """Return those of the given undocumented `njit` options that the installed Numba supports."""
    with suppress(ImportError):
        from numba.core.options import DefaultOptions

        return {name: value for name, value in options.items() if hasattr(DefaultOptions, name)}
    return {}


def cache_on_disk(dispatcher: Any) -> None:
    """Have `dispatcher` keep its machine code in `disk_cache`.

    Numba's own cache misses edits to a callee's file, fails on a damaged file or a full disk, and lets two processes
    file different code under one name.
    """
    function = dispatcher.py_func
    name = f"{function.__module__}.{function.__qualname__}"

    def path_for(signature: Any) -> Path:
        return disk_cache.entry_path(name, signature, dispatcher.targetctx.codegen().magic_tuple())

    def load(signature: Any, *_rest: Any) -> Any:
        with suppress(Exception):  # whatever went wrong, compiling afresh fixes it
            from numba.core.compiler import CompileResult
            from numba.core.runtime import rtsys

            parts = disk_cache.read(path_for(signature))
            # Cached code needs only the runtime. Numba would import its whole compiler, which takes 0.1 s.
            rtsys.initialize(dispatcher.targetctx)
            return CompileResult._rebuild(dispatcher.targetctx, *parts)

    def save(signature: Any, compiled: Any, *_rest: Any) -> None:
        with suppress(Exception):
            if not compiled.library.has_dynamic_globals:  # addresses, which hold only in this process
                disk_cache.write(path_for(signature), compiled._reduce())

    with suppress(AttributeError):
        dispatcher._cache.load_overload, dispatcher._cache.save_overload = load, save
        # Loading other packages' Numba extensions can wait until something has to be compiled, which does it too.
        dispatcher._compilation_chain_init_hook = lambda: None
