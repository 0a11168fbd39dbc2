"""From a model's tensors to the engine's weights, one matrix at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from seq2seq.engine.architecture import EMBEDDINGS, FINAL_NORM, HEAD, Architecture
from seq2seq.engine.float32 import float32_linear
from seq2seq.engine.int8 import Int8Linear, Kernels, Packed
from seq2seq.engine.network import Network, Step
from seq2seq.engine.weights import Weights, assemble

# Matrices that read the same input are stacked, and multiplied as one.
_STACKS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}
_SAMPLE_TOKENS = 128
# Any ordinary text serves, since the channels that are large are much the same for all.
_SAMPLE = """The library on the corner opens at nine, and it lends about 2,400 books a month.
"Have you read this one?" she asked. "I couldn't put it down, although the ending made me sad."
No, I haven't. What is it about? My brother said that he would send me a copy last week, but it never came!
To find the average, add the numbers and divide by how many there are: (3 + 5 + 10) / 3 = 6.
Thank you for your help. Please let me know if there is anything else that we should do before Friday."""


@dataclass(frozen=True)
class Converter:
    """Turns the tensors of a transformers model into the engine's weights, and keeps no reference to them."""

    architecture: Architecture
    tensors: Mapping[str, torch.Tensor]
    frequencies: np.ndarray
    encode: Callable[[str], list[int]]

    def float32_weights(self) -> Weights:
        """Return the exact weights."""
        arrays = dict(self._other_arrays())
        return assemble(self.architecture, "fp32", arrays, lambda name: float32_linear(self._matrix(name)))

    def int8_arrays(self, kernels: Kernels) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the named arrays that `int8_weights` takes. Only one layer is in memory at a time.

        A sample text goes through the model, and each matrix is fitted to the inputs that reach it.
        """

        def fit_and_multiply(name: str, x: np.ndarray) -> np.ndarray:
            linear = Int8Linear.fit(kernels, self._matrix(name), x)
            fitted.update({f"{name}.{field}": array for field, array in linear.packed._asdict().items()})
            return linear(x)

        fitted: dict[str, np.ndarray] = {}
        others = dict(self._other_arrays())
        weights = assemble(self.architecture, "int8", others, lambda name: partial(fit_and_multiply, name))
        network = Network(weights, _SAMPLE_TOKENS)
        path = np.arange(_SAMPLE_TOKENS, dtype=np.int32)
        for depth, states in enumerate(network.layer_states(self._sample_steps(), path[None]), 1):
            if depth == len(weights.layers):
                weights.head(network.final_norm(states))
            yield from fitted.items()
            fitted.clear()
        yield from others.items()

    def _sample_steps(self) -> np.ndarray:
        """The sample's tokens. A tokenizer may know more tokens than its model, or none of the sample's words."""
        known = [token for token in self.encode(_SAMPLE) if token < self.architecture.vocabulary]
        tokens = known[:_SAMPLE_TOKENS] or [0]
        return np.array([Step(token, 0, position) for position, token in enumerate(tokens)], np.int32)

    def _matrix(self, name: str) -> torch.Tensor:
        if name == "head":
            return self.tensors[HEAD if HEAD in self.tensors else EMBEDDINGS]
        number, stack = name.split(".")
        return torch.cat([self.tensors[f"model.layers.{number}.{part}.weight"] for part in _STACKS[stack]])

    def _other_arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        shape = self.architecture
        for number in range(shape.layers):
            layer = f"model.layers.{number}"
            yield f"{number}.attention_norm", self._vector(f"{layer}.input_layernorm.weight")
            yield f"{number}.mlp_norm", self._vector(f"{layer}.post_attention_layernorm.weight")
            if shape.qkv_bias:
                biases = [self._vector(f"{layer}.{part}.bias") for part in _STACKS["qkv"]]
                yield f"{number}.qkv_bias", np.concatenate(biases)
            if shape.normed_heads:
                queries = [self._vector(f"{layer}.self_attn.q_norm.weight")] * shape.heads
                keys = [self._vector(f"{layer}.self_attn.k_norm.weight")] * shape.kv_heads
                yield f"{number}.head_norms", np.stack(queries + keys)
        yield "final_norm", self._vector(FINAL_NORM)
        yield "frequencies", self.frequencies
        embeddings = self.tensors[EMBEDDINGS]
        if embeddings.dtype == torch.bfloat16:
            embeddings = embeddings.view(torch.uint16)
        yield "embeddings", embeddings.numpy().copy()

    def _vector(self, name: str) -> np.ndarray:
        return self.tensors[name].float().numpy().copy()


def int8_weights(architecture: Architecture, kernels: Kernels, arrays: Mapping[str, np.ndarray]) -> Weights:
    """Return the weights that lie in the arrays of `Converter.int8_arrays`, without copying them."""

    def linear(name: str) -> Int8Linear:
        return Int8Linear(kernels, Packed(*(arrays[f"{name}.{field}"] for field in Packed._fields)))

    return assemble(architecture, "int8", arrays, linear)
