"""What has been learnt from logged outcomes, as a policy: each prompt's probability for a message."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from parl.learners.outcome_model import CONSTANT, COORDINATES, PREFERRED
from parl.storage.tensors import Tensors

DEFAULT_EXPLORE = 0.005  # the share of turns that is spread evenly over the prompts, however sure the bandit is
FIRST_EXPLORE = 0.5  # the same share while there is nothing to learn from
# Both are in standard deviations of a prompt's outcome among the draws. Thompson sampling has 0 and 1, and explores
# more than pays, since the variety of the messages does some of the exploring by itself.
OPTIMISM = 0.85  # by which each prompt is taken to be better than expected
SPREAD = 0.15  # of the draws around that


@dataclass(frozen=True, eq=False)
class Bandit:
    """Optimistic Thompson sampling with a fixed set of draws, so that every probability is known exactly.

    Prompts are positions in the list of their names. `preferred` holds, for each row, the prompt that the starting
    policy picks. How much that is worth is learnt like everything else.
    """

    centre: np.ndarray  # [embedding]
    axes: np.ndarray  # [coordinates, embedding]
    mean: np.ndarray  # the expected weights, as [prompts, features]
    draws: np.ndarray  # plausible weights, as [draws, prompts, features]; none before the first fit

    @classmethod
    def untrained(cls, prompt_count: int) -> Self:
        """Return the bandit that follows the starting policy, and explores evenly."""
        return cls(np.zeros(0), np.zeros((0, 0)), np.zeros((prompt_count, 0)), np.zeros((0, prompt_count, 0)))

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        """Return the bandit that `tensors` stored."""
        return cls(*(tensors[field.name] for field in fields(cls)))

    def tensors(self) -> Tensors:
        """Return the arrays to store."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_trained(self) -> bool:
        """Whether any outcome has been learnt from."""
        return len(self.draws) > 0

    def probabilities(
        self, embeddings: np.ndarray, preferred: np.ndarray, explore: float = DEFAULT_EXPLORE
    ) -> np.ndarray:
        """Return the share of the draws that each prompt wins, as [rows, prompts], above `explore / prompts`."""
        prompt_count = len(self.mean)
        if self.is_trained:
            expected = self._scores(self.mean[None], embeddings, preferred)
            departures = self._scores(self.draws, embeddings, preferred) - expected
            winners = (expected + OPTIMISM * departures.std(1, keepdims=True) + SPREAD * departures).argmax(2)
        else:
            winners = np.asarray(preferred)[:, None]
            explore = max(explore, FIRST_EXPLORE)
        wins = np.array([np.bincount(row, minlength=prompt_count) for row in winners]).reshape(-1, prompt_count)
        return (1 - explore) * wins / winners.shape[1] + explore / prompt_count

    def best(self, embeddings: np.ndarray, preferred: np.ndarray) -> np.ndarray:
        """Return the prompt with the best expected outcome for each row."""
        if not self.is_trained:
            return np.asarray(preferred)
        return self.expected(embeddings, preferred).argmax(1)

    def expected(self, embeddings: np.ndarray, preferred: np.ndarray) -> np.ndarray:
        """Return how much better than usual each prompt should do, as [rows, prompts], in standard deviations."""
        if not self.is_trained:
            return np.zeros((len(embeddings), len(self.mean)))
        return self._scores(self.mean[None], embeddings, preferred)[:, 0]

    def linear_scores(self, preferred: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight and bias that score embeddings as `best` does, where one prompt is always preferred."""
        weight = self.mean[:, COORDINATES] @ self.axes
        bias = self.mean[:, CONSTANT] - weight @ self.centre
        bias[preferred] += self.mean[preferred, PREFERRED]
        return weight, bias

    def _scores(self, weights: np.ndarray, embeddings: np.ndarray, preferred: np.ndarray) -> np.ndarray:
        """Return each prompt's score under each set of weights, as [rows, sets, prompts]."""
        rows = np.arange(len(embeddings))
        features = features_of(embeddings, self.centre, self.axes, is_preferred=np.zeros(len(rows), bool))
        scores = np.tensordot(features, weights, (1, 2))
        scores[rows, :, preferred] += weights[:, preferred, PREFERRED].T
        return scores


def features_of(embeddings: np.ndarray, centre: np.ndarray, axes: np.ndarray, is_preferred: np.ndarray) -> np.ndarray:
    """Return the rows that the outcome model sees."""
    coordinates = (embeddings - centre) @ axes.T
    return np.column_stack([np.ones(len(embeddings)), is_preferred, coordinates]).astype(np.float32)
