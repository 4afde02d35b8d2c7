"""Loads and stores that move eight adjacent values between a 2-D float32 or float64 array and a float64 vector.

With a count under eight, a store leaves the rest of memory untouched, and a load sets the rest of the vector to zero.
These are Numba intrinsics, as described in `vectors`.
"""

from typing import Any

from llvmlite import ir
from numba import types

from shoalwork.kernels.numba_internals import cgutils
from shoalwork.kernels.simd.vectors import Vector, call_llvm, repeated, typed

_FLOAT64X8 = Vector(types.float64, 8)
_SQUARE = types.UniTuple(_FLOAT64X8, 8)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any) -> Any:
    fields = context.make_array(array_type)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, array_type, fields, [row, column], wraparound=False)
    return builder.bitcast(first, Vector(array_type.dtype, 8).vector.as_pointer())


def _lane_mask(builder: Any, count: Any) -> Any:
    lanes = ir.VectorType(_INT32, 8)(list(range(8)))
    return builder.icmp_signed("<", lanes, repeated(builder, builder.trunc(count, _INT32), 8))


def _load_vectors(builder: Any, array_type: Any, addresses: list[Any], count: Any) -> list[Any]:
    """Emit a load of up to `count` values from each address, widened to float64."""
    stored_type = Vector(array_type.dtype, 8).vector
    slots = [cgutils.alloca_once(builder, stored_type) for _ in addresses]
    with builder.if_else(builder.icmp_signed(">=", count, _INT64(8)), likely=True) as (full, partial):
        with full:
            for address, slot in zip(addresses, slots, strict=True):
                builder.store(builder.load(address, align=1), slot)
        with partial:
            name, rest = (f"masked.load.v8f{array_type.dtype.bitwidth}.p0", [_INT32(1), _lane_mask(builder, count)])
            for address, slot in zip(addresses, slots, strict=True):
                builder.store(call_llvm(name, builder, stored_type, [address, *rest, stored_type(None)]), slot)
    return [builder.fpext(builder.load(slot), _FLOAT64X8.vector) for slot in slots]


@typed
def load8(_typing: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
    """Load up to eight of the `count` values that start at `array[row, column]` and follow it in memory."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _load_vectors(builder, array, [_address(context, builder, array, *arguments[:3])], arguments[3])[0]

    return _FLOAT64X8(array, types.intp, types.intp, types.intp), generate


@typed
def store8(_typing: Any, array: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """Store the first `count` lanes of `vector`, at most eight, at `array[row, column]` and after it in memory."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address, count = _address(context, builder, array, *arguments[:3]), arguments[3]
        values = builder.fptrunc(arguments[4], Vector(array.dtype, 8).vector)
        with builder.if_else(builder.icmp_signed(">=", count, _INT64(8)), likely=True) as (full, partial):
            with full:
                builder.store(values, address, align=1)
            with partial:
                name = f"masked.store.v8f{array.dtype.bitwidth}.p0"
                call_llvm(name, builder, ir.VoidType(), [values, address, _INT32(1), _lane_mask(builder, count)])

    return types.void(array, types.intp, types.intp, types.intp, _FLOAT64X8), generate


def _make_transposing_load(axis: int) -> Any:
    """Build an intrinsic that loads eight contiguous runs, at successive indices of `axis`, and transposes them."""

    def load_transposed(_typing: Any, array: Any, row: Any, column: Any, n_rows: Any, n_columns: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            last, addresses = builder.sub(arguments[3 + axis], _INT64(1)), []
            for run in map(_INT64, range(8)):
                position = list(arguments[1:3])
                position[axis] = builder.add(
                    position[axis], builder.select(builder.icmp_signed("<", run, last), run, last)
                )
                addresses.append(_address(context, builder, array, arguments[0], *position))
            vectors = _load_vectors(builder, array, addresses, arguments[4 - axis])
            for run in range(1, 8) if axis else ():
                is_past_end = builder.icmp_signed(">", _INT64(run), last)
                vectors[run] = builder.select(is_past_end, _FLOAT64X8.vector(None), vectors[run])
            return context.make_tuple(builder, _SQUARE, _transpose(builder, vectors))

        return _SQUARE(array, *[types.intp] * 4), generate

    return typed(load_transposed)


load8x8_columns = _make_transposing_load(0)
"""`(array, row, column, n_rows, n_columns)`: load an 8 x 8 square of a row-major array, as one vector per column.

The square starts at `array[row, column]`, from where `n_rows` rows and `n_columns` columns remain. Past the last row,
that row repeats. Past the last column, the vectors are zero.
"""

load8x8_rows = _make_transposing_load(1)
"""`(array, row, column, n_rows, n_columns)`: load an 8 x 8 square of a column-major array, as one vector per row.

Past the last row or column, the values are zero.
"""


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit the transpose of eight vectors of eight lanes, as three rounds of shuffles."""
    for bit in (1, 2, 4):
        low = [lane + 8 - bit if lane & bit else lane for lane in range(8)]
        shuffle_masks = [ir.VectorType(_INT32, 8)([lane + shift for lane in low]) for shift in (0, bit)]
        vectors = [
            builder.shuffle_vector(vectors[index & ~bit], vectors[index | bit], shuffle_masks[index & bit > 0])
            for index in range(8)
        ]
    return vectors


@typed
def prefetch(_typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Ask the CPU to start loading `array[row, column]` into cache. The position may lie outside the array."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        call_llvm("prefetch.p0", builder, ir.VoidType(), [address, _INT32(0), _INT32(2), _INT32(1)])

    return types.void(array, types.intp, types.intp), generate
