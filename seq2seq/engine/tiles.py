"""The int8 matrix product for x86 processors, written as LLVM instructions.

The weights lie in panels of a few vectors' worth of outputs. A panel is a run of steps, and a step holds four
neighbouring weights for each of those outputs, so a panel is read once from its start to its end. A tile is up to six
rows of inputs times one panel; its sums stay in registers.

The instructions multiply unsigned bytes by signed ones. The weights are the unsigned ones, stored with an offset, and
each sum starts at the value that cancels that offset.

VNNI adds four products to a 32-bit sum in one instruction. Without it, widening every product would take as long as the
products themselves, so a block's products are summed in 16 bits first. Such a sum may wrap around on the way, but it
ends in range: it is at most the product of the lengths of its inputs and its weights, which quantising limits.

A tile of few rows waits for memory, and one of many for arithmetic, so the two fetch their weights in different ways.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from llvmlite import ir
from numba import int32, prange, types, uint64
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from seq2seq.engine.compiling import Compiled, inlined, kernel
from seq2seq.engine.quantising import BLOCK
from seq2seq.engine.vectors import CACHE_LINE, Intrinsic, Values, emit_prefetch

STEP = 4  # inputs
PANEL_VECTORS = {256: 2, 512: 4}  # by a vector's bits; a tile's sums and operands then fill the 16 or 32 registers
WEIGHT_OFFSETS = {True: 128, False: 64}  # by whether there is VNNI; without it, two products must fit in 16 bits

_TILE_ROWS = 6
_STREAMING_ROWS = 3  # a tile of up to this many waits for memory
_STREAMS = 4  # pages that such a tile fetches side by side; one core reads several faster than one after the other
_PAGE = 4096  # bytes
_FIRST_LEVEL_LEAD = 1024  # bytes that any other tile fetches ahead of itself
# Numba lets LLVM reorder any arithmetic that has no flags, and a row's result could then depend on its place in a tile.
_IN_ORDER = ("nnan",)
_I8 = ir.IntType(8)
_I16 = ir.IntType(16)
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_PAIR_PRODUCTS = {256: "llvm.x86.avx2.pmadd.ub.sw", 512: "llvm.x86.avx512.pmaddubs.w.512"}
_WIDENING = {256: "llvm.x86.avx2.pmadd.wd", 512: "llvm.x86.avx512.pmaddw.d.512"}

_Cell = tuple[int, int]  # a row of the tile, and a vector of the panel


@cache
def multiplier(bits: int, vnni: bool) -> Compiled:
    """Return the kernel for these instructions. It multiplies codes by panels, scales that, and adds the biases."""
    offset = WEIGHT_OFFSETS[vnni]
    step_bytes = PANEL_VECTORS[bits] * bits // 8

    @kernel
    def multiply(
        codes: np.ndarray, row_scales: np.ndarray, panels: np.ndarray, scales: np.ndarray, biases: np.ndarray
    ) -> np.ndarray:
        rows = len(codes)
        out = np.empty((rows, len(scales)), np.float32)
        starts = _wide_starts(codes, offset) if vnni else _narrow_starts(codes, offset)
        tiles = (rows + _TILE_ROWS - 1) // _TILE_ROWS
        for task in prange(len(panels) * tiles):
            panel, tile = divmod(np.intp(task), tiles)
            first_row = tile * rows // tiles
            row_count = (tile + 1) * rows // tiles - first_row
            # A panel's tiles share the fetching of the next one, so that memory is read while they compute.
            lead = panels.shape[1] + tile * panels.shape[1] // tiles
            pace = (step_bytes + tiles - 1) // tiles
            arrays = (codes, starts, row_scales, panels, scales, biases, out)
            _tile(bits, vnni, arrays, (first_row, row_count, panel, lead, pace))
        return out

    return multiply


@inlined
def _wide_starts(codes: np.ndarray, offset: int) -> np.ndarray:
    """The first value of each row's 32-bit sums."""
    starts = np.empty((len(codes), 1), np.int32)
    for row in range(len(codes)):
        total = int32(0)
        for i in range(codes.shape[1]):
            total = int32(total + codes[row, i])
        starts[row, 0] = -offset * total
    return starts


@inlined
def _narrow_starts(codes: np.ndarray, offset: int) -> np.ndarray:
    """For each row and block, the first values of its two 16-bit sums, as the halves of an int32."""
    starts = np.empty((len(codes), codes.shape[1] // BLOCK), np.int32)
    for row in range(len(codes)):
        for block in range(starts.shape[1]):
            both = second = int32(0)
            for i in range(BLOCK):
                code = codes[row, uint64(block * BLOCK + i)]
                both = int32(both + code)
                second = int32(second + code * (i >> 1 & 1))
            starts[row, block] = (-offset * second << 16) | (-offset * (both - second) & 0xFFFF)
    return starts


@intrinsic(prefer_literal=True)
def _tile(
    _typing: Context, bits: types.Literal, vnni: types.Literal, arrays: types.Tuple, _place: types.Tuple
) -> Intrinsic:
    """Write one tile's results. There is a copy of the instructions for each number of rows."""

    def emit(context: BaseContext, builder: ir.IRBuilder, _signature: Signature, args: Values) -> None:
        values = cgutils.unpack_tuple(builder, args[2])
        operands = [context.make_array(kind)(context, builder, v) for kind, v in zip(arrays, values, strict=True)]
        place = cgutils.unpack_tuple(builder, args[3])
        row_count = place[1]
        for rows in range(1, _TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", row_count, _I64(rows))):
                tile = _TileWriter(builder, bits.literal_value, rows, operands, place)
                tile.write(vnni.literal_value)

    return types.void(bits, vnni, arrays, types.UniTuple(types.intp, 5)), emit


class _TileWriter:
    """Emits the instructions for a tile of a fixed number of rows."""

    def __init__(
        self, builder: ir.IRBuilder, bits: int, rows: int, operands: list[cgutils.Structure], place: Values
    ) -> None:
        self._builder = builder
        self._bits = bits
        self._rows = rows
        self._vectors = PANEL_VECTORS[bits]
        self._cells = [(row, vector) for row in range(rows) for vector in range(self._vectors)]
        self._bytes = ir.VectorType(_I8, bits // 8)
        self._shorts = ir.VectorType(_I16, bits // 16)
        self._ints = ir.VectorType(_I32, bits // 32)
        self._floats = ir.VectorType(ir.FloatType(), bits // 32)
        self._step_bytes = self._vectors * self._bytes.count

        codes, starts, row_scales, panels, self._scales, self._biases, out = operands
        first_row, _, self._panel_number, lead, self._pace = place
        row_numbers = [builder.add(first_row, _I64(row)) for row in range(rows)]
        self._inputs = [self._row(codes, number) for number in row_numbers]
        self._starts = [self._row(starts, number) for number in row_numbers]
        self._row_scales = [builder.gep(row_scales.data, [number]) for number in row_numbers]
        self._results = [self._row(out, number) for number in row_numbers]
        self._panels = panels.data
        self._panel = self._row(panels, self._panel_number)
        self._ahead = builder.gep(self._panel, [lead])
        self._steps = builder.udiv(builder.extract_value(codes.shape, 1), _I64(STEP))

    def write(self, vnni: bool) -> None:
        """Emit the sums, and then their scaling and storing."""
        builder = self._builder
        totals = self._sum_in_32_bits() if vnni else self._sum_in_16_bits()
        row_scales = [self._spread(address, _I64(0), self._floats) for address in self._row_scales]
        for row, vector in self._cells:
            column = self._index(self._panel_number, self._vectors * self._ints.count, vector * self._ints.count)
            total = builder.sitofp(builder.load(totals[row, vector]), self._floats)
            scale = builder.fmul(row_scales[row], self._load(self._scales.data, column, self._floats), flags=_IN_ORDER)
            scaled = builder.fmul(total, scale, flags=_IN_ORDER)
            result = builder.fadd(scaled, self._load(self._biases.data, column, self._floats), flags=_IN_ORDER)
            builder.store(result, self._pointer(self._results[row], column, self._floats), align=4)

    def _sum_in_32_bits(self) -> dict[_Cell, ir.Value]:
        def add_products(total: ir.Value, weights: ir.Value, inputs: ir.Value) -> ir.Value:
            operands = [self._builder.bitcast(vector, self._ints) for vector in (weights, inputs)]
            return self._call(f"llvm.x86.avx512.vpdpbusd.{self._bits}", self._ints, total, *operands)

        totals = self._variables(self._ints, lambda row: self._spread(self._starts[row], _I64(0), self._ints))
        with cgutils.for_range(self._builder, self._steps) as step:
            self._step(step.index, totals, add_products)
        return totals

    def _sum_in_16_bits(self) -> dict[_Cell, ir.Value]:
        def add_products(total: ir.Value, weights: ir.Value, inputs: ir.Value) -> ir.Value:
            return builder.add(total, self._call(_PAIR_PRODUCTS[self._bits], self._shorts, weights, inputs))

        builder = self._builder
        ones = ir.Constant(self._shorts, [1] * self._shorts.count)
        totals = self._variables(self._ints, lambda _: ir.Constant(self._ints, None))
        with cgutils.for_range(builder, builder.udiv(self._steps, _I64(BLOCK // STEP))) as block:
            sums = self._variables(self._shorts, lambda row: self._spread(self._starts[row], block.index, self._shorts))
            with cgutils.for_range(builder, _I64(BLOCK // STEP)) as step:
                self._step(builder.add(self._index(block.index, BLOCK // STEP), step.index), sums, add_products)
            for cell in self._cells:
                wide = self._call(_WIDENING[self._bits], self._ints, builder.load(sums[cell]), ones)
                builder.store(builder.add(builder.load(totals[cell]), wide), totals[cell])
        return totals

    def _step(self, step: ir.Value, sums: dict[_Cell, ir.Value], add_products: Callable[..., ir.Value]) -> None:
        """Add one step's products to every sum."""
        builder = self._builder
        if self._rows <= _STREAMING_ROWS:
            self._fetch_next_pages(step)
        else:
            self._fetch_next_panel(step)
        weights = [
            self._load(self._panel, self._index(step, self._step_bytes, vector * self._bytes.count), self._bytes)
            for vector in range(self._vectors)
        ]
        for row in range(self._rows):
            inputs = self._spread(self._inputs[row], self._index(step, STEP), self._bytes)
            for vector in range(self._vectors):
                total = sums[row, vector]
                builder.store(add_products(builder.load(total), weights[vector], inputs), total)

    def _fetch_next_pages(self, step: ir.Value) -> None:
        """For each cache line that the step reads, fetch one of the next few pages', taking the pages in turn."""
        builder = self._builder
        lines = self._step_bytes // CACHE_LINE
        steps_done = builder.add(builder.mul(self._panel_number, self._steps), step)
        for line in range(lines):
            turn, page = self._divmod(self._index(steps_done, lines, line), _STREAMS)
            window, line_in_page = self._divmod(turn, _PAGE // CACHE_LINE)
            next_page = builder.add(self._index(window, _STREAMS, _STREAMS), page)
            offset = builder.add(self._index(next_page, _PAGE), self._index(line_in_page, CACHE_LINE))
            emit_prefetch(builder, builder.gep(self._panels, [offset]))

    def _fetch_next_panel(self, step: ir.Value) -> None:
        """Fetch `pace` bytes further into the next panel, and this panel's next lines into the first-level cache.

        There is only one hint for the next panel, because on Intel a repeated hint takes as long as a read.
        """
        builder = self._builder
        emit_prefetch(builder, builder.gep(self._ahead, [builder.mul(step, self._pace)]))
        for line in range(0, self._step_bytes, CACHE_LINE):
            offset = self._index(step, self._step_bytes, _FIRST_LEVEL_LEAD + line)
            emit_prefetch(builder, builder.gep(self._panel, [offset]), level=1)

    def _variables(self, kind: ir.Type, first_value: Callable[[int], ir.Value]) -> dict[_Cell, ir.Value]:
        """One variable for each cell, set to its row's first value."""
        variables = {cell: cgutils.alloca_once(self._builder, kind) for cell in self._cells}
        for (row, _), variable in variables.items():
            self._builder.store(first_value(row), variable)
        return variables

    def _spread(self, base: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
        """A vector that repeats the four bytes at `index`."""
        zeros = ir.Constant(self._ints, None)
        first = self._builder.insert_element(zeros, self._load(base, index, _I32), _I32(0))
        return self._builder.bitcast(self._builder.shuffle_vector(first, first, zeros), kind)

    def _row(self, matrix: cgutils.Structure, number: ir.Value) -> ir.Value:
        width = self._builder.extract_value(matrix.shape, 1)
        return self._builder.gep(matrix.data, [self._builder.mul(number, width)])

    def _index(self, number: ir.Value, stride: int, offset: int = 0) -> ir.Value:
        return self._builder.add(self._builder.mul(number, _I64(stride)), _I64(offset))

    def _divmod(self, number: ir.Value, divisor: int) -> tuple[ir.Value, ir.Value]:
        return self._builder.udiv(number, _I64(divisor)), self._builder.urem(number, _I64(divisor))

    def _pointer(self, base: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
        return self._builder.bitcast(self._builder.gep(base, [index]), kind.as_pointer())

    def _load(self, base: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
        return self._builder.load(self._pointer(base, index, kind), align=1, typ=kind)

    def _call(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, kind, name), operands)
