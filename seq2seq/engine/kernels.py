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

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "cache": True}
_kernel = njit(parallel=True, **_OPTIONS)
_helper = njit(inline="always", **_OPTIONS)

# Two rounds of four-way butterflies mix 16 channels; the input's width must allow that.
_HADAMARD_ROUNDS = 2


@intrinsic
def _as_float(_typing: Any, _bits: Any) -> Any:
    return float32(int32), lambda _context, builder, _signature, args: builder.bitcast(args[0], ir.FloatType())


@intrinsic
def _as_bits(_typing: Any, _value: Any) -> Any:
    return int32(float32), lambda _context, builder, _signature, args: builder.bitcast(args[0], ir.IntType(32))


@_helper
def _exp(x: Any) -> Any:
    """Good to about 1e-6 and, unlike the C library's, vectorisable: 2^n times a Taylor series of the remainder."""
    x = min(max(x, float32(-80)), float32(80))
    n = np.floor(x * float32(1.4426950408889634) + float32(0.5))
    r = x - n * float32(0.6931471805599453)
    series = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    series = float32(1) + r * (float32(1) + r * (float32(1 / 2) + r * (float32(1 / 6) + r * series)))
    return series * _as_float(int32((int32(n) + int32(127)) << int32(23)))


@_kernel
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


@_kernel
def gated_silu(gate_up: Any, scale: Any) -> np.ndarray:
    rows, width = gate_up.shape[0], gate_up.shape[1] // 2
    out = np.empty((rows, width), np.float32)
    for row in prange(rows):
        factor = scale[row]
        for i in range(width):
            gate = gate_up[row, i] * factor
            out[row, i] = gate / (float32(1) + _exp(-gate)) * gate_up[row, uint64(width + i)] * factor
    return out


@_helper
def _butterflies(a: Any, b: Any, c: Any, d: Any) -> None:
    for i in range(len(a)):
        ab, ba, cd, dc = a[i] + b[i], a[i] - b[i], c[i] + d[i], c[i] - d[i]
        a[i], b[i], c[i], d[i] = ab + cd, ba + dc, ab - cd, ba - dc


@_kernel
def quantise(x: Any, largest_code: int) -> tuple[np.ndarray, np.ndarray]:
    """Rotate each row in place, and return it as codes centred on 128, with its scale."""
    rows, width = x.shape
    codes, scales = np.empty((rows, width), np.uint8), np.empty(rows, np.float32)
    for row in prange(rows):
        values, block, gain = x[row], width, float32(1)
        for _ in range(_HADAMARD_ROUNDS):
            if block % 4 == 0:
                q = block // 4
                for s in range(0, width, block):
                    _butterflies(
                        values[s : s + q], values[s + q : s + 2 * q], values[s + 2 * q : s + 3 * q], values[s + 3 * q :]
                    )
                block, gain = q, gain * float32(2)
        largest = int32(0)  # as integers, which order like the magnitudes and have a vectorisable maximum
        for i in range(width):
            largest = max(largest, int32(_as_bits(values[i]) & int32(0x7FFFFFFF)))
        step = max(_as_float(largest), float32(1e-20)) / float32(largest_code)
        inverse = float32(1) / step
        for i in range(width):
            codes[row, i] = int32(values[i] * inverse + float32(128.5))
        scales[row] = step / gain
    return codes, scales


@_kernel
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


@cache
def attention(heads: int, kv_heads: int, size: int) -> Callable[..., np.ndarray]:
    """The attention step for one architecture; with the sizes as constants its inner loops unroll."""
    group, half = heads // kv_heads, size // 2
    query_width, key_width = heads * size, kv_heads * size
    sharpness = np.float32(size**-0.5)

    @_kernel
    def attend(qkv: Any, scale: Any, bias: Any, cos: Any, sin: Any, steps: Any, paths: Any, store: Any) -> np.ndarray:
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
            slot = uint64(paths[lane, position])
            for i in range(2 * key_width):
                store[slot, i] = qkv[step, uint64(query_width + i)]

        out = np.empty((len(qkv), query_width), np.float32)
        for step in prange(len(qkv)):
            mixed = out[step]
            for i in range(query_width):
                mixed[i] = 0
            if step >= len(steps):
                continue
            lane, length = uint64(steps[step, 1]), steps[step, 2] + 1
            last, padded = length - 1, (length + 15) // 16 * 16
            weights = np.empty((heads, padded), np.float32)
            query = qkv[step]
            # Four keys at a time, so that each load of the query, and each store below, serves four.
            for t in range(0, length, 4):
                s0, s1 = uint64(paths[lane, t]), uint64(paths[lane, min(t + 1, last)])
                s2, s3 = uint64(paths[lane, min(t + 2, last)]), uint64(paths[lane, min(t + 3, last)])
                for head in range(heads):
                    w0 = w1 = w2 = w3 = float32(0)
                    for i in range(size):
                        q, k = query[uint64(head * size + i)], uint64(head // group * size + i)
                        w0 += q * store[s0, k]
                        w1 += q * store[s1, k]
                        w2 += q * store[s2, k]
                        w3 += q * store[s3, k]
                    weights[head, t], weights[head, t + 1], weights[head, t + 2], weights[head, t + 3] = w0, w1, w2, w3
            for head in range(heads):
                peak, total = weights[head, 0], float32(0)
                for t in range(length):
                    peak = max(peak, weights[head, t])
                for t in range(length, padded):
                    weights[head, t] = peak
                for t in range(padded):
                    weight = _exp((weights[head, t] - peak) * sharpness) * float32(t < length)
                    weights[head, t] = weight
                    total += weight
                for t in range(padded):
                    weights[head, t] /= total
            for t in range(0, length, 4):
                s0, s1 = uint64(paths[lane, t]), uint64(paths[lane, min(t + 1, last)])
                s2, s3 = uint64(paths[lane, min(t + 2, last)]), uint64(paths[lane, min(t + 3, last)])
                for head in range(heads):
                    w0, w1, w2, w3 = weights[head, t], weights[head, t + 1], weights[head, t + 2], weights[head, t + 3]
                    for i in range(size):
                        v = uint64(key_width + head // group * size + i)
                        mixed[uint64(head * size + i)] += (
                            w0 * store[s0, v] + w1 * store[s1, v] + w2 * store[s2, v] + w3 * store[s3, v]
                        )
        return out

    return attend
