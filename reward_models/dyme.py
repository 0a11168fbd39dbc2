"""DYME: predict the metrics of the next human turn. The 2022 rewards are minus a reply's distance to that."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from reward_models.layers import infer
from reward_models.metrics import METRICS

RECENT_TURNS = 3
_COUNT = len(METRICS)


class Dyme(nn.Module):
    low: torch.Tensor
    high: torch.Tensor
    weights: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("low", torch.zeros(_COUNT))
        self.register_buffer("high", torch.ones(_COUNT))
        # The 2022 weights are lost. These average 1 and favour the metrics that are predicted well.
        self.register_buffer("weights", torch.ones(_COUNT))
        inputs = RECENT_TURNS * (_COUNT + 1) + size
        self.network = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, _COUNT), nn.Sigmoid())

    def scale(self, metrics: np.ndarray) -> np.ndarray:
        low, high = self.low.numpy(), self.high.numpy()
        return ((metrics - low) / np.maximum(high - low, 1e-6)).clip(0, 1)

    def predict(self, recent: np.ndarray, last_embeddings: np.ndarray) -> np.ndarray:
        return infer(self.network, dyme_input(recent, last_embeddings))


def dyme_input(recent: np.ndarray, last_embeddings: np.ndarray) -> np.ndarray:
    """`recent` is dialogues x RECENT_TURNS (newest first) x the scaled metrics and a 1; zeros for a missing turn."""
    return np.hstack([recent.reshape(len(recent), -1), 4 * last_embeddings])


# From the errors and the weights to a distance between 0 and 1.
DISTANCES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "dyme-mse": lambda errors, _: (errors**2).mean(1),
    "dyme-weighted-mse": lambda errors, weights: (weights * errors**2).mean(1),
    "dyme-weighted-rmse": lambda errors, weights: np.sqrt((weights * errors**2).mean(1)),
    "dyme-l1": lambda errors, _: np.abs(errors).mean(1),
}
