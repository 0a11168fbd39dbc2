"""History -> the vector that the policy sees. Training and serving both build it here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from parl.history import History
from parl.prompts.spaces import principal_axes
from reward_models.discriminator import dialogue_vectors
from reward_models.manners import situation
from reward_models.metrics import METRICS
from reward_models.scorer import Scorer

LIMIT = 5.0
UTTERANCE_AXES, DIALOGUE_AXES = 8, 16
_OWN_METRICS = [METRICS.index(name) for name in ("question", "sentiment")]


class Observer:
    def __init__(self, scorer: Scorer, utterance_axes: Any, dialogue_axes: Any, mean: Any = 0, scale: Any = 1) -> None:
        self.scorer = scorer
        self.utterance_axes, self.dialogue_axes, self.mean, self.scale = (
            np.array(values, np.float32) for values in (utterance_axes, dialogue_axes, mean, scale)
        )

    @classmethod
    def fit(cls, scorer: Scorer, histories: Sequence[History]) -> "Observer":
        utterances, dialogues, _ = parts = _describe(scorer, histories)
        observer = cls(scorer, principal_axes(utterances, UTTERANCE_AXES), principal_axes(dialogues, DIALOGUE_AXES))
        raw = observer._project(*parts)
        # What never varies here (a corpus of openers has no earlier turns) lies between 0 and 1 when it does.
        observer.mean, observer.scale = raw.mean(0), np.where(raw.std(0) > 1e-4, raw.std(0), np.float32(0.3))
        return observer

    @property
    def size(self) -> int:
        return len(self.mean)

    def __call__(self, histories: Sequence[History]) -> np.ndarray:
        return np.clip((self._project(*_describe(self.scorer, histories)) - self.mean) / self.scale, -LIMIT, LIMIT)

    def _project(self, utterances: np.ndarray, dialogues: np.ndarray, plain: np.ndarray) -> np.ndarray:
        return np.hstack([utterances @ self.utterance_axes.T, dialogues @ self.dialogue_axes.T, plain])

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name).tolist() for name in ("utterance_axes", "dialogue_axes", "mean", "scale")}


@torch.no_grad()
def _describe(scorer: Scorer, histories: Sequence[History]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The user's last turn; the dialogue, embedded by the reply that it calls for; and the numbers used as they are."""
    dialogues, recent, predicted = scorer.outlook(scorer.dialogues(histories))
    tower = scorer.discriminator
    expected = tower.dialogue_tower(tower.scale * torch.from_numpy(dialogue_vectors(dialogues))).numpy()
    course = [(d[-1].news, *situation(d), len(d) == 1) for d in dialogues]
    plain = np.hstack([recent[:, 0, :-1], recent[:, 1, _OWN_METRICS], predicted, np.array(course, np.float32)])
    return np.stack([dialogue[-1].embedding for dialogue in dialogues]), expected, plain
