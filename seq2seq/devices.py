"""Choosing a device and a number format for it."""

import ctypes
import platform

import torch

from seq2seq import ModelError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def pick_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, there in present.items() if there)
    if not present.get(name.partition(":")[0]):
        usable = ", ".join(kind for kind, there in present.items() if there)
        raise ModelError(f"Device '{name}' is not available here. Use --device auto, or one of: {usable}.")
    return torch.device(name)


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Stop glibc from handing large tensors back to the kernel, only to fault them in again a step later."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
