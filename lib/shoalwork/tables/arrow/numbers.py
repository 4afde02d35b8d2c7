"""Arrow arrays as NumPy numbers. Arrow's own conversions import pandas, which takes a third of a second."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.kernels.arrays import Array

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def fits_float32(type_: Any) -> bool:
    """Whether float32 holds every value of this Arrow type exactly."""
    if pa.types.is_floating(type_):
        return bool(type_.bit_width <= 32)
    return bool(pa.types.is_boolean(type_) or (pa.types.is_integer(type_) and type_.bit_width <= 16))


def write_numbers(array: Any, target: Array) -> bool:
    """Copy an Arrow array of numbers, or of times as seconds, into the float array `target`.

    `target` has shape `(len(array),)`, or any other of that size, which is filled row by row. Nulls and infinities
    become NaN. Return whether `target` then holds any NaN.
    """
    if pa.types.is_null(array.type):
        target[...] = np.nan
        return True
    if pa.types.is_decimal(array.type):
        # Arrow's direct cast can be an ulp off, and would then differ from the same number stored as a double.
        array = array.cast(pa.string()).cast(pa.float64())
    target[...] = stored_values(array).reshape(target.shape)
    if pa.types.is_date(array.type):
        target *= 86400.0 if array.type.bit_width == 32 else 1e-3
    elif pa.types.is_temporal(array.type):
        target /= _PER_SECOND[array.type.unit]
    if array.null_count:
        np.copyto(target, np.nan, where=null_mask(array).reshape(target.shape))
    if pa.types.is_floating(array.type) and not (finite := np.isfinite(target)).all():
        np.copyto(target, np.nan, where=~finite)
        return True
    return bool(array.null_count)


def as_floats(array: Any) -> Array:
    """Convert an Arrow array to float64 of shape `(len(array),)`, as `write_numbers` does."""
    values = np.empty(len(array))
    write_numbers(array, values)
    return values


def code_mask(values: Array, codes: Iterable[float | str]) -> Array:
    """Return a mask, shaped like `values`, of where they equal one of the numeric missing-value `codes`."""
    mask = np.zeros(values.shape, bool)
    for code in codes:
        for variant in () if isinstance(code, str) else code_variants(code, values.dtype == np.float32):
            mask |= values == np.float64(variant)
    return mask


def code_variants(code: float, in_float32: bool = False) -> set[float]:
    """Return the values that a missing-value code may have in the data: itself, and perhaps its float32 rounding.

    A code such as -99.9 is another number once it has been stored as float32.
    """
    may_round = (in_float32 or code % 1 or abs(code) > 2**63) and abs(code) < 3.41e38
    return {code, float(np.float32(code))} if may_round else {code}


def stored_values(array: Any) -> Array:
    """Return a NumPy view of a fixed-width array's values (a copy for booleans). Under a null there may be anything."""
    type_ = array.type
    if not len(array):
        return np.empty(0, np.int8)
    if pa.types.is_boolean(type_):
        return _unpack_bits(array.buffers()[1], array)
    code = "f" if pa.types.is_floating(type_) else "u" if pa.types.is_unsigned_integer(type_) else "i"
    return np.frombuffer(array.buffers()[1], f"{code}{type_.byte_width}", len(array), array.offset * type_.byte_width)


def null_mask(array: Any) -> Array:
    """Return a boolean mask of the array's nulls, shape `(len(array),)`."""
    return ~_unpack_bits(array.buffers()[0], array) if array.null_count else np.zeros(len(array), bool)


def list_lengths(array: Any) -> Array:
    """Return the length of each list, or -1 for a null, shape `(len(array),)`."""
    fixed = pa.types.is_fixed_size_list(array.type)
    lengths = np.full(len(array), array.type.list_size) if fixed else np.diff(stored_values(array.offsets))
    return np.where(null_mask(array), -1, lengths)


def list_values(array: Any) -> Any:
    """Return the values behind an array of lists, with any that lie under a null. `flatten` takes 0.1 s to import."""
    if pa.types.is_fixed_size_list(array.type):
        return array.values.slice(array.offset * array.type.list_size, len(array) * array.type.list_size)
    first, last = array.offsets[0].as_py(), array.offsets[-1].as_py()
    return array.values.slice(first, last - first)


def arrow_array(values: Array, valid: Array | None = None) -> Any:
    """Wrap contiguous numbers of shape `(n,)` as an Arrow array without copying, with nulls where `valid` is false."""
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(values)])


def _unpack_bits(buffer: Any, array: Any) -> Array:
    """Unpack the part of an Arrow bitmap that belongs to `array` into booleans."""
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)
