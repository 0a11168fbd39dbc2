"""The steps between matrix products, fused and compiled by Numba.

As separate torch calls they would cost as much as the int8 products themselves. Loops index by unsigned offsets,
because a signed index needs a wrap-around check that stops the compiler from vectorising.
"""

import numpy as np
from numba import float32, int32, prange, uint64

from seq2seq.engine.compiling import inlined, kernel
from seq2seq.engine.vectors import as_float

MAGNITUDE_BITS = 0x7FFFFFFF  # all of a float32 but its sign

_LARGEST_POWER = 80  # e to this is still a float32
_LOG2_OF_E = 1.4426950408889634
_LOG_OF_2 = 0.6931471805599453
_EXPONENT_BIAS = 127
_MANTISSA_BITS = 23
_BELOW_ANY_LOGIT = -1e30
_TOP_K_BLOCK = 128  # logits that are tested together


@inlined
def exp(x: np.float32) -> np.float32:
    """Return e to the x, as 2^n times a Taylor series of the remainder.

    It is good to about 1e-6 and, unlike the C library's, can be vectorised.
    """
    x = min(max(x, float32(-_LARGEST_POWER)), float32(_LARGEST_POWER))
    n = np.floor(x * float32(_LOG2_OF_E) + float32(0.5))
    r = x - n * float32(_LOG_OF_2)
    series = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    series = float32(1) + r * (float32(1) + r * (float32(1 / 2) + r * (float32(1 / 6) + r * series)))
    return series * as_float(int32((int32(n) + int32(_EXPONENT_BIAS)) << int32(_MANTISSA_BITS)))


@kernel
def add_and_norm(hidden: np.ndarray, update: np.ndarray, weight: np.ndarray, epsilon: np.float32) -> np.ndarray:
    """Add the update to `hidden` in place, and return the sum after RMS normalisation."""
    rows, width = hidden.shape
    out = np.empty((rows, width), np.float32)
    for row in prange(rows):
        squares = float32(0)
        for i in range(width):
            value = hidden[row, i] + update[row, i]
            hidden[row, i] = value
            squares += value * value
        factor = float32(1) / np.sqrt(squares / float32(width) + epsilon)
        for i in range(width):
            out[row, i] = hidden[row, i] * factor * weight[i]
    return out


@kernel
def gated_silu(gate_up: np.ndarray) -> np.ndarray:
    """Return SiLU of each row's first half, times its second half."""
    rows = len(gate_up)
    width = gate_up.shape[1] // 2
    out = np.empty((rows, width), np.float32)
    for row in prange(rows):
        for i in range(width):
            gate = gate_up[row, i]
            out[row, i] = gate / (float32(1) + exp(-gate)) * gate_up[row, uint64(width + i)]
    return out


@kernel
def add_product(values: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    """Add a few channels of `x` times their rows of `weights` to `values`, in place."""
    for row in prange(len(values)):
        for channel in range(len(weights)):
            factor = x[row, channel]
            for i in range(values.shape[1]):
                values[row, i] += factor * weights[channel, i]


@inlined
def _insert(values: np.ndarray, tokens: np.ndarray, value: np.float32, token: int) -> None:
    """Put a logit in its place among falling `values`, and drop the last."""
    place = len(values) - 1
    while place > 0 and values[place - 1] < value:
        values[place] = values[place - 1]
        tokens[place] = tokens[place - 1]
        place -= 1
    values[place] = value
    tokens[place] = token


@kernel
def top_k(logits: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `count` highest logits in falling order, and their tokens."""
    rows, width = logits.shape
    values = np.full((rows, count), _BELOW_ANY_LOGIT, np.float32)
    tokens = np.zeros((rows, count), np.int64)
    for row in prange(rows):
        for start in range(0, width, _TOP_K_BLOCK):
            floor = values[row, count - 1]
            size = min(_TOP_K_BLOCK, width - start)
            above = False  # most blocks hold nothing, which this loop finds out at vector speed
            for i in range(size):
                above |= logits[row, uint64(start + i)] > floor
            if not above:
                continue
            for token in range(start, start + size):
                if logits[row, token] > values[row, count - 1]:
                    _insert(values[row], tokens[row], logits[row, token], token)
    return values, tokens
