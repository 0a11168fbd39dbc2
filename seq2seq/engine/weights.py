"""A model's weights as the engine uses them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from seq2seq.engine.architecture import Architecture
from seq2seq.engine.compiling import read_only

Linear = Callable[[np.ndarray], np.ndarray]

_BFLOAT16_SHIFT = 16  # a bfloat16 is the upper half of a float32


@dataclass(frozen=True)
class Layer:
    """One layer's weights, in the order of their use."""

    attention_norm: np.ndarray
    qkv: Linear
    qkv_bias: np.ndarray | None
    head_norms: np.ndarray | None  # a row for each head of the queries and keys
    out: Linear
    mlp_norm: np.ndarray
    gate_up: Linear
    down: Linear


@dataclass(frozen=True)
class Weights:
    """A whole model's weights. They never change, so several engines may share them."""

    architecture: Architecture
    precision: str
    embeddings: np.ndarray  # a uint16 array holds bfloat16, which NumPy has no type for
    frequencies: np.ndarray  # of the rotary position embedding
    layers: list[Layer]
    final_norm: np.ndarray
    head: Linear

    def embed(self, tokens: np.ndarray) -> np.ndarray:
        """Return the tokens' embeddings in float32."""
        rows = self.embeddings[tokens]
        if rows.dtype == np.uint16:
            return (rows.astype(np.uint32) << _BFLOAT16_SHIFT).view(np.float32)
        return rows.astype(np.float32, copy=False)


def assemble(
    architecture: Architecture, precision: str, arrays: Mapping[str, np.ndarray], linear: Callable[[str], Linear]
) -> Weights:
    """Return the weights that these arrays and the linear layer of each name make up, without copying them."""
    for array in arrays.values():
        read_only(array)
    layers = [
        Layer(
            attention_norm=arrays[f"{number}.attention_norm"],
            qkv=linear(f"{number}.qkv"),
            qkv_bias=arrays.get(f"{number}.qkv_bias"),
            head_norms=arrays.get(f"{number}.head_norms"),
            out=linear(f"{number}.out"),
            mlp_norm=arrays[f"{number}.mlp_norm"],
            gate_up=linear(f"{number}.gate_up"),
            down=linear(f"{number}.down"),
        )
        for number in range(architecture.layers)
    ]
    return Weights(
        architecture,
        precision,
        arrays["embeddings"],
        arrays["frequencies"],
        layers,
        arrays["final_norm"],
        linear("head"),
    )
