"""Adding up the terms of a reward."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parl.core.history import HistoryLike, as_history
from parl.rewards.checking import checked_scores
from parl.rewards.term import Need, Term, Turns
from reward_models import RewardError
from reward_models.rewards import Scores
from reward_models.text import is_blank

DIALOGUE_PART = "dialogue"  # the part of a reward that was given for the whole dialogue


class Summand(NamedTuple):
    """A term with its weight."""

    weight: float
    term: Term


class HistoryReward:
    """A weighted sum of terms. `parl.load_reward` gives one, and `reward(histories, replies).total` are its scores."""

    def __init__(self, name: str, summands: Sequence[Summand]) -> None:
        self.name = name
        self._summands = summands
        self.warnings = [warning for summand in summands for warning in summand.term.warnings]
        self.needs = Need.NOTHING
        for summand in summands:
            self.needs |= summand.term.needs

    @property
    def needs_user_turn(self) -> bool:
        """Whether it scores what the user says after the reply."""
        return Need.USER_ANSWER in self.needs

    def __call__(
        self, histories: Sequence[HistoryLike], replies: Sequence[str], user_turns: Sequence[str] | None = None
    ) -> Scores:
        """Score one reply for each history. `user_turns` holds what the user said after each."""
        checked = [as_history(history) for history in histories]
        if isinstance(replies, str) or not all(isinstance(reply, str) for reply in replies):
            raise RewardError("`replies` must be a list of strings, one for each history.")
        if len(checked) != len(replies) or (user_turns is not None and len(user_turns) != len(replies)):
            raise RewardError(
                f"Give one reply (and user turn) for each history: got {len(replies)} for {len(checked)}."
            )
        if self.needs_user_turn and user_turns is None:
            raise RewardError(f"The reward '{self.name}' scores the user's next turn. Pass those as `user_turns`.")
        if not checked:
            return Scores(np.zeros(0), {summand.term.name: np.zeros(0) for summand in self._summands})
        return self.score(Turns(checked, list(replies), [] if user_turns is None else list(user_turns)))

    def score(self, turns: Turns) -> Scores:
        """Score a batch that is known to be well formed. A blank reply gets each term's worst value."""
        count = len(turns.replies)
        blank = np.array([is_blank(reply) for reply in turns.replies])
        total = np.zeros(count)
        parts: dict[str, np.ndarray] = {}
        for summand in self._summands:
            weight, term = summand
            scores = term.score(turns)
            values = checked_scores(term.name, scores.total, count)
            if Need.WHOLE_DIALOGUE in term.needs:
                parts[DIALOGUE_PART] = parts.get(DIALOGUE_PART, 0) + weight * values
            else:
                values = np.where(blank, _worst(summand, values), values)
                parts[term.name] = values
            parts |= scores.parts
            total += weight * values
        return Scores(total, parts)

    def counts(self) -> dict[str, int]:
        """Return the terms' counts of attempts and faults, under names such as `judge/unreadable`."""
        terms = [summand.term for summand in self._summands]
        return {f"{term.name}/{name}": count for term in terms for name, count in term.counts().items()}


def _worst(summand: Summand, values: np.ndarray) -> float:
    lowest, highest = summand.term.bounds or (values.min(), values.max())
    return highest if summand.weight < 0 else lowest
