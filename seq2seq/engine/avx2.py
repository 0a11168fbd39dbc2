"""Int8 matrix products for x86 processors without VNNI.

There, oneDNN widens every pair of products to 32 bits, which takes as long as the products themselves. This kernel
sums 32 products in each 16-bit lane before it widens them. A sum may wrap around on the way, but it ends in range: it
is at most the product of the lengths of its inputs and its weights, and quantising keeps those within the limits below.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 64  # inputs between two widenings
# The largest code, and the greatest length of a lane. Rounding adds under 3 to a length, and 256 * 127 < 2**15.
INPUT_LIMITS, WEIGHT_LIMITS = (127, 253), (63, 124)

_ROWS, _VECTORS = 2, 4  # a tile's sums, with its operands, fill the 16 registers
_OUTPUTS, _STEPS = 8 * _VECTORS, BLOCK // 4
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_BYTES, _SHORTS, _INTS = ir.VectorType(_I8, 32), ir.VectorType(_I16, 16), ir.VectorType(_I32, 8)
_FLOATS = ir.VectorType(ir.FloatType(), 8)


def fits(outputs: int, inputs: int) -> bool:
    return outputs % _OUTPUTS == 0 and inputs % BLOCK == 0


def pack(weights: np.ndarray) -> np.ndarray:
    """Panels x blocks x steps x bytes. A block's step 0 holds its sums' first values, which undo the inputs' +128."""
    panels, blocks = len(weights) // _OUTPUTS, weights.shape[1] // BLOCK
    steps = weights.reshape(panels, _OUTPUTS, blocks, _STEPS, 4).transpose(0, 2, 3, 1, 4)
    size = panels * blocks * (1 + _STEPS) * 4 * _OUTPUTS
    memory = np.empty(size + 64, np.int8)
    packed = memory[-memory.ctypes.data % 64 :][:size].reshape(panels, blocks, 1 + _STEPS, -1)  # on cache lines
    packed[:, :, 1:] = steps.reshape(panels, blocks, _STEPS, -1)
    columns = packed[:, :, 1:].sum(2, dtype=np.int16)
    packed[:, :, 0] = ((columns[..., ::2] + columns[..., 1::2]) * np.int16(-128)).view(np.int8)
    return packed


@intrinsic
def _tile(_typing: Any, codes: Any, panels: Any, scales: Any, out: Any, _row: Any, _panel: Any) -> Any:
    """Write _ROWS x _OUTPUTS results. Past the last row, that row is computed again."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        x, w, s, y = (
            context.make_array(kind)(context, builder, arg) for kind, arg in zip(signature.args[:4], args, strict=False)
        )
        first_row, panel = args[4:]
        rows, width = cgutils.unpack_tuple(builder, x.shape)
        blocks, outputs = builder.extract_value(w.shape, 1), builder.extract_value(y.shape, 1)

        def offset(a: Any, b: Any, c: Any) -> Any:
            a, b, c = (_I64(n) if isinstance(n, int) else n for n in (a, b, c))
            return builder.add(builder.mul(a, b), c)

        def at(base: Any, index: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(base, [index]), kind.as_pointer())

        def load(base: Any, index: Any, kind: Any) -> Any:
            return builder.load(at(base, index, kind), align=1, typ=kind)

        def call(name: str, result: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(result, [operand.type for operand in operands])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

        last_row = builder.sub(rows, _I64(1))
        row_numbers = [call("llvm.smin.i64", _I64, offset(1, row, first_row), last_row) for row in range(_ROWS)]
        inputs = [builder.gep(x.data, [builder.mul(row, width)]) for row in row_numbers]
        cells = [(row, vector) for row in range(_ROWS) for vector in range(_VECTORS)]
        sums = {cell: cgutils.alloca_once(builder, _SHORTS) for cell in cells}
        totals = {cell: cgutils.alloca_once_value(builder, ir.Constant(_INTS, None)) for cell in cells}

        with cgutils.for_range(builder, blocks) as block:
            start = builder.gep(w.data, [offset(offset(panel, blocks, block.index), (1 + _STEPS) * 4 * _OUTPUTS, 0)])
            for row, vector in cells:
                builder.store(load(start, _I64(32 * vector), _SHORTS), sums[row, vector])
            with cgutils.for_range(builder, _I64(_STEPS)) as step:
                weights = [
                    load(start, offset(step.index, 4 * _OUTPUTS, 32 * (_VECTORS + v)), _BYTES) for v in range(_VECTORS)
                ]
                for row, values in enumerate(inputs):
                    four = load(values, offset(block.index, BLOCK, offset(step.index, 4, 0)), _I32)
                    one = builder.insert_element(ir.Constant(_INTS, None), four, _I32(0))
                    spread = builder.bitcast(builder.shuffle_vector(one, one, ir.Constant(_INTS, None)), _BYTES)
                    for vector, weight in enumerate(weights):
                        pairs = call("llvm.x86.avx2.pmadd.ub.sw", _SHORTS, spread, weight)
                        builder.store(builder.add(builder.load(sums[row, vector]), pairs), sums[row, vector])
            for cell in cells:
                wide = call("llvm.x86.avx2.pmadd.wd", _INTS, builder.load(sums[cell]), ir.Constant(_SHORTS, [1] * 16))
                builder.store(builder.add(builder.load(totals[cell]), wide), totals[cell])

        for row, vector in cells:
            column = offset(panel, _OUTPUTS, 8 * vector)
            result = builder.fmul(
                builder.sitofp(builder.load(totals[row, vector]), _FLOATS), load(s.data, column, _FLOATS)
            )
            builder.store(result, at(y.data, offset(row_numbers[row], outputs, column), _FLOATS), align=4)

    return types.void(codes, panels, scales, out, types.intp, types.intp), emit


@njit(parallel=True, cache=True)
def multiply(codes: Any, panels: Any, scales: Any) -> np.ndarray:
    """(codes - 128) times the packed weights, with each output scaled."""
    out = np.empty((len(codes), len(scales)), np.float32)
    for panel in prange(len(panels)):
        for row in range(0, len(codes), _ROWS):
            _tile(codes, panels, scales, out, row, panel)
    return out
