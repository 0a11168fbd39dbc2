"""Small fitted networks on NumPy arrays. For so little work, torch and BLAS spend the most on waking their threads."""

from typing import Any

import numpy as np
from scipy.special import expit, ndtr
from torch import nn

_ACTIVATIONS: dict[type, Any] = {
    nn.Dropout: lambda x: x,
    nn.GELU: lambda x: x * ndtr(x),
    nn.ReLU: lambda x: np.maximum(x, 0),
    nn.Sigmoid: expit,
}


def infer(network: Any, x: np.ndarray) -> np.ndarray:
    """What a linear layer, or a `Sequential` of such and their activations, gives in evaluation mode."""
    for layer in network if isinstance(network, nn.Sequential) else [network]:
        if isinstance(layer, nn.Linear):
            x = np.einsum("ri,oi->ro", x, layer.weight.numpy(force=True)) + layer.bias.numpy(force=True)
        else:
            x = _ACTIVATIONS[type(layer)](x)
    return x
