"""Float32 encoders on x86: oneDNN's products, which on AMD are over twice as fast as torch's, and few Python calls."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

BATCH_TOKENS = 512


def available() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()


def _padded(rows: torch.Tensor) -> torch.Tensor:
    """A kernel is compiled and kept for each shape, so there must be few shapes."""
    return functional.pad(rows, (0, 0, 0, -len(rows) % (4 if len(rows) < 32 else 32)))


class PackedLinear(nn.Module):
    """One or more layers that read the same input, as one."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        weight = torch.cat([layer.weight.detach() for layer in layers])
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, BATCH_TOKENS)
        self._bias = None if layers[0].bias is None else torch.cat([layer.bias.detach() for layer in layers])

    def product(self, rows: torch.Tensor, gelu: bool = False) -> torch.Tensor:
        after: Any = ("gelu", [], "none") if gelu else ("none", [], "")
        return torch.ops.mkldnn._linear_pointwise.default(rows, self._weight, self._bias, *after)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.flatten(0, -2)
        return self.product(_padded(rows))[: len(rows)].unflatten(0, x.shape[:-1])


def pack_linears(model: nn.Module) -> None:
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear:
                setattr(module, name, PackedLinear(child))


def is_plain_bert(model: Any) -> bool:
    """Whether a sentence-transformers model is a stock BERT whose tokens are averaged."""
    config, kinds = model[0].auto_model.config, [type(module).__name__ for module in model]
    averaged = kinds[1:] in (["Pooling"], ["Pooling", "Normalize"]) and model[1].pooling_mode == "mean"
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return averaged and absolute and config.model_type == "bert" and config.hidden_act == "gelu"


class LeanBert:
    """For one short sentence, the stock model spends as long in Python as on arithmetic."""

    def __init__(self, model: Any) -> None:
        self._embeddings, self._heads = model.embeddings, model.config.num_attention_heads
        self._layers = [
            (
                PackedLinear(each.attention.self.query, each.attention.self.key, each.attention.self.value),
                *map(PackedLinear, (each.attention.output.dense, each.intermediate.dense, each.output.dense)),
                each.attention.output.LayerNorm,
                each.output.LayerNorm,
            )
            for each in model.encoder.layer
        ]

    def __call__(self, tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The last hidden states of sentences that are padded at their ends."""
        count, visible = tokens.size, torch.from_numpy(np.arange(tokens.shape[1]) < lengths[:, None, None, None])
        x = _padded(self._embeddings(torch.from_numpy(tokens)).flatten(0, 1))
        for inputs, out, up, down, first_norm, second_norm in self._layers:
            query, key, value = inputs.product(x)[:count].view(*tokens.shape, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value, visible)
            x = first_norm.forward(x + out.product(_padded(attended.transpose(1, 2).reshape(count, -1))))
            x = second_norm.forward(x + down.product(up.product(x, gelu=True)))
        return x[:count].unflatten(0, tokens.shape).numpy()
