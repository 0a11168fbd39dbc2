"""From rows of floats to 8-bit codes, with one scale a row, so that a token's result never depends on its batch.

A few channels are far larger than the rest, and would leave the others no precision. Both the weights and the inputs
are therefore turned by a Hadamard rotation first, which spreads those out and leaves the product the same.
"""

import numpy as np
from numba import float32, int32, prange, uint64

from seq2seq.engine.compiling import inlined, kernel
from seq2seq.engine.kernels import MAGNITUDE_BITS
from seq2seq.engine.vectors import as_bits, as_float

BLOCK = 64  # rows are padded to a multiple of this; without VNNI, it is also what is summed in 16 bits
NO_LIMIT = 0

_SHORTEST_BUTTERFLY = 16  # rounds of four-way butterflies go on while they span this many channels; shorter are slow
_SMALLEST_RANGE = 1e-20  # keeps a row of zeros from a division by zero
_SHIFT = 128  # makes a code positive, so that cutting off its fraction rounds it


@kernel
def quantise(
    x: np.ndarray, centres: np.ndarray, factors: np.ndarray, largest_code: int, longest_lane: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's int8 codes, padded with zeros to whole blocks, and its scale.

    First, and in place, each channel has its centre subtracted and is multiplied by its factor, and the row is rotated.
    Unless `longest_lane` is NO_LIMIT, the codes that share a 16-bit sum have at most that Euclidean length.
    """
    rows, width = x.shape
    codes = np.empty((rows, (width + BLOCK - 1) // BLOCK * BLOCK), np.int8)
    scales = np.empty(rows, np.float32)
    for row in prange(rows):
        values = x[row]
        for i in range(width):
            values[i] = (values[i] - centres[i]) * factors[i]
        gain = _rotate(values)
        largest = int32(0)  # as integers, which order like the magnitudes and have a vectorisable maximum
        for i in range(width):
            largest = max(largest, int32(as_bits(values[i]) & int32(MAGNITUDE_BITS)))
        step = max(as_float(largest), float32(_SMALLEST_RANGE)) / float32(largest_code)
        if longest_lane != NO_LIMIT:
            step = max(step, _longest_lane(values) / float32(longest_lane))
        inverse = float32(1) / step
        for i in range(width):
            codes[row, i] = int32(values[i] * inverse + float32(_SHIFT + 0.5)) - _SHIFT
        for i in range(width, codes.shape[1]):
            codes[row, i] = 0
        scales[row] = step / gain
    return codes, scales


@inlined
def _rotate(values: np.ndarray) -> np.float32:
    """Apply the rotation in place, and return by how much that lengthened the values."""
    block = len(values)
    gain = float32(1)
    while block % 4 == 0 and block >= 4 * _SHORTEST_BUTTERFLY:
        quarter = block // 4
        for start in range(0, len(values), block):
            rest = values[start:]
            _butterflies(rest[:quarter], rest[quarter:], rest[2 * quarter :], rest[3 * quarter :])
        block = quarter
        gain *= float32(2)
    return gain


@inlined
def _butterflies(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> None:
    """Multiply by the 4 x 4 Hadamard matrix, in place, at each index of `a`."""
    for i in range(len(a)):
        ab_sum = a[i] + b[i]
        ab_difference = a[i] - b[i]
        cd_sum = c[i] + d[i]
        cd_difference = c[i] - d[i]
        a[i] = ab_sum + cd_sum
        b[i] = ab_difference + cd_difference
        c[i] = ab_sum - cd_sum
        d[i] = ab_difference - cd_difference


@inlined
def _longest_lane(values: np.ndarray) -> np.float32:
    """The greatest length of the values that share a 16-bit sum: a block's first or second pairs of each four."""
    longest = float32(0)
    for start in range(0, len(values), BLOCK):
        both = second = float32(0)
        for i in range(min(BLOCK, len(values) - start)):
            square = values[uint64(start + i)] * values[uint64(start + i)]
            both += square
            second += square * float32(int32(i) >> 1 & 1)
        longest = max(longest, second, both - second)
    return np.sqrt(longest)
