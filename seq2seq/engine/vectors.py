"""Vectors of 16 floats for Numba, which LLVM maps to whatever the processor has.

Attention's loops are too short for the automatic vectoriser. Offsets count elements from an array's start and are not
checked. A uint16 array holds float16, which Numba has no type for.
"""

from typing import Any

from llvmlite import ir
from numba import float32, types, void
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
_FLOATS, _HALVES = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.HalfType(), WIDTH)
_INT = ir.IntType(32)


class _VectorType(types.Type):
    pass


_vector = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = signature.args[0]
    first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
    return builder.bitcast(first, (_FLOATS if array.dtype == float32 else _HALVES).as_pointer())


def _lanes(indices: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, WIDTH), list(indices))


@intrinsic
def load(_typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array.dtype == float32:
            return builder.load(_address(context, builder, signature, args), align=4, typ=_FLOATS)
        return builder.fpext(builder.load(_address(context, builder, signature, args), align=2, typ=_HALVES), _FLOATS)

    return _vector(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[2] if array.dtype == float32 else builder.fptrunc(args[2], _HALVES)
        builder.store(value, _address(context, builder, signature, args), align=2)

    return void(array, types.intp, _vector), emit


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])

    return void(array, types.intp), emit


@intrinsic
def repeat(_typing: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_FLOATS, None), args[0], _INT(0))
        return builder.shuffle_vector(first, first, _lanes([0] * WIDTH))

    return _vector(float32), emit


@intrinsic
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.fadd(builder.fmul(args[0], args[1], flags=["contract"]), args[2], flags=["contract"])

    return _vector(_vector, _vector, _vector), emit


@intrinsic
def add_neighbours(_typing: Any, a: Any, b: Any) -> Any:
    """The sums of a's neighbouring lanes, then of b's. Four rounds turn 16 vectors into one that holds their totals."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.fadd(*(builder.shuffle_vector(*args, _lanes(range(start, 2 * WIDTH, 2))) for start in (0, 1)))

    return _vector(_vector, _vector), emit
