"""A vector of float32 values for numba, so that a kernel treats WIDTH sites at once and still reads as the equations.

numba's own vectoriser handles only innermost loops, which would put every per-site sum over classes through memory.
LLVM splits these vectors into whatever registers the processor has. The arithmetic operators work on them, and a
scalar stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# A vector fills two registers on x86. One would leave the processor waiting, and more would spill to memory.
WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
RUN = 512  # bytes that `choose_bytes` treats in one call
Lanes = Any  # exists only inside kernels

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_FAST = ("nnan", "ninf", "nsz", "contract")
_MANTISSA_BITS = 23
_ROOT_HALF_BITS = 0x3F3504F3


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _repeated(builder: Any, scalar: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(0))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments as vectors, with each scalar repeated in every lane."""
    spread = []
    for kind, value in zip(signature.args, values, strict=True):
        if kind != _LANES:
            value = _repeated(builder, context.cast(builder, value, kind, types.float32), _FLOATS)
        spread.append(value)
    return spread


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(builder, *_vectors(context, builder, signature, values))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), arguments, fastmath=("reassoc", "nnan")
    )


def _define_operator(functions: tuple[Callable[..., Any], ...], instruction: str) -> None:
    lowering = _lowering(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST))
    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
            lower_builtin(function, *pair)(lowering)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    return _LANES(scalar), _lowering(lambda builder, x: x)


@intrinsic
def if_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if a > b else otherwise` in each lane."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b, flags=_FAST), then, otherwise)

    return _LANES(a, b, then, otherwise), _lowering(emit)


@intrinsic
def any_above(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), _lowering(emit)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return _LANES(x), _lowering(lambda builder, x: _call(builder, f"llvm.sqrt.v{WIDTH}f32", _FLOATS, x))


@intrinsic
def total(_: Any, x: Any) -> Any:
    """Return the sum over the lanes as float64."""

    def emit(builder: Any, x: Any) -> Any:
        double = ir.DoubleType()
        wide = builder.fpext(x, ir.VectorType(double, WIDTH))
        return _call(builder, f"llvm.vector.reduce.fadd.v{WIDTH}f64", double, double(0), wide)

    return types.float64(x), _lowering(emit)


@intrinsic
def truncate(_: Any, x: Any) -> Any:
    return _LANES(x), _lowering(lambda builder, x: builder.sitofp(builder.fptosi(x, _INTS), _FLOATS))


@intrinsic
def times_power_of_two(_: Any, x: Any, whole: Any) -> Any:
    """Return x·2^whole. The result must be a normal floating-point number."""

    def emit(builder: Any, x: Any, whole: Any) -> Any:
        shift = builder.shl(builder.fptosi(whole, _INTS), _INTS(_MANTISSA_BITS))
        return builder.bitcast(builder.add(builder.bitcast(x, _INTS), shift), _FLOATS)

    return _LANES(x, whole), _lowering(emit)


@intrinsic
def binary_exponent(_: Any, x: Any) -> Any:
    """Return the whole number e for which x/2^e lies in [√½, √2)."""

    def emit(builder: Any, x: Any) -> Any:
        bits = builder.sub(builder.bitcast(x, _INTS), _INTS(_ROOT_HALF_BITS))
        return builder.sitofp(builder.ashr(bits, _INTS(_MANTISSA_BITS)), _FLOATS)

    return _LANES(x), _lowering(emit)


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a pointer to WIDTH values along the array's last axis. Indices that are left out are 0."""
    kind, index_kind = signature.args[:2]
    if isinstance(index_kind, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    else:
        given = [(values[1], index_kind)]
    indices = [context.cast(builder, index, its_kind, types.intp) for index, its_kind in given]
    indices += [context.get_constant(types.intp, 0)] * (kind.ndim - len(indices))
    item = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, values[0]), indices
    )
    return builder.bitcast(item, _stored(kind).as_pointer())


def _stored(kind: Any) -> Any:
    return {types.float32: _FLOATS, types.uint8: _BYTES}[kind.dtype]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load WIDTH values from a float32 or uint8 array, without a bounds check."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_pointer(context, builder, signature, values), align=1, typ=_stored(array))
        return loaded if array.dtype == types.float32 else builder.uitofp(loaded, _FLOATS)

    return _LANES(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[2] if array.dtype == types.float32 else builder.fptoui(values[2], _BYTES)
        builder.store(value, _pointer(context, builder, signature, values), align=1)

    return types.void(array, index, _LANES), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to read WIDTH float32 values. A sweep has more streams than the processor follows by itself."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        first = builder.bitcast(_pointer(context, builder, signature, values), byte)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 4 * WIDTH, 64):
            builder.call(function, [builder.gep(first, [word(line)]), word(0), word(3), word(1)])

    return types.void(array, index), emit


@intrinsic
def choose_bytes(_: Any, table: Any, out: Any, codes: Any, threshold: Any, above: Any, below: Any) -> Any:
    """`out[:] = where(codes > threshold, above, below)`, where all four name rows of a (rows, RUN) uint8 table."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, piece = ir.IntType(32), ir.VectorType(ir.IntType(8), 2 * WIDTH)
        data, count = context.make_array(table)(context, builder, values[0]).data, RUN // piece.count
        limit = _repeated(builder, values[3], piece)
        pieces = builder.bitcast(data, piece.as_pointer())
        rows = [builder.gep(pieces, [builder.mul(values[n], values[n].type(count))]) for n in (1, 2, 4, 5)]
        for n in range(count):
            target, *sources = (builder.gep(row, [word(n)]) for row in rows)
            code, high, low = (builder.load(source, align=1, typ=piece) for source in sources)
            builder.store(builder.select(builder.icmp_unsigned(">", code, limit), high, low), target, align=1)

    return types.void(table, types.intp, types.intp, types.uint8, types.intp, types.intp), emit
