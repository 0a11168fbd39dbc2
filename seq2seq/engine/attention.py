"""Attention over keys and values that lie in scattered slots of one pool.

A row of `qkv` holds a token's queries, keys and values. A slot holds its keys and values. `paths[lane]` lists the slots
of one input's tokens, and each row of `steps` names a token, its lane and its position.
"""

from functools import cache

import numpy as np
from numba import float32, int32, prange, uint64

from seq2seq.engine.compiling import Compiled, inlined, kernel
from seq2seq.engine.kernels import MAGNITUDE_BITS, exp
from seq2seq.engine.vectors import (
    CACHE_LINE,
    WIDTH,
    add_neighbours,
    as_bits,
    as_float,
    load,
    multiply_add,
    prefetch,
    repeat,
    store,
)

TOKEN = 0  # the columns of `steps`
LANE = 1
POSITION = 2

_LOWEST_INT = -(2**31)
_BAND_CHANNELS = 256  # of the keys that one task reads; with their values, 1,000 tokens then fit in a core's cache


@kernel
def norm_heads(qkv: np.ndarray, weights: np.ndarray, epsilon: np.float32) -> None:
    """Apply RMS normalisation in place to as many heads as `weights` has rows, as Qwen3 does to queries and keys."""
    heads, size = weights.shape
    for row in prange(len(qkv)):
        for head in range(heads):
            values = qkv[row, head * size : (head + 1) * size]
            squares = float32(0)
            for i in range(size):
                squares += values[i] * values[i]
            factor = float32(1) / np.sqrt(squares / float32(size) + epsilon)
            for i in range(size):
                values[i] *= factor * weights[head, i]


@cache
def key_storer(heads: int, kv_heads: int, size: int) -> Compiled:
    """Return the kernel that turns queries and keys by their position, and writes keys and values to their slots.

    With the sizes as constants, its inner loops unroll.
    """
    half = size // 2
    query_width = heads * size
    stored_width = 2 * kv_heads * size

    @kernel
    def store_keys(
        qkv: np.ndarray, cos: np.ndarray, sin: np.ndarray, steps: np.ndarray, paths: np.ndarray, slots: np.ndarray
    ) -> None:
        for step in prange(len(steps)):
            lane = uint64(steps[step, LANE])
            position = uint64(steps[step, POSITION])
            for head in range(heads + kv_heads):
                for i in range(half):
                    low = uint64(head * size + i)
                    high = uint64(head * size + half + i)
                    a = qkv[step, low]
                    b = qkv[step, high]
                    qkv[step, low] = a * cos[position, i] - b * sin[position, i]
                    qkv[step, high] = b * cos[position, i] + a * sin[position, i]
            source = np.intp(step) * qkv.shape[1] + query_width
            target = np.intp(paths[lane, position]) * slots.shape[1]
            for i in range(0, stored_width, WIDTH):
                store(slots, target + i, load(qkv, source + i))

    return store_keys


@cache
def attender(heads: int, kv_heads: int, size: int) -> Compiled:
    """Return the kernel that gives each step's mix of the values up to its position. Their keys must be stored.

    It takes a band of heads through every step before the next band, so that steps find shared tokens in the cache.
    """
    group = heads // kv_heads
    query_width = heads * size
    key_width = kv_heads * size
    bands = _band_count(kv_heads, size)
    band_heads = heads // bands
    band_width = key_width // bands
    sharpness = np.float32(size**-0.5)

    @kernel
    def attend(qkv: np.ndarray, steps: np.ndarray, paths: np.ndarray, slots: np.ndarray) -> np.ndarray:
        out = np.empty((len(steps), query_width), np.float32)
        for task in prange(bands * len(steps)):
            band, step = divmod(np.intp(task), len(steps))
            keys = band * band_width
            values = key_width + keys
            queries = step * qkv.shape[1] + keys * group
            length = steps[step, POSITION] + 1
            starts = _slot_starts(paths[steps[step, LANE]], length, slots.shape[1])
            just_read = step > 0 and steps[step - 1, LANE] == steps[step, LANE]
            padded = len(starts)
            weights = np.empty((band_heads, padded), np.float32)
            for t in range(0, padded, WIDTH):
                if not just_read:
                    first = t + WIDTH if t else 0
                    _fetch(slots, starts, first, min(t + 2 * WIDTH, length), (keys, values, band_width))
                for head in range(band_heads):
                    key = keys + head // group * size
                    scores = _sixteen_scores(qkv, queries + head * size, slots, starts, t, key, size)
                    store(weights, head * padded + t, scores)
            for head in range(band_heads):
                _softmax(weights, head, length, sharpness)
                for i in range(0, size, WIDTH):
                    mixed = _mix(weights, head, slots, starts, length, values + head // group * size + i)
                    store(out, step * query_width + keys * group + head * size + i, mixed)
        return out

    return attend


def _band_count(kv_heads: int, size: int) -> int:
    """The fewest equal bands of heads that are narrow enough."""
    counts = (count for count in range(1, kv_heads) if kv_heads % count == 0)
    return next((count for count in counts if kv_heads // count * size <= _BAND_CHANNELS), kv_heads)


@inlined
def _slot_starts(path: np.ndarray, length: int, slot_width: int) -> np.ndarray:
    """Where each token's slot starts in the pool. The last is repeated, up to a whole number of vectors."""
    starts = np.empty((length + WIDTH - 1) // WIDTH * WIDTH, np.intp)
    for t in range(len(starts)):
        starts[t] = np.intp(path[min(t, length - 1)]) * slot_width
    return starts


@inlined
def _fetch(slots: np.ndarray, starts: np.ndarray, first: int, end: int, band: tuple[int, int, int]) -> None:
    """Start fetching a band of these tokens' slots. They are scattered, so the processor cannot guess what is next."""
    keys, values, width = band
    for t in range(first, end):
        for i in range(0, width, CACHE_LINE // slots.itemsize):
            prefetch(slots, starts[t] + keys + i)
            prefetch(slots, starts[t] + values + i)


@inlined
def _sixteen_scores(
    qkv: np.ndarray, query: int, slots: np.ndarray, starts: np.ndarray, t: int, key: int, size: int
) -> np.ndarray:
    """The products of the query at offset `query` with the keys of tokens t to t + 15, at `key` in their slots."""
    first = _four_scores(qkv, query, slots, starts, t, key, size)
    second = _four_scores(qkv, query, slots, starts, t + 4, key, size)
    third = _four_scores(qkv, query, slots, starts, t + 8, key, size)
    fourth = _four_scores(qkv, query, slots, starts, t + 12, key, size)
    return add_neighbours(add_neighbours(first, second), add_neighbours(third, fourth))


@inlined
def _four_scores(
    qkv: np.ndarray, query: int, slots: np.ndarray, starts: np.ndarray, t: int, key: int, size: int
) -> np.ndarray:
    """The same for tokens t to t + 3, with each product still spread over four lanes."""
    a = b = c = d = repeat(0.0)
    for i in range(0, size, WIDTH):
        part = load(qkv, query + i)
        a = multiply_add(part, load(slots, starts[uint64(t)] + key + i), a)
        b = multiply_add(part, load(slots, starts[uint64(t + 1)] + key + i), b)
        c = multiply_add(part, load(slots, starts[uint64(t + 2)] + key + i), c)
        d = multiply_add(part, load(slots, starts[uint64(t + 3)] + key + i), d)
    return add_neighbours(add_neighbours(a, b), add_neighbours(c, d))


@inlined
def _mix(weights: np.ndarray, head: int, slots: np.ndarray, starts: np.ndarray, length: int, value: int) -> np.ndarray:
    """The weighted sum of the vectors at `value` in each slot. Four sums are kept, so that none waits for the last."""
    a = b = c = d = repeat(0.0)
    for t in range(0, length, 4):
        a = multiply_add(repeat(weights[head, uint64(t)]), load(slots, starts[uint64(t)] + value), a)
        b = multiply_add(repeat(weights[head, uint64(t + 1)]), load(slots, starts[uint64(t + 1)] + value), b)
        c = multiply_add(repeat(weights[head, uint64(t + 2)]), load(slots, starts[uint64(t + 2)] + value), c)
        d = multiply_add(repeat(weights[head, uint64(t + 3)]), load(slots, starts[uint64(t + 3)] + value), d)
    one = repeat(1.0)
    return multiply_add(one, multiply_add(one, a, b), multiply_add(one, c, d))


@inlined
def _softmax(scores: np.ndarray, head: int, length: int, sharpness: np.float32) -> None:
    """Turn a head's scores into weights, in place. Places from `length` on repeat the last score, and get no weight."""
    padded = scores.shape[1]
    highest = int32(_LOWEST_INT)  # a maximum of integers can be vectorised, and one of floats cannot
    for t in range(padded):
        highest = max(highest, _ordered(as_bits(scores[head, t])))
    peak = as_float(_ordered(highest))
    total = float32(0)
    for t in range(padded):
        weight = exp((scores[head, t] - peak) * sharpness) if int32(t) < int32(length) else float32(0)
        scores[head, t] = weight
        total += weight
    inverse = float32(1) / total
    for t in range(padded):
        scores[head, t] *= inverse


@inlined
def _ordered(bits: np.int32) -> np.int32:
    """A float's bits as an integer that sorts like the float, and back."""
    return int32(bits ^ (int32(bits >> int32(31)) & int32(MAGNITUDE_BITS)))
