"""Sentence embeddings, and the mean of each sentence's context-free word vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from reward_models import RewardError
from reward_models.recent import Recent

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 96
MAX_CHARACTERS = 2000  # of each utterance, cut before it is tokenised
BATCH_TOKENS = 512


class _PackedLinear(nn.Module):
    """The same float32 layer through oneDNN, which on AMD processors is over twice as fast as torch's default."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), BATCH_TOKENS)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.flatten(0, -2)
        # A kernel is compiled and kept for each shape, so there must be few shapes.
        padded = functional.pad(rows, (0, 0, 0, -len(rows) % 32))
        result = torch.ops.mkldnn._linear_pointwise(padded, self._weight, self._bias, "none", [], "")
        return result[: len(rows)].unflatten(0, x.shape[:-1])


class Encoder:
    def __init__(self, name: str = DEFAULT_ENCODER, revision: str | None = None, device: str = "cpu") -> None:
        self.name, self.revision = name, revision
        self._model = _load(name, revision, device).eval()
        self._word_table = self._model[0].auto_model.get_input_embeddings()
        if device == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported():
            for module in list(self._model[0].auto_model.modules()):
                for child_name, child in module.named_children():
                    if type(child) is nn.Linear:
                        setattr(module, child_name, _PackedLinear(child))

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays of unit rows: embeddings and word vectors."""
        tokenizer = self._model.tokenizer
        ids = tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS, split_special_tokens=True)["input_ids"]
        waiting = sorted(range(len(ids)), key=lambda row: len(ids[row]))
        shapes = self._model.get_embedding_dimension(), self._word_table.embedding_dim
        embeddings, word_vectors = (np.empty((len(ids), size), np.float32) for size in shapes)
        while waiting:
            longest = len(ids[waiting[-1]])
            rows = [waiting.pop() for _ in range(min(len(waiting), BATCH_TOKENS // longest))]
            tokens = torch.tensor(
                [ids[row] + [-1] * (longest - len(ids[row])) for row in rows], device=self._model.device
            )
            mask, tokens = (tokens >= 0).long(), tokens.clamp(min=0)
            pooled = self._model({"input_ids": tokens, "attention_mask": mask})["sentence_embedding"]
            embeddings[rows] = functional.normalize(pooled).cpu().numpy()
            word_vectors[rows] = functional.normalize((self._word_table(tokens) * mask[..., None]).sum(1)).cpu().numpy()
        return embeddings, word_vectors


class Memory:
    """Embeddings alone, with the latest remembered, so that each utterance of a dialogue is encoded once."""

    def __init__(self, encoder: Encoder, size: float = 8192) -> None:
        self.encoder = encoder
        self._cache: Recent[str] = Recent(size)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        shortened = [text[:MAX_CHARACTERS] for text in texts]
        return np.stack(self._cache.get(shortened, lambda new: list(map(np.copy, self.encoder(new)[0]))))


def _load(name: str, revision: str | None, device: str) -> Any:
    from sentence_transformers import SentenceTransformer

    # The cache first: asking the Hub about files already on disk costs seconds, and minutes without a network.
    for cached in (True, False):
        try:
            return SentenceTransformer(name, revision=revision, device=device, local_files_only=cached)
        except (OSError, ValueError, TypeError) as error:
            cause = str(error).strip().partition("\n")[0][:200]
    raise RewardError(f"Cannot load the sentence encoder '{name}'. Its first use needs a network. Cause: {cause}")
