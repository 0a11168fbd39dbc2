"""Linear layers in int8: which instructions this processor has for them, and weights packed for those."""

import logging
import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numba import config
from numba.core.codegen import get_host_cpu_features

from seq2seq import ModelError
from seq2seq.engine.balancing import balance
from seq2seq.engine.compiling import follow_torch_threads, read_only
from seq2seq.engine.kernels import add_product
from seq2seq.engine.quantising import BLOCK, NO_LIMIT, quantise
from seq2seq.engine.tiles import PANEL_VECTORS, STEP, WEIGHT_OFFSETS, multiplier
from seq2seq.engine.vectors import CACHE_LINE

log = logging.getLogger(__name__)

KERNELS_VARIABLE = "PARL_KERNELS"  # names the instructions to use, in place of the best that the processor has

_ROWS_AT_ONCE = 1024  # of a weight matrix, while it is packed; a multiple of every panel's outputs


class Limits(NamedTuple):
    """What quantising must keep to."""

    largest_code: int
    longest_lane: int


_FULL_RANGE = Limits(127, NO_LIMIT)
# For sums in 16 bits. Rounding adds under 3 to a lane's length, and (253 + 3) * (124 + 3) < 2**15.
_NARROW_INPUTS = Limits(127, 253)
_NARROW_WEIGHTS = Limits(63, 124)


@dataclass(frozen=True)
class Kernels:
    """A set of instructions for int8 products. All with VNNI give the same results, and so do all without."""

    name: str
    bits: int  # of a vector
    vnni: bool

    @property
    def input_limits(self) -> Limits:
        """The limits on a token's codes."""
        return _FULL_RANGE if self.vnni else _NARROW_INPUTS

    @property
    def weight_limits(self) -> Limits:
        """The limits on an output's codes. Without VNNI they have 7 bits."""
        return _FULL_RANGE if self.vnni else _NARROW_WEIGHTS

    def pack(self, weight: torch.Tensor, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Quantise a matrix of outputs by inputs, with each input's weights times its factor.

        Return its panels and each output's scale, padded with zeros.
        """
        panel_outputs = PANEL_VECTORS[self.bits] * self.bits // 32
        outputs = _round_up(len(weight), panel_outputs)
        inputs = _round_up(weight.shape[1], BLOCK)
        panels = _on_cache_lines(outputs * inputs).reshape(-1, panel_outputs * inputs)
        scales = np.zeros(outputs, np.float32)
        centres = read_only(np.zeros_like(factors))
        for start in range(0, outputs, _ROWS_AT_ONCE):
            end = min(start + _ROWS_AT_ONCE, outputs)
            rows = torch.zeros(end - start, weight.shape[1], dtype=torch.float32)
            rows[: len(weight) - start] = weight[start:end]
            codes, scales[start:end] = quantise(rows.numpy(), centres, factors, *self.weight_limits)
            unsigned = codes.view(np.uint8) + np.uint8(WEIGHT_OFFSETS[self.vnni])
            steps = unsigned.view(np.uint32).reshape(-1, panel_outputs, inputs // STEP).transpose(0, 2, 1)
            panels[start // panel_outputs : end // panel_outputs].view(np.uint32).reshape(steps.shape)[:] = steps
        return read_only(panels), read_only(scales)

    def multiply(
        self, codes: np.ndarray, row_scales: np.ndarray, panels: np.ndarray, scales: np.ndarray, biases: np.ndarray
    ) -> np.ndarray:
        """Return quantised inputs times packed weights, plus each output's bias."""
        return multiplier(self.bits, self.vnni)(codes, row_scales, panels, scales, biases)


# The fastest first, each with the sets of LLVM features of which it needs one.
_NEEDS = {
    Kernels("avx512-vnni", 512, vnni=True): [{"avx512bw", "avx512vnni"}],
    Kernels("avx-vnni", 256, vnni=True): [{"avxvnni"}, {"avx512vl", "avx512vnni"}],
    Kernels("avx512", 512, vnni=False): [{"avx512bw"}],
    Kernels("avx2", 256, vnni=False): [{"avx2"}],
}


class Packed(NamedTuple):
    """The arrays of a linear layer in int8."""

    panels: np.ndarray
    scales: np.ndarray  # of the outputs
    biases: np.ndarray  # the centres' exact product
    centres: np.ndarray  # of the input channels
    factors: np.ndarray  # of the input channels
    massive: np.ndarray  # the input channels that stay in float32
    massive_weights: np.ndarray  # for each of those, a row with a weight for each output


@dataclass(frozen=True)
class Int8Linear:
    """A linear layer. Calling it overwrites its input."""

    kernels: Kernels
    packed: Packed

    @classmethod
    def fit(cls, kernels: Kernels, weight: torch.Tensor, sample: np.ndarray) -> "Int8Linear":
        """Convert a matrix of outputs by inputs, for inputs that are like the rows of `sample`."""
        centres = np.median(sample, axis=0)
        input_factors, weight_factors, massive = balance(sample - centres, _column_squares(weight))
        centres[massive] = 0
        panels, scales = kernels.pack(weight, read_only(weight_factors))
        biases = np.zeros_like(scales)
        biases[: len(weight)] = np.concatenate([np.einsum("ij,j->i", rows, centres) for rows in _in_float32(weight)])
        massive_weights = weight[:, massive].T.float().numpy().copy()
        arrays = panels, scales, biases, centres, input_factors, massive, massive_weights
        return cls(kernels, Packed(*map(read_only, arrays)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return each row of `x` times the weights."""
        panels, scales, biases, centres, factors, massive, massive_weights = self.packed
        massive_inputs = x.take(massive, axis=1)
        codes, row_scales = quantise(x, centres, factors, *self.kernels.input_limits)
        values = self.kernels.multiply(codes, row_scales, panels, scales, biases)
        outputs = massive_weights.shape[1]
        if len(scales) > outputs:
            values = np.ascontiguousarray(values[:, :outputs])
        if len(massive):
            add_product(values, massive_inputs, massive_weights)
        return values


def available_kernels() -> list[Kernels]:
    """Return the kernels that this processor can run, the fastest first. On ARM there are none."""
    listed = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    features = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    return [kernels for kernels, choices in _NEEDS.items() if any(needed <= features for needed in choices)]


def choose_kernels() -> Kernels | None:
    """Return the fastest kernels that give a right product here, or None. Falling back is reported once."""
    return _choose(os.environ.get(KERNELS_VARIABLE, ""))


@cache
def _choose(name: str) -> Kernels | None:
    follow_torch_threads()  # before the first kernel runs, which would give torch a thread for each core
    candidates = available_kernels()
    if name:
        names = [kernels.name for kernels in candidates]
        if name not in names:
            raise ModelError(f"{KERNELS_VARIABLE} is '{name}', but this processor has: {', '.join(names) or 'none'}.")
        candidates = candidates[names.index(name) :]
    chosen = next(filter(_multiplies_rightly, candidates), None)
    if not candidates:
        log.warning(
            "int8 needs an x86 processor with AVX2, and this is %s: using fp32, which takes four times the memory.",
            platform.machine(),
        )
    elif chosen != candidates[0]:
        instead = chosen.name if chosen else "fp32"
        log.warning("The %s kernels failed their check on this machine: using %s.", candidates[0].name, instead)
    return chosen


def _multiplies_rightly(kernels: Kernels) -> bool:
    """Whether a small product equals NumPy's exactly."""
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((2 * BLOCK, 2 * BLOCK), np.float32)
    x = rng.standard_normal((11, 2 * BLOCK), np.float32)
    zeros = read_only(np.zeros(2 * BLOCK, np.float32))
    ones = read_only(np.ones(2 * BLOCK, np.float32))
    try:
        panels, scales = kernels.pack(torch.from_numpy(weight), ones)
        codes, row_scales = quantise(x, zeros, ones, *kernels.input_limits)
        found = kernels.multiply(codes, row_scales, panels, scales, zeros)
    except Exception:  # Numba and LLVM have many kinds of error
        log.debug("The %s kernels cannot be compiled.", kernels.name, exc_info=True)
        return False
    weight_codes, _ = quantise(weight, zeros, ones, *kernels.weight_limits)
    exact = codes.astype(np.int32) @ weight_codes.astype(np.int32).T
    return np.array_equal(found, exact.astype(np.float32) * np.outer(row_scales, scales))


def _column_squares(weight: torch.Tensor) -> np.ndarray:
    return np.sum([np.einsum("ij,ij->j", rows, rows) for rows in _in_float32(weight)], axis=0)


def _in_float32(weight: torch.Tensor) -> Iterator[np.ndarray]:
    """A matrix in pieces for `einsum`, whose sums, unlike those of torch or `matmul`, never change with the threads."""
    return (rows.float().numpy() for rows in weight.split(_ROWS_AT_ONCE))


def _round_up(number: int, unit: int) -> int:
    return number + -number % unit


def _on_cache_lines(size: int) -> np.ndarray:
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size]
