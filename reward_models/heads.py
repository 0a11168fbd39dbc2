"""Small heads on one utterance: sentiment, good or bad news, empathy and fluency."""

import numpy as np
import torch
from torch import nn

from reward_models.text import NGRAM_BUCKETS, word_order_features

SENTIMENTS = ("negative", "neutral", "positive")
EMPATHY = ("emotional_reaction", "interpretation", "exploration")


class Heads(nn.Module):
    word_order: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.sentiment = nn.Linear(size, len(SENTIMENTS))
        # Sentiment misses news told without feeling words ("The vet rang this morning").
        self.news = nn.Linear(size, 1)
        self.empathy = nn.ModuleDict({name: nn.Linear(2 * size, 3) for name in EMPATHY})
        # Sentence embeddings hardly notice word order, so fluency is read from the words themselves.
        self.register_buffer("word_order", torch.zeros(NGRAM_BUCKETS))

    @torch.no_grad()
    def moods(self, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities of SENTIMENTS, and the news from -1 (bad) to 1 (good)."""
        x = torch.from_numpy(embeddings)
        return self.sentiment(x).softmax(1).numpy(), (2 * self.news(x)[:, 0].sigmoid() - 1).numpy()

    @torch.no_grad()
    def empathy_levels(self, heard: np.ndarray, replies: np.ndarray) -> np.ndarray:
        """The expected EPITOME level, 0 to 2, for each of EMPATHY."""
        x = torch.from_numpy(empathy_input(heard, replies))
        return torch.stack([head(x).softmax(1) @ torch.arange(3.0) for head in self.empathy.values()], 1).numpy()

    def fluency(self, text: str) -> float:
        """Log-odds that the words are in a natural order."""
        features = word_order_features(text)
        return float(self.word_order.numpy()[features].sum() / np.sqrt(len(features)))


def empathy_input(heard: np.ndarray, replies: np.ndarray) -> np.ndarray:
    # A product of unit vectors is tiny; the factor lets one regularisation strength suit both halves.
    return np.hstack([replies, 8 * heard * replies])
