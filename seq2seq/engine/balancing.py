"""How a linear layer's input channels are prepared for int8, from a sample of its inputs.

None of these steps changes the product, but each makes its rounding error smaller:

- A channel's usual value is subtracted, and its exact product is added as a bias. Times the rounded weights, it would
  give every token the same error, which no averaging removes.
- A channel is scaled down and its weights up, or the reverse, until the two are equally large.
- Massive channels stay in float32. On an input's first token they can be hundreds of times the rest, and the last
  layers subtract again what they added, which would leave little but the rounding error.
"""

from typing import NamedTuple

import numpy as np

MOST_MASSIVE = 8  # channels of one layer; each takes a pass over the outputs

_INPUT_FLOOR = 0.25  # of the mean square, since a channel that is quiet in the sample need not always be
_WEIGHT_FLOOR = 1e-4  # keeps a channel without weights from a division by zero
_TINY = 1e-30


class Balance(NamedTuple):
    """What each channel's inputs and weights are multiplied by. For the massive channels, both factors are zero."""

    input_factors: np.ndarray
    weight_factors: np.ndarray
    massive: np.ndarray


def balance(sample: np.ndarray, weight_squares: np.ndarray) -> Balance:
    """Return the balance for a sample of inputs less their usual values, and each channel's sum of squared weights."""
    squares = np.square(sample, dtype=np.float64)
    massive = _massive_channels(squares * weight_squares)
    squares[:, massive] = 0
    input_sizes = _relative(squares).mean(axis=0) + _INPUT_FLOOR
    weight_sizes = _relative(weight_squares) + _WEIGHT_FLOOR
    input_factors = ((weight_sizes / input_sizes) ** 0.25).astype(np.float32)
    weight_factors = 1 / input_factors
    input_factors[massive] = weight_factors[massive] = 0
    return Balance(input_factors, weight_factors, massive)


def _massive_channels(effects: np.ndarray) -> np.ndarray:
    """The channels that have more effect in some row than all of them together have in a usual row."""
    peaks = effects.max(axis=0)
    largest = np.argsort(-peaks, kind="stable")[:MOST_MASSIVE]
    return largest[peaks[largest] > np.median(effects.sum(axis=1))]


def _relative(squares: np.ndarray) -> np.ndarray:
    """Each row over its mean."""
    return squares / (squares.mean(axis=-1, keepdims=True) + _TINY)
