"""SIMD vectors that Numba keeps in registers, and arithmetic on them.

LLVM vectorizes simple loops by itself, but will not hold several running sums in registers across a
loop. A vector spans a few of this CPU's registers, so one kernel serves AVX-512, AVX2 and NEON.

The functions marked `@typed` are Numba intrinsics, which only compiled code can call. Callers leave out the first
parameter, Numba's typing context. Each body runs at compile time: it receives the arguments' types, and returns a
signature and a function that emits LLVM IR.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, models, register_model

from shoalwork.kernels.jit import helper
from shoalwork.kernels.numba_internals import cgutils


def target_features() -> str:
    """Return the CPU features that Numba compiles for, as in "+avx2,-avx512f"."""
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES)
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on every system
        return ""


# Six accumulators and one vector of inputs must fit in the register file.
VECTOR_BYTES = 256 if "+avx512f" in target_features() else 64

MASK_LANES = 64
"""The lanes of a *mask vector*: a float32 vector whose comparison fills the bits of one int64, whatever the CPU."""
PACKET_LANES = 32
"""The lanes of a float64 vector of the same size."""


class Vector(types.Type):
    """The Numba type of `lanes` floats of the type `number`. By default it has as many as fill VECTOR_BYTES."""

    def __init__(self, number: Any, lanes: int = 0) -> None:
        self.number, self.lanes = number, lanes or VECTOR_BYTES * 8 // number.bitwidth
        super().__init__(name=f"{number}x{self.lanes}")

    @property
    def vector(self) -> Any:
        """The LLVM type."""
        return ir.VectorType(ir.FloatType() if self.number == types.float32 else ir.DoubleType(), self.lanes)


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        super().__init__(manager, vector_type, vector_type.vector)


register_model(Vector)(_VectorModel)
_MASK_VECTOR = Vector(types.float32, MASK_LANES)
typed: Callable[[Callable[..., Any]], Any] = intrinsic
"""Numba's `intrinsic` decorator, with an annotation for mypy."""


def _row_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    tile = signature.args[0]
    data = context.make_array(tile)(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, Vector(tile.dtype).vector.as_pointer()), [arguments[1]])


@typed
def load(_typing: Any, tile: Any, row: Any) -> Any:
    """Read `tile[row]` as a vector. `tile` is a C-contiguous float array whose rows are VECTOR_BYTES long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_address(context, builder, signature, arguments), align=4)

    return Vector(tile.dtype)(tile, types.intp), generate


@typed
def store(_typing: Any, tile: Any, row: Any, vector: Any) -> Any:
    """Write `vector` to `tile[row]`. `tile` is as for `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_address(context, builder, signature, arguments), align=4)

    return types.void(tile, types.intp, Vector(tile.dtype)), generate


def _flat_vector(values: Any) -> Vector:
    return _MASK_VECTOR if values.dtype == types.float32 else Vector(types.float64, PACKET_LANES)


def _flat_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values = signature.args[0]
    address = builder.gep(context.make_array(values)(context, builder, arguments[0]).data, [arguments[1]])
    return builder.bitcast(address, _flat_vector(values).vector.as_pointer())


@typed
def load_from(_typing: Any, values: Any, start: Any) -> Any:
    """Read MASK_LANES float32 values, or PACKET_LANES float64 ones, from a contiguous array's flat index `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_flat_address(context, builder, signature, arguments), align=4)

    return _flat_vector(values)(values, types.intp), generate


@typed
def store_to(_typing: Any, values: Any, start: Any, vector: Any) -> Any:
    """Write a vector where `load_from` would read it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _flat_address(context, builder, signature, arguments), align=4)

    return types.void(values, types.intp, _flat_vector(values)), generate


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    """Emit the IR for a vector with the scalar `value` in each of its lanes."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


def _generate_splat(_context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return repeated(builder, arguments[0], signature.return_type.lanes)


@typed
def splat(_typing: Any, value: Any, like: Any) -> Any:
    """Return a vector of the same type as `like`, with `value` in every lane."""
    return like(like.number, like), _generate_splat


@typed
def mask_splat(_typing: Any, value: Any) -> Any:
    """Return a mask vector with `value` in every lane."""
    return _MASK_VECTOR(types.float32), _generate_splat


def call_llvm(name: str, builder: Any, return_type: Any, arguments: Any) -> Any:
    """Emit a call to the intrinsic `llvm.<name>`, and declare it if the module has not yet."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}"), arguments)


def _elementwise_intrinsic(name: str) -> Any:
    def generate(_context: Any, builder: Any, signature: Any, vectors: Any) -> Any:
        vector_type = signature.return_type
        return call_llvm(
            f"{name}.v{vector_type.lanes}f{vector_type.number.bitwidth}", builder, vector_type.vector, vectors
        )

    return generate


@typed
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c`, fused where the CPU can."""
    return a(a, a, a), _elementwise_intrinsic("fmuladd")


@typed
def add(_typing: Any, a: Any, b: Any) -> Any:
    """Return `a + b`, lane by lane."""
    return a(a, a), lambda _context, builder, _signature, vectors: builder.fadd(*vectors)


@typed
def subtract(_typing: Any, a: Any, b: Any) -> Any:
    """Return `a - b`, lane by lane."""
    return a(a, a), lambda _context, builder, _signature, vectors: builder.fsub(*vectors)


@typed
def multiply(_typing: Any, a: Any, b: Any) -> Any:
    """Return `a * b`, lane by lane."""
    return a(a, a), lambda _context, builder, _signature, vectors: builder.fmul(*vectors)


@typed
def absolute(_typing: Any, a: Any) -> Any:
    """Return `abs(a)`, lane by lane."""
    return a(a), _elementwise_intrinsic("fabs")


@typed
def square_root(_typing: Any, a: Any) -> Any:
    """Return `sqrt(a)`, lane by lane."""
    return a(a), _elementwise_intrinsic("sqrt")


@typed
def sum_lanes(_typing: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes, added in any order."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name, number = f"vector.reduce.fadd.v{vector.lanes}f{vector.number.bitwidth}", vector.vector.element
        call = call_llvm(name, builder, number, [number(-0.0), arguments[0]])
        call.fastmath.add("reassoc")
        return call

    return vector.number(vector), generate


@typed
def where_nan(_typing: Any, a: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if isnan(a) else otherwise`, lane by lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_unordered("uno", arguments[0], arguments[0]), *arguments[1:])

    return a(a, a, a), generate


@typed
def where_less(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if a < b else otherwise`, lane by lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@typed
def lanes_less(_typing: Any, a: Any, b: Any) -> Any:
    """Compare two vectors of up to 64 lanes, and return an int64 with bit `i` set where `a[i] < b[i]`."""

    def generate(_context: Any, builder: Any, _signature: Any, vectors: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<", *vectors), ir.IntType(a.lanes)), ir.IntType(64))

    return types.int64(a, a), generate


@helper
def maximum(a: Any, b: Any) -> Any:
    """Return the larger of `a` and `b`, lane by lane."""
    return where_less(b, a, a, b)


@typed
def lane_of(_typing: Any, vector: Any, lane: Any) -> Any:
    """Return `vector[lane]` of a float32 vector."""
    return types.float32(vector, types.intp), lambda _context, builder, _signature, arguments: builder.extract_element(
        *arguments
    )


@typed
def bit_count(_typing: Any, bits: Any) -> Any:
    """Return the number of set bits in an int64."""
    return types.int64(types.int64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@typed
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit in an int64, or 64 if there is none."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate
