"""The terms that the fitted reward models give. Each also reports the reply's DYME metrics."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from parl.rewards.term import Need, Sources, Term, Turns
from reward_models.rewards import Scores

if TYPE_CHECKING:
    from reward_models.metrics import Utterance
    from reward_models.scorer import Outlook


@dataclass(frozen=True)
class _Measured:
    outlook: "Outlook"  # of each history
    replies: "list[Utterance]"
    metrics: np.ndarray  # replies x metrics


class _ScorerTerm(Term):
    needs = Need.SCORER
    bounds = (0.0, 1.0)

    def __init__(self, name: str, sources: Sources) -> None:
        super().__init__(name, sources)
        self._scorer = sources.scorer()

    def score(self, turns: Turns) -> Scores:
        from reward_models.metrics import METRICS  # brings torch, which listing the terms does not need

        outlook = self._scorer.outlook(self._scorer.dialogues(turns.histories))
        replies = self._scorer.utterances(turns.replies)
        metrics = self._scorer.metrics(outlook.dialogues, replies)
        values = self._values(turns, _Measured(outlook, replies, metrics))
        return Scores(values, dict(zip(METRICS, metrics.T.astype(np.float64), strict=True)))

    @abstractmethod
    def _values(self, turns: Turns, measured: _Measured) -> np.ndarray: ...


class Realness(_ScorerTerm):
    """`default`: how likely it is that a person gave this reply here, from 0 to 1."""

    def _values(self, turns: Turns, measured: _Measured) -> np.ndarray:
        return self._scorer.realness(measured.outlook, measured.replies, measured.metrics)


class UserMood(_ScorerTerm):
    """`user-mood`: the sentiment of the user's answer to the reply, from 0 to 1."""

    needs = Need.SCORER | Need.USER_ANSWER

    def _values(self, turns: Turns, measured: _Measured) -> np.ndarray:
        return (self._scorer.sentiment(turns.user_answers) + 1) / 2


class DymeDistance(_ScorerTerm):
    """The 2022 rewards: minus a distance between the reply's metrics and those that DYME predicted for it."""

    bounds = (-1.0, 0.0)

    def _values(self, turns: Turns, measured: _Measured) -> np.ndarray:
        from reward_models.dyme import DISTANCES  # brings torch

        dyme = self._scorer.dyme
        errors = dyme.scale(measured.metrics) - measured.outlook.predicted
        return -DISTANCES[self.name](errors, dyme.weights.numpy())
