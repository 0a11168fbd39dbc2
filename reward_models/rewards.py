"""The named rewards, and weighted sums of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reward_models import RewardError
from reward_models.dyme import DISTANCES
from reward_models.metrics import METRICS
from reward_models.scorer import History, Scorer

# Each reward's range; a blank reply gets the end that is worst for the total.
RANGES = {"default": (0.0, 1.0), "user-mood": (0.0, 1.0)} | dict.fromkeys(DISTANCES, (-1.0, 0.0))
_TERM = re.compile(r"(?:(-?\d*\.?\d+)\s*\*\s*)?(\S+)")


@dataclass(frozen=True)
class Scores:
    total: np.ndarray  # one float for each reply
    parts: dict[str, np.ndarray]  # each named reward in the sum, unweighted, and each DYME metric


def parse_terms(spec: str) -> dict[str, float]:
    """`default`, or a sum such as `0.7*default + 0.3*user-mood`, as name -> weight."""
    terms: dict[str, float] = {}
    for term in spec.split("+"):
        match = _TERM.fullmatch(term.strip())
        if not match or match[2] not in RANGES:
            raise RewardError(
                f"There is no reward '{term.strip()}'. Choose from {', '.join(RANGES)}, "
                "or write a sum such as '0.7*default + 0.3*user-mood'."
            )
        terms[match[2]] = terms.get(match[2], 0) + float(match[1] or 1)
    return terms


class Reward:
    """Scores replies: `Reward("default", scorer)(histories, replies).total`."""

    def __init__(self, name: str, scorer: Scorer) -> None:
        self.name, self.scorer = name, scorer
        self.terms = parse_terms(name)
        self.needs_user_turn = "user-mood" in self.terms

    def __call__(
        self, histories: Sequence[History], replies: Sequence[str], user_turns: Sequence[str] | None = None
    ) -> Scores:
        """`user_turns` holds what the user said after each reply; only `user-mood` needs it."""
        if isinstance(replies, str) or not all(isinstance(reply, str) for reply in replies):
            raise RewardError("`replies` must be a list of strings, one for each history.")
        if len(histories) != len(replies) or (user_turns is not None and len(user_turns) != len(replies)):
            raise RewardError(
                f"Give one reply (and user turn) for each history: got {len(replies)} for {len(histories)}."
            )
        if self.needs_user_turn and user_turns is None:
            raise RewardError("The reward 'user-mood' scores the user's next turn. Pass those as `user_turns`.")
        if len(replies) == 0:
            return Scores(np.zeros(0), {name: np.zeros(0) for name in (*self.terms, *METRICS)})

        scorer = self.scorer
        outlook = scorer.outlook(scorer.dialogues(histories))
        utterances = scorer.utterances(replies)
        metrics = scorer.metrics(outlook.dialogues, utterances)
        blank = np.array([not utterance.words for utterance in utterances])
        parts = {}
        for name, weight in self.terms.items():
            if name == "default":
                values = scorer.realness(outlook, utterances, metrics)
            elif name == "user-mood":
                values = (scorer.sentiment(user_turns or []) + 1) / 2
            else:
                values = -DISTANCES[name](scorer.dyme.scale(metrics) - outlook.predicted, scorer.dyme.weights.numpy())
            parts[name] = np.where(blank, RANGES[name][weight < 0], values).astype(np.float64)
        total = np.sum([weight * parts[name] for name, weight in self.terms.items()], axis=0)
        return Scores(total, parts | dict(zip(METRICS, metrics.T.astype(np.float64), strict=True)))
