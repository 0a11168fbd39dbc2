"""The steps between matrix products, fused and compiled by Numba.

As separate torch calls they would cost as much as the int8 products themselves. Loops index by unsigned offsets,
because a signed index needs a wrap-around check that stops the compiler from vectorising.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, int32, njit, prange, uint64
from numba.extending import intrinsic

from seq2seq.engine.avx2 import BLOCK
from seq2seq.engine.vectors import WIDTH, add_neighbours, load, multiply_add, prefetch, repeat, store

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "cache": True}
kernel = njit(parallel=True, **_OPTIONS)
_helper = njit(inline="always", **_OPTIONS)

# Rounds of four-way butterflies go on while they span this many channels; shorter loops are slow.
_SHORTEST_BUTTERFLY = 16


@intrinsic
def _as_float(_typing: Any, _bits: Any) -> Any:
    return float32(int32), lambda _context, builder, _signature, args: builder.bitcast(args[0], ir.FloatType())


@intrinsic
def _as_bits(_typing: Any, _value: Any) -> Any:
    return int32(float32), lambda _context, builder, _signature, args: builder.bitcast(args[0], ir.IntType(32))


@_helper
def exp(x: Any) -> Any:
    """Good to about 1e-6 and, unlike the C library's, vectorisable: 2^n times a Taylor series of the remainder."""
    x = min(max(x, float32(-80)), float32(80))
    n = np.floor(x * float32(1.4426950408889634) + float32(0.5))
    r = x - n * float32(0.6931471805599453)
    series = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    series = float32(1) + r * (float32(1) + r * (float32(1 / 2) + r * (float32(1 / 6) + r * series)))
    return series * _as_float(int32((int32(n) + int32(127)) << int32(23)))


@kernel
def add_and_norm(hidden: Any, update: Any, scale: Any, weight: Any, epsilon: Any) -> np.ndarray:
    """Add the scaled update to `hidden` in place, and return its RMS norm."""
    rows, width = hidden.shape
    out = np.empty((rows, width), np.float32)
    for row in prange(rows):
        squares, factor = float32(0), scale[row]
        for i in range(width):
            value = hidden[row, i] + update[row, i] * factor
            hidden[row, i] = value
            squares += value * value
        factor = float32(1) / np.sqrt(squares / float32(width) + epsilon)
        for i in range(width):
            out[row, i] = hidden[row, i] * factor * weight[i]
    return out


@kernel
def gated_silu(gate_up: Any, scale: Any) -> np.ndarray:
    rows, width = gate_up.shape[0], gate_up.shape[1] // 2
    out = np.empty((rows, width), np.float32)
    for row in prange(rows):
        factor = scale[row]
        for i in range(width):
            gate = gate_up[row, i] * factor
            out[row, i] = gate / (float32(1) + exp(-gate)) * gate_up[row, uint64(width + i)] * factor
    return out


@_helper
def _butterflies(a: Any, b: Any, c: Any, d: Any) -> None:
    for i in range(len(a)):
        ab, ba, cd, dc = a[i] + b[i], a[i] - b[i], c[i] + d[i], c[i] - d[i]
        a[i], b[i], c[i], d[i] = ab + cd, ba + dc, ab - cd, ba - dc


@_helper
def _rotate(values: Any) -> Any:
    """In place. Returns by how much that lengthened them."""
    block, gain = len(values), float32(1)
    while block % 4 == 0 and block >= 4 * _SHORTEST_BUTTERFLY:
        q = block // 4
        for s in range(0, len(values), block):
            _butterflies(
                values[s : s + q], values[s + q : s + 2 * q], values[s + 2 * q : s + 3 * q], values[s + 3 * q :]
            )
        block, gain = q, gain * float32(2)
    return gain


@_helper
def _longest_lane(values: Any) -> Any:
    """The greatest length of the values that `avx2.multiply` sums in one 16-bit lane."""
    longest = float32(0)
    for start in range(0, len(values), BLOCK):
        both = second = float32(0)
        for i in range(min(BLOCK, len(values) - start)):
            square = values[uint64(start + i)] * values[uint64(start + i)]
            both += square
            second += square * float32(int32(i) >> 1 & 1)
        longest = max(longest, second, both - second)
    return np.sqrt(longest)


@kernel
def quantise(x: Any, largest_code: int, longest_lane: int) -> tuple[np.ndarray, np.ndarray]:
    """Rotate each row in place, and return it as codes centred on 128, with its scale. A limit of 0 is none."""
    rows, width = x.shape
    codes, scales = np.empty((rows, width), np.uint8), np.empty(rows, np.float32)
    for row in prange(rows):
        values = x[row]
        gain = _rotate(values)
        largest = int32(0)  # as integers, which order like the magnitudes and have a vectorisable maximum
        for i in range(width):
            largest = max(largest, int32(_as_bits(values[i]) & int32(0x7FFFFFFF)))
        step = max(_as_float(largest), float32(1e-20)) / float32(largest_code)
        if longest_lane:
            step = max(step, _longest_lane(values) / float32(longest_lane))
        inverse = float32(1) / step
        for i in range(width):
            codes[row, i] = int32(values[i] * inverse + float32(128.5))
        scales[row] = step / gain
    return codes, scales


@kernel
def top_k(logits: Any, scale: Any, rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, tokens = np.empty((rows, count), np.float32), np.zeros((rows, count), np.int64)
    width = logits.shape[1]
    for row in prange(rows):
        for place in range(count):
            values[row, place] = -1e30
        for start in range(0, width, 128):
            floor, size = values[row, count - 1], min(128, width - start)
            above = False  # most blocks hold nothing, which this loop finds out at vector speed
            for i in range(size):
                above |= logits[row, uint64(start + i)] > floor
            for token in range(start, start + size if above else start):
                value, place = logits[row, token], count - 1
                if value > values[row, place]:
                    while place > 0 and values[row, place - 1] < value:
                        values[row, place], tokens[row, place] = values[row, place - 1], tokens[row, place - 1]
                        place -= 1
                    values[row, place], tokens[row, place] = value, token
        for place in range(count):
            values[row, place] *= scale[row]
    return values, tokens


@_helper
def _four_products(query: Any, q: int, slots: Any, starts: Any, t: int, k: int, size: int) -> Any:
    """The query at `q` with keys t to t + 3, each still spread over four lanes."""
    a = b = c = d = repeat(0.0)
    for i in range(0, size, WIDTH):
        part = load(query, q + i)
        a = multiply_add(part, load(slots, starts[uint64(t)] + k + i), a)
        b = multiply_add(part, load(slots, starts[uint64(t + 1)] + k + i), b)
        c = multiply_add(part, load(slots, starts[uint64(t + 2)] + k + i), c)
        d = multiply_add(part, load(slots, starts[uint64(t + 3)] + k + i), d)
    return add_neighbours(add_neighbours(a, b), add_neighbours(c, d))


@_helper
def _softmax(scores: Any, head: int, length: int, sharpness: Any) -> None:
    """In place. Places from `length` on repeat the last real score, and get no weight."""
    padded = scores.shape[1]
    highest = int32(-(2**31))
    for t in range(padded):
        highest = max(highest, _ordered(_as_bits(scores[head, t])))
    peak, total = _as_float(_ordered(highest)), float32(0)
    for t in range(padded):
        weight = exp((scores[head, t] - peak) * sharpness) * float32(int32(t) < int32(length))
        scores[head, t] = weight
        total += weight
    inverse = float32(1) / total
    for t in range(padded):
        scores[head, t] *= inverse


@_helper
def _ordered(bits: Any) -> Any:
    """A float's bits as an integer that sorts like it, and back."""
    return int32(bits ^ (int32(bits >> int32(31)) & int32(0x7FFFFFFF)))


@cache
def attention(heads: int, kv_heads: int, size: int) -> Callable[..., np.ndarray]:
    """The attention step for one architecture; with the sizes as constants its inner loops unroll."""
    group, half = heads // kv_heads, size // 2
    query_width, key_width = heads * size, kv_heads * size
    sharpness = np.float32(size**-0.5)

    @kernel
    def attend(qkv: Any, scale: Any, bias: Any, cos: Any, sin: Any, steps: Any, paths: Any, slots: Any) -> np.ndarray:
        # Every key is stored before any is read: a step may attend to another of the same pass.
        for step in prange(len(steps)):
            lane, position, factor = uint64(steps[step, 1]), uint64(steps[step, 2]), scale[step]
            for i in range(query_width + 2 * key_width):
                qkv[step, i] = qkv[step, i] * factor + bias[i]
            for head in range(heads + kv_heads):
                for i in range(half):
                    low, high = uint64(head * size + i), uint64(head * size + half + i)
                    a, b = qkv[step, low], qkv[step, high]
                    qkv[step, low] = a * cos[position, i] - b * sin[position, i]
                    qkv[step, high] = b * cos[position, i] + a * sin[position, i]
            source, target = np.intp(step) * qkv.shape[1] + query_width, np.intp(paths[lane, position]) * 2 * key_width
            for i in range(0, 2 * key_width, WIDTH):
                store(slots, target + i, load(qkv, source + i))

        out = np.empty((len(qkv), query_width), np.float32)
        for row in range(len(steps), len(qkv)):
            for i in range(query_width):
                out[row, i] = 0
        for step in prange(len(steps)):
            lane, length = uint64(steps[step, 1]), steps[step, 2] + 1
            padded, line = (length + WIDTH - 1) // WIDTH * WIDTH, 64 // slots.itemsize
            starts, weights = np.empty(padded, np.intp), np.empty((heads, padded), np.float32)
            for t in range(padded):
                starts[t] = np.intp(paths[lane, min(t, length - 1)]) * 2 * key_width
            for t in range(0, padded, WIDTH):
                # Slots are scattered, so the processor cannot guess what is read next.
                for ahead in range(t + WIDTH if t else 0, min(t + 2 * WIDTH, length)):
                    for i in range(0, 2 * key_width, line):
                        prefetch(slots, starts[ahead] + i)
                for head in range(heads):
                    q, k = np.intp(step) * qkv.shape[1] + head * size, head // group * size
                    first = _four_products(qkv, q, slots, starts, t, k, size)
                    second = _four_products(qkv, q, slots, starts, t + 4, k, size)
                    third = _four_products(qkv, q, slots, starts, t + 8, k, size)
                    fourth = _four_products(qkv, q, slots, starts, t + 12, k, size)
                    totals = add_neighbours(add_neighbours(first, second), add_neighbours(third, fourth))
                    store(weights, head * padded + t, totals)
            for head in range(heads):
                _softmax(weights, head, length, sharpness)
                for i in range(0, size, WIDTH):
                    v = key_width + head // group * size + i
                    v0 = v1 = v2 = v3 = repeat(0.0)
                    for t in range(0, length, 4):
                        u = uint64(t)
                        v0 = multiply_add(repeat(weights[head, u]), load(slots, starts[u] + v), v0)
                        u = uint64(t + 1)
                        v1 = multiply_add(repeat(weights[head, u]), load(slots, starts[u] + v), v1)
                        u = uint64(t + 2)
                        v2 = multiply_add(repeat(weights[head, u]), load(slots, starts[u] + v), v2)
                        u = uint64(t + 3)
                        v3 = multiply_add(repeat(weights[head, u]), load(slots, starts[u] + v), v3)
                    one = repeat(1.0)
                    total = multiply_add(one, multiply_add(one, v0, v1), multiply_add(one, v2, v3))
                    store(out, np.intp(step) * query_width + head * size + i, total)
        return out

    return attend
