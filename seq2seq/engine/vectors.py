"""Vectors of 16 floats for Numba, which LLVM maps to whatever the processor has, and a float's bits.

Attention's loops are too short for the automatic vectoriser. Offsets count elements from an array's start and are not
checked. A uint16 array holds float16, which Numba has no type for.

Each function here is an intrinsic: Numba calls it with its arguments' types, and it returns its signature and a
function that emits its instructions. Kernels call it with values, and without the first argument.
"""

from collections.abc import Callable, Iterable, Sequence

from llvmlite import ir
from numba import float32, int32, types, void
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, register_model

WIDTH = 16
QUARTER = 4  # lanes; shuffling within these is cheaper than across them
CACHE_LINE = 64  # bytes

Values = Sequence[ir.Value]
Intrinsic = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value | None]]

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_HALVES = ir.VectorType(ir.HalfType(), WIDTH)
_INT = ir.IntType(32)


class _VectorType(types.Type):
    pass


_vector = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
    """A pointer to the vector that a call's first two arguments name: an array and an offset."""
    array = signature.args[0]
    first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
    return builder.bitcast(first, (_FLOATS if array.dtype == float32 else _HALVES).as_pointer())


def _lanes(indices: Iterable[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(_INT, WIDTH), list(indices))


def emit_prefetch(builder: ir.IRBuilder, address: ir.Value, level: int = 2) -> None:
    """Emit a hint to fetch `address` into this level of the cache. An address outside any array does no harm."""
    for_reading = _INT(0)
    locality = _INT(4 - level)
    as_data = _INT(1)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, locality, as_data])


@intrinsic
def load(_typing: Context, array: types.Array, offset: types.Integer) -> Intrinsic:
    """Read the vector at `offset`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        address = _address(context, builder, signature, args)
        if array.dtype == float32:
            return builder.load(address, align=4, typ=_FLOATS)
        return builder.fpext(builder.load(address, align=2, typ=_HALVES), _FLOATS)

    return _vector(array, types.intp), emit


@intrinsic
def store(_typing: Context, array: types.Array, offset: types.Integer, vector: types.Type) -> Intrinsic:
    """Write a vector at `offset`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        value = args[2] if array.dtype == float32 else builder.fptrunc(args[2], _HALVES)
        builder.store(value, _address(context, builder, signature, args), align=2)

    return void(array, types.intp, _vector), emit


@intrinsic
def prefetch(_typing: Context, array: types.Array, offset: types.Integer) -> Intrinsic:
    """Start fetching the cache line at `offset`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values) -> None:
        emit_prefetch(builder, _address(context, builder, signature, args))

    return void(array, types.intp), emit


@intrinsic
def repeat(_typing: Context, value: types.Float) -> Intrinsic:
    """Return a vector with `value` in every lane."""

    def emit(_context: BaseContext, builder: ir.IRBuilder, _signature: Signature, args: Values) -> ir.Value:
        first = builder.insert_element(ir.Constant(_FLOATS, None), args[0], _INT(0))
        return builder.shuffle_vector(first, first, _lanes([0] * WIDTH))

    return _vector(float32), emit


@intrinsic
def multiply_add(_typing: Context, a: types.Type, b: types.Type, c: types.Type) -> Intrinsic:
    """Return a * b + c, lane by lane."""

    def emit(_context: BaseContext, builder: ir.IRBuilder, _signature: Signature, args: Values) -> ir.Value:
        product = builder.fmul(args[0], args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return _vector(_vector, _vector, _vector), emit


@intrinsic
def add_pairs(_typing: Context, a: types.Type, b: types.Type) -> Intrinsic:
    """Return a vector whose quarters each hold the sums of that quarter's two pairs in a, and then in b."""
    starts = [vector + quarter for quarter in range(0, WIDTH, QUARTER) for vector in (0, WIDTH)]
    return _add_lanes([start + pair for start in starts for pair in (0, 2)], distance=1)


@intrinsic
def add_quarters(_typing: Context, a: types.Type, b: types.Type) -> Intrinsic:
    """Return the sums of a's neighbouring quarters, and then of b's."""
    starts = range(0, 2 * WIDTH, 2 * QUARTER)
    return _add_lanes([start + lane for start in starts for lane in range(QUARTER)], distance=QUARTER)


def _add_lanes(lanes: Sequence[int], distance: int) -> Intrinsic:
    """Add to each of these lanes of two joined vectors the one that lies `distance` further on."""

    def emit(_context: BaseContext, builder: ir.IRBuilder, _signature: Signature, args: Values) -> ir.Value:
        first = builder.shuffle_vector(*args, _lanes(lanes))
        second = builder.shuffle_vector(*args, _lanes(lane + distance for lane in lanes))
        return builder.fadd(first, second)

    return _vector(_vector, _vector), emit


@intrinsic
def fused(_typing: Context, _a: types.Float, _b: types.Float, _c: types.Float) -> Intrinsic:
    """Return a * b + c for single floats, rounded once.

    In a sum of two products LLVM may fuse either, and its choice differs between new code and that in Numba's cache.
    """

    def emit(_context: BaseContext, builder: ir.IRBuilder, _signature: Signature, args: Values) -> ir.Value:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fma.f32"), args)

    return float32(float32, float32, float32), emit


@intrinsic
def as_float(_typing: Context, _bits: types.Integer) -> Intrinsic:
    """Return the float32 that has these bits."""
    return float32(int32), lambda _context, builder, _signature, args: builder.bitcast(args[0], ir.FloatType())


@intrinsic
def as_bits(_typing: Context, _value: types.Float) -> Intrinsic:
    """Return a float32's bits as an int32."""
    return int32(float32), lambda _context, builder, _signature, args: builder.bitcast(args[0], _INT)
