"""Attention over keys and values that lie in scattered slots of one pool.

A row of `qkv` holds a token's queries, keys and values. A slot holds its keys and values. `paths[lane]` lists the slots
of one input's tokens, and each row of `steps` names a token, its lane and its position.

The heads are split into bands, and a row of the pool holds one band's keys and values for one slot. The rows of a band
lie together for a run of slots, since memory is read much faster in a few pages than in a piece of each of many.
"""

from functools import cache

import numpy as np
from numba import float32, int32, prange, uint64

from seq2seq.engine.compiling import Compiled, inlined, kernel
from seq2seq.engine.kernels import MAGNITUDE_BITS, exp
from seq2seq.engine.vectors import (
    CACHE_LINE,
    QUARTER,
    WIDTH,
    add_pairs,
    add_quarters,
    as_bits,
    as_float,
    fused,
    load,
    multiply_add,
    prefetch,
    repeat,
    store,
)

TOKEN = 0  # the columns of `steps`
LANE = 1
POSITION = 2
RUN = 64  # slots; a pool holds a whole number of runs

_LOWEST_INT = -(2**31)
_FETCH_LEAD = 16  # tokens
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
    key_width = kv_heads * size
    bands = band_count(kv_heads, size)
    band_width = key_width // bands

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
                    qkv[step, low] = fused(a, cos[position, i], -(b * sin[position, i]))
                    qkv[step, high] = fused(b, cos[position, i], a * sin[position, i])
            for band in range(bands):
                keys = np.intp(step) * qkv.shape[1] + query_width + band * band_width
                target = _row(paths[lane, position], band, bands) * slots.shape[1]
                for i in range(0, band_width, WIDTH):
                    store(slots, target + i, load(qkv, keys + i))
                    store(slots, target + band_width + i, load(qkv, keys + key_width + i))

    return store_keys


@cache
def attender(heads: int, kv_heads: int, size: int) -> Compiled:
    """Return the kernel that gives each step's mix of the values up to its position. Their keys must be stored.

    It takes a band of heads through every step before the next band, so that steps find shared tokens in the cache.
    """
    group = heads // kv_heads
    query_width = heads * size
    bands = band_count(kv_heads, size)
    band_heads = heads // bands
    band_width = kv_heads * size // bands
    sharpness = np.float32(size**-0.5)

    @kernel
    def attend(qkv: np.ndarray, steps: np.ndarray, paths: np.ndarray, slots: np.ndarray) -> np.ndarray:
        out = np.empty((len(steps), query_width), np.float32)
        for task in prange(bands * len(steps)):
            band, step = divmod(np.intp(task), len(steps))
            first_channel = band * band_heads * size
            queries = step * qkv.shape[1] + first_channel
            length = steps[step, POSITION] + 1
            starts = _row_starts(paths[steps[step, LANE], :length], band, bands, slots.shape[1])
            shared = _tokens_just_read(steps, paths, step)
            weights = _scores(qkv, queries, slots, starts, (shared, length), (band_heads, group, size))
            for head in range(band_heads):
                _softmax(weights, head, length, sharpness)
                for i in range(0, size, WIDTH):
                    mixed = _mix(weights, head, slots, starts, length, band_width + head // group * size + i)
                    store(out, step * query_width + first_channel + head * size + i, mixed)
        return out

    return attend


def band_count(kv_heads: int, size: int) -> int:
    """The fewest equal bands of heads that are narrow enough."""
    counts = (count for count in range(1, kv_heads) if kv_heads % count == 0)
    return next((count for count in counts if kv_heads // count * size <= _BAND_CHANNELS), kv_heads)


@inlined
def _row(slot: int, band: int, bands: int) -> np.intp:
    """The pool's row for this band of a slot."""
    run, place = divmod(np.intp(slot), RUN)
    return (run * bands + band) * RUN + place


@inlined
def _row_starts(path: np.ndarray, band: int, bands: int, row_width: int) -> np.ndarray:
    """Where each token's row starts in the pool. The last is repeated, up to a whole number of vectors."""
    starts = np.empty((len(path) + WIDTH - 1) // WIDTH * WIDTH, np.intp)
    for t in range(len(path)):
        starts[t] = _row(path[t], band, bands) * row_width
    for t in range(len(path), len(starts)):
        starts[t] = starts[len(path) - 1]
    return starts


@inlined
def _tokens_just_read(steps: np.ndarray, paths: np.ndarray, step: int) -> int:
    """How many of a step's first tokens the step before it has read too."""
    if step == 0:
        return 0
    lane = steps[step, LANE]
    other = steps[step - 1, LANE]
    most = min(steps[step, POSITION], steps[step - 1, POSITION]) + 1
    count = most if lane == other else 0
    while count < most and paths[lane, count] == paths[other, count]:
        count += 1
    return count


@inlined
def _fetch(slots: np.ndarray, starts: np.ndarray, first: int, end: int, width: int) -> None:
    """Start fetching these tokens' rows. They may be scattered, so the processor cannot guess what is next."""
    for t in range(first, end):
        for i in range(0, width, CACHE_LINE // slots.itemsize):
            prefetch(slots, starts[t] + i)


@inlined
def _scores(
    qkv: np.ndarray,
    queries: int,
    slots: np.ndarray,
    starts: np.ndarray,
    unread: tuple[int, int],
    band: tuple[int, int, int],
) -> np.ndarray:
    """Each head's products of its query with every key. The rows of the `unread` range of tokens are fetched."""
    shared, length = unread
    heads, group, size = band
    scores = np.empty((heads, len(starts)), np.float32)
    parts = np.empty((heads, QUARTER * WIDTH), np.float32)
    fetched = shared
    for t in range(0, len(starts), QUARTER):
        # They arrive at an even pace, while the tokens before them keep the processor busy.
        due = min(length, shared + (t + _FETCH_LEAD) * (length - shared) // length)
        _fetch(slots, starts, fetched, due, 2 * heads // group * size)
        fetched = due
        for head in range(heads):
            four = _four_scores(qkv, queries + head * size, slots, starts, t, head // group * size, size)
            store(parts, (head * WIDTH + t % WIDTH) * QUARTER, four)
        if t % WIDTH == WIDTH - QUARTER:
            for head in range(heads):
                store(scores, head * len(starts) + t - t % WIDTH, _sixteen_scores(parts, head))
    return scores


@inlined
def _four_scores(
    qkv: np.ndarray, query: int, slots: np.ndarray, starts: np.ndarray, t: int, key: int, size: int
) -> np.ndarray:
    """The products of the query at offset `query` with the keys of tokens t to t + 3, at `key` in their rows.

    Each quarter of the result holds a part of the four products.
    """
    a = b = c = d = repeat(0.0)
    for i in range(0, size, WIDTH):
        part = load(qkv, query + i)
        a = multiply_add(part, load(slots, starts[uint64(t)] + key + i), a)
        b = multiply_add(part, load(slots, starts[uint64(t + 1)] + key + i), b)
        c = multiply_add(part, load(slots, starts[uint64(t + 2)] + key + i), c)
        d = multiply_add(part, load(slots, starts[uint64(t + 3)] + key + i), d)
    return add_pairs(add_pairs(a, b), add_pairs(c, d))


@inlined
def _sixteen_scores(parts: np.ndarray, head: int) -> np.ndarray:
    """The whole products, from the four results of `_four_scores` in a head's row."""
    row = head * QUARTER * WIDTH
    first = add_quarters(load(parts, row), load(parts, row + WIDTH))
    second = add_quarters(load(parts, row + 2 * WIDTH), load(parts, row + 3 * WIDTH))
    return add_quarters(first, second)


@inlined
def _mix(weights: np.ndarray, head: int, slots: np.ndarray, starts: np.ndarray, length: int, value: int) -> np.ndarray:
    """The weighted sum of the vectors at `value` in each row. Four sums are kept, so that none waits for the last."""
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
