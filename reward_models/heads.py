"""Small linear heads on one utterance: sentiment, news, tone, empathy and fluency."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from reward_models.layers import infer
from reward_models.text import ORDER_BUCKETS, PHRASE_BUCKETS, opening_features, phrase_features, word_order_features

SENTIMENTS = ("negative", "neutral", "positive")
EMPATHY = ("emotional_reaction", "interpretation", "exploration")


class Heads(nn.Module):
    news_phrases: torch.Tensor
    tone_phrases: torch.Tensor
    word_order: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.sentiment_layer = nn.Linear(size, len(SENTIMENTS))
        self.news_layer = nn.Linear(size, 3)  # bad news, none, good news
        self.empathy_layers = nn.ModuleDict({name: nn.Linear(2 * size, 3) for name in EMPATHY})
        # Sentence embeddings hardly notice word order or a short exclamation, so these read the words themselves.
        self.register_buffer("news_phrases", torch.zeros(PHRASE_BUCKETS, 3))
        self.register_buffer("tone_phrases", torch.zeros(PHRASE_BUCKETS))
        self.register_buffer("word_order", torch.zeros(ORDER_BUCKETS))

    def sentiment(self, embeddings: np.ndarray) -> np.ndarray:
        """From -1 to 1."""
        return _expected_class(infer(self.sentiment_layer, embeddings)) - 1

    def news(self, texts: Sequence[str], embeddings: np.ndarray) -> np.ndarray:
        """From -1 (bad) to 1 (good). Sentiment misses news told without feeling words, such as "The vet rang"."""
        phrases = np.stack([_look_up(self.news_phrases, phrase_features(text)) for text in texts])
        return _expected_class(infer(self.news_layer, embeddings) + phrases) - 1

    def tone(self, text: str) -> float:
        """From -1, if it opens like an answer to bad news, to 1 for good news."""
        return float(np.tanh(_look_up(self.tone_phrases, opening_features(text)) / 2))

    def fluency(self, text: str) -> float:
        """Log-odds that the words are in a natural order."""
        return float(_look_up(self.word_order, word_order_features(text)))

    def empathy_levels(self, heard: np.ndarray, replies: np.ndarray) -> np.ndarray:
        """The expected EPITOME level, 0 to 2, for each of EMPATHY."""
        x = empathy_input(heard, replies)
        return np.stack([_expected_class(infer(layer, x)) for layer in self.empathy_layers.values()], 1)


def _look_up(table: torch.Tensor, features: list[int]) -> np.ndarray:
    return table.numpy()[features].sum(0) / max(1, len(features)) ** 0.5


def _expected_class(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return (odds[:, 1] + 2 * odds[:, 2]) / odds.sum(1)


def empathy_input(heard: np.ndarray, replies: np.ndarray) -> np.ndarray:
    # A product of unit vectors is tiny; the factor lets one regularisation strength suit both halves.
    return np.hstack([replies, 8 * heard * replies])
