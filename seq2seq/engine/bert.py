"""A BERT encoder on the engine's int8 products, for where one sentence must be read in a few milliseconds."""

from typing import Any

import numpy as np
import torch
from numba import float32, prange, uint64

from seq2seq.engine.kernels import exp, kernel
from seq2seq.engine.network import follow_torch_threads, int8_linear, padded


@kernel
def _add_and_norm(hidden: Any, update: Any, scale: Any, bias: Any, norm: Any, epsilon: Any) -> np.ndarray:
    """`hidden` becomes the layer norm of the sum. A copy is returned, since a product overwrites its input."""
    rows, width = hidden.shape
    out = np.empty((rows, width), np.float32)
    for row in prange(rows):
        total = squares = float32(0)
        factor = scale[row]
        for i in range(width):
            value = hidden[row, i] + update[row, i] * factor + bias[i]
            out[row, i] = value
            total += value
            squares += value * value
        mean = total / float32(width)
        factor = float32(1) / np.sqrt(squares / float32(width) - mean * mean + epsilon)
        for i in range(width):
            hidden[row, i] = out[row, i] = (out[row, i] - mean) * factor * norm[0, i] + norm[1, i]
    return out


@kernel
def _gelu(values: Any, scale: Any, bias: Any) -> np.ndarray:
    """In the form with tanh, which is far closer to the exact one than int8 can tell."""
    out = np.empty_like(values)
    for row in prange(len(values)):
        factor = scale[row]
        for i in range(len(bias)):
            x = values[row, i] * factor + bias[i]
            out[row, i] = x / (float32(1) + exp(-x * (float32(1.5957691) + float32(0.07135482) * x * x)))
    return out


@kernel
def _attend(values: Any, scale: Any, bias: Any, lengths: Any, longest: int, heads: int) -> np.ndarray:
    """Each sentence takes `longest` rows. A row of `values` holds a token's queries, keys and values."""
    width = len(bias) // 3
    size = width // heads
    out = np.zeros((len(values), width), np.float32)
    for task in prange(len(lengths) * heads):
        first, count, column = task // heads * longest, lengths[task // heads], task % heads * size
        parts, weights = np.empty((3, count, size), np.float32), np.empty(count, np.float32)
        for part in range(3):
            for token in range(count):
                for i in range(size):
                    place = uint64(part * width + column + i)
                    parts[part, token, i] = values[first + token, place] * scale[first + token] + bias[place]
        for token in range(count):
            for other in range(count):
                match = float32(0)
                for i in range(size):
                    match += parts[0, token, i] * parts[1, other, i]
                weights[other] = match / np.sqrt(float32(size))
            highest, total = weights.max(), float32(0)
            for other in range(count):
                weights[other] = exp(weights[other] - highest)
                total += weights[other]
            for other in range(count):
                share = weights[other] / total
                for i in range(size):
                    out[first + token, uint64(column + i)] += share * parts[2, other, i]
    return out


class _Linear:
    """One or more layers that read the same input. It gives what the kernels take: values, their scale, the bias."""

    def __init__(self, *layers: Any) -> None:
        self._product = int8_linear(torch.cat([layer.weight for layer in layers]))
        self._bias = torch.cat([layer.bias for layer in layers]).numpy()

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        padding = (padded(len(x)) - len(x)) * self._product.needs_padding
        values, scale = self._product(np.vstack([x, np.zeros((padding, x.shape[1]), np.float32)]) if padding else x)
        return values[: len(x)], scale, self._bias


class Int8Bert:
    """A sentence's result does not depend on what shares its batch."""

    def __init__(self, model: Any) -> None:
        def norm(module: Any) -> tuple[np.ndarray, np.float32]:
            return torch.stack([module.LayerNorm.weight, module.LayerNorm.bias]).numpy(), np.float32(
                module.LayerNorm.eps
            )

        follow_torch_threads()
        inputs, self._heads = model.requires_grad_(False).embeddings, model.config.num_attention_heads
        self._words, self._positions = inputs.word_embeddings.weight.numpy(), inputs.position_embeddings.weight.numpy()
        self._segment, self._norm = inputs.token_type_embeddings.weight[0].numpy(), norm(inputs)
        self._layers: list[Any] = [
            (
                _Linear(each.attention.self.query, each.attention.self.key, each.attention.self.value),
                *map(_Linear, (each.attention.output.dense, each.intermediate.dense, each.output.dense)),
                norm(each.attention.output),
                norm(each.output),
            )
            for each in model.encoder.layer
        ]

    def __call__(self, tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The last hidden states of sentences that are padded at their ends."""
        follow_torch_threads()
        hidden = (self._words[tokens] + self._positions[: tokens.shape[1]]).reshape(tokens.size, -1)
        x = _add_and_norm(hidden, hidden.copy(), np.zeros(len(hidden), np.float32), self._segment, *self._norm)
        for inputs, out, up, down, first_norm, second_norm in self._layers:
            attended = _attend(*inputs(x), lengths, tokens.shape[1], self._heads)
            x = _add_and_norm(hidden, *out(attended), *first_norm)
            x = _add_and_norm(hidden, *down(_gelu(*up(x))), *second_norm)
        return x.reshape(*tokens.shape, -1)
