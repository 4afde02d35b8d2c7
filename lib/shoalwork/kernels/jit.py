"""The Numba decorators that every kernel uses.

A *kernel* is called from Python, and its machine code is cached on disk. A *helper* is called only from compiled
code, and is inlined there. The *strict* variants round exactly as written, and may not allocate.
"""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numba
import numpy as np

from shoalwork.kernels.numba_internals import cache_on_disk, known_options

# Sums may be reordered, so that they vectorize. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_OPTIONS |= known_options(no_cfunc_wrapper=True)
_INLINED = known_options(no_cpython_wrapper=True, forceinline=True)
_NOT_COUNTING_REFERENCES = known_options(_nrt=False)
# Rounding exactly as written, so that a distance of exactly eps is judged as NumPy would. Such code may not
# allocate, which spares it counting references to the arrays in a tree.
_STRICT = _OPTIONS | _NOT_COUNTING_REFERENCES | {"fastmath": False}


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED)(function))


def bare_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that allocates nothing, and so need not count references to the arrays that it is given."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED, **_NOT_COUNTING_REFERENCES)(function))


def strict_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper without fast-math or reference counting. It may not allocate."""
    return cast(Function, numba.njit(**_STRICT, **_INLINED)(function))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the machine code on disk."""
    return cast(Function, _njit_with_disk_cache(function, _OPTIONS))


def strict_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel without fast-math or reference counting. It may not allocate, so callers pass in scratch."""
    return cast(Function, _njit_with_disk_cache(function, _STRICT))


def any_layout_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel once for all memory layouts, where Numba would compile it once for each.

    This holds for the first parameter, which is read-only, and for a parameter named `result`. The kernel must look
    at their strides itself. It takes only positional arguments.
    """
    names, compile_lock = list(inspect.signature(function).parameters), threading.Lock()
    by_signature: dict[tuple[Any, ...], Any] = {}
    by_traits: dict[tuple[Any, ...], Any] = {}

    def compiled_for(arguments: tuple[Any, ...]) -> Any:
        first, *rest = map(numba.typeof, arguments)
        rest = [
            numba_type.copy(layout="A") if name == "result" else numba_type
            for name, numba_type in zip(names[1:], rest, strict=True)
        ]
        signature = first.copy(layout="A", readonly=True), *rest
        with compile_lock:
            if signature not in by_signature:
                (dispatcher := _njit_with_disk_cache(function, _OPTIONS)).compile(signature)
                dispatcher.disable_compile()  # so that it converts each layout to the general one
                by_signature[signature] = dispatcher
        return by_signature[signature]

    @wraps(function)
    def call(*arguments: Any) -> Any:
        # These determine an argument's type, and are many times quicker to get than `numba.typeof`.
        traits = tuple(
            [
                (argument.dtype, argument.ndim, argument.flags.num)
                if isinstance(argument, np.ndarray)
                else type(argument)
                for argument in arguments
            ]
        )
        if (dispatcher := by_traits.get(traits)) is None:
            dispatcher = by_traits[traits] = compiled_for(arguments)
        return dispatcher(*arguments)

    return cast(Function, call)


def _njit_with_disk_cache[Function: Callable[..., Any]](function: Function, options: dict[str, Any]) -> Any:
    cache_on_disk(dispatcher := numba.njit(**options)(function))
    return dispatcher
