"""Linear layers in float32: through oneDNN where torch's private operators for it work, else through `matmul`."""

import logging
from functools import cache

import numpy as np
import torch

from seq2seq.engine.int8 import available_kernels

log = logging.getLogger(__name__)

_USUAL_ROWS = 384  # oneDNN lays the weights out for this many
_UNPADDED_ROWS = 4
_FINELY_PADDED_ROWS = 64


class _PlainLinear:
    def __init__(self, weight: torch.Tensor) -> None:
        self._weight = weight

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (torch.from_numpy(x) @ self._weight.T).numpy()


class _OneDnnLinear:
    def __init__(self, weight: torch.Tensor) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        rows = len(x)
        padding = _padding(rows)
        if padding:
            x = np.vstack([x, np.zeros((padding, x.shape[1]), np.float32)])
        values = torch.ops.mkldnn._linear_pointwise(torch.from_numpy(x), self._weight, None, "none", [], "")
        return values.numpy()[:rows]


def float32_linear(weight: torch.Tensor) -> _PlainLinear | _OneDnnLinear:
    """Return a linear layer without a bias, for a matrix of outputs by inputs."""
    kind = _OneDnnLinear if _onednn_works() else _PlainLinear
    return kind(weight.to(torch.float32, copy=True))


def _padding(rows: int) -> int:
    """How many rows to add. oneDNN compiles and keeps a kernel for each shape, so there must be few shapes."""
    if rows <= _UNPADDED_ROWS:
        return 0
    return -rows % (8 if rows <= _FINELY_PADDED_ROWS else 16)


@cache
def _onednn_works() -> bool:
    """Whether its operators exist and give a right product. They are used only on x86 processors with AVX2."""
    if not available_kernels():
        return False
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((48, 64), np.float32)
    x = rng.standard_normal((5, 64), np.float32)
    try:
        works = np.allclose(_OneDnnLinear(torch.from_numpy(weight))(x), x @ weight.T, atol=1e-3)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        works = False
    if not works:
        log.warning("The oneDNN operators of torch %s failed their check: using its slower matmul.", torch.__version__)
    return works
