"""The classifier behind the `default` reward: is this the real next human turn, or one of the wrong kinds?"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from reward_models.metrics import METRICS, Dialogue, Utterance, mean_embedding

CUES = 13
FEATURES = 2 * len(METRICS) + CUES
_MATCH_SIZE = 128


class Discriminator(nn.Module):
    """Two towers match the dialogue with the reply, as ConveRT did; a head weighs that against the metrics."""

    def __init__(self, size: int) -> None:
        super().__init__()

        def tower(inputs: int) -> nn.Module:
            return nn.Sequential(
                nn.Dropout(0.15), nn.Linear(inputs, 384), nn.GELU(), nn.Dropout(0.3), nn.Linear(384, _MATCH_SIZE)
            )

        self.dialogue_tower, self.reply_tower = tower(3 * size), tower(size)
        self.scale = size**0.5
        self.standardise = nn.BatchNorm1d(FEATURES, affine=False)
        self.head = nn.Sequential(
            nn.Linear(FEATURES + 2 * _MATCH_SIZE + 1, 128), nn.GELU(), nn.Dropout(0.1), nn.Linear(128, 64), nn.GELU(),
            nn.Linear(64, 1),
        )  # fmt: skip

    def towers(self, dialogues: torch.Tensor, replies: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.dialogue_tower(self.scale * dialogues), self.reply_tower(self.scale * replies)

    def forward(self, dialogues: torch.Tensor, replies: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        """Log-odds of being real, from the towers' outputs and `reply_features`."""
        product = dialogues * replies
        match = product.sum(1, keepdim=True) / _MATCH_SIZE**0.5
        return self.head(torch.cat([self.standardise(features), product, replies, match], 1))[:, 0]


def dialogue_vectors(dialogues: Sequence[Dialogue]) -> np.ndarray:
    """The last utterance, the replier's own last one, and the mean of all."""
    return np.stack(
        [
            np.concatenate([d[-1].embedding, d[-2].embedding if len(d) > 1 else 0 * d[-1].embedding, mean_embedding(d)])
            for d in dialogues
        ]
    )


def reply_features(
    dialogues: Sequence[Dialogue], replies: Sequence[Utterance], scaled_metrics: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    return np.hstack([scaled_metrics, predicted, np.array(list(map(_cues, dialogues, replies)), np.float32)])


def _cues(dialogue: Dialogue, reply: Utterance) -> list[float]:
    """What the DYME metrics miss: copied phrases, word order, and news met with the wrong feeling."""

    def trigrams(utterance: Utterance) -> list[tuple[str, ...]]:
        return list(zip(utterance.words, utterance.words[1:], utterance.words[2:], strict=False))

    def copied_from(earlier: Dialogue) -> float:
        return max((len(own.intersection(trigrams(u))) / max(1, len(own)) for u in earlier), default=0)

    def closest(earlier: Dialogue) -> float:
        return max((float(reply.embedding @ u.embedding) for u in earlier), default=0)

    own = set(trigrams(reply))
    theirs, mine = dialogue[::-2], dialogue[-2::-2]
    last = dialogue[-1]
    return [
        copied_from(theirs),
        copied_from(mine),
        closest(theirs),
        closest(mine),
        1 - len(own) / len(trigrams(reply)) if own else 0,
        float(np.clip(reply.fluency, -6, 4)),
        reply.tone,
        last.news,
        reply.tone * last.news,
        reply.sentiment * last.news,
        reply.tone * theirs[-1].news,
        last.sentiment,
        last.question,
    ]
