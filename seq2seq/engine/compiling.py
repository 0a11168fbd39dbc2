"""How Numba compiles and runs the engine's kernels."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

Compiled = Callable[..., Any]


def kernel(function: Compiled) -> Compiled:
    """Compile a function whose `prange` loops use every thread, and keep the machine code on disk where possible.

    Numba tries the package's folder and then the user's cache. If both are read-only, each process compiles anew.
    """
    options = {"parallel": True, "fastmath": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def inlined(function: Compiled) -> Compiled:
    """Compile a function as part of each kernel that calls it."""
    return numba.njit(inline="always", fastmath=True, error_model="numpy")(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Mark an array as read-only, as those in the weight cache are. Numba would otherwise compile a kernel for each."""
    array.flags.writeable = False
    return array


def follow_torch_threads() -> None:
    """Give the kernels as many threads as torch has."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # Numba's first start resets the OpenMP pool that the two may share
