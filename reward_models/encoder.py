"""Sentence embeddings, and the mean of each sentence's context-free word vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from reward_models import RewardError, lean
from reward_models.recent import Recent

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 96
MAX_CHARACTERS = 2000  # of each utterance, cut before it is tokenised


class Encoder:
    def __init__(self, name: str = DEFAULT_ENCODER, revision: str | None = None, device: str = "cpu") -> None:
        self.name, self.revision = name, revision
        self._model = _load(name, revision, device).eval()
        self._word_table = self._model[0].auto_model.get_input_embeddings()
        (first, *self._pooling), self._device = self._model, self._model.device
        self._bert = None
        if device == "cpu" and lean.available():
            if lean.LeanBert.fits(first.auto_model.config):
                self._bert = lean.LeanBert(first.auto_model)
            else:
                lean.pack_linears(first.auto_model)
        self._sizes = self._model.get_embedding_dimension(), self._word_table.embedding_dim

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays of unit rows: embeddings and word vectors."""
        tokenizer = self._model.tokenizer
        ids = tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS, split_special_tokens=True)["input_ids"]
        waiting = sorted(range(len(ids)), key=lambda row: len(ids[row]))
        embeddings, word_vectors = (np.empty((len(ids), size), np.float32) for size in self._sizes)
        while waiting:
            longest = len(ids[waiting[-1]])
            rows = [waiting.pop() for _ in range(min(len(waiting), lean.BATCH_TOKENS // longest))]
            tokens = torch.tensor([ids[row] + [-1] * (longest - len(ids[row])) for row in rows], device=self._device)
            mask, tokens = (tokens >= 0).long(), tokens.clamp(min=0)
            embeddings[rows] = functional.normalize(self._pooled(tokens, mask)).cpu().numpy()
            word_vectors[rows] = functional.normalize((self._word_table(tokens) * mask[..., None]).sum(1)).cpu().numpy()
        return embeddings, word_vectors

    def _pooled(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        features = {"input_ids": tokens, "attention_mask": mask}
        if self._bert is None:
            return self._model(features)["sentence_embedding"]
        features["token_embeddings"] = self._bert(tokens, mask)
        for module in self._pooling:
            features = module(features)
        return features["sentence_embedding"]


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
