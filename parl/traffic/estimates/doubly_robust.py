"""The outcome that a policy would have had, from the turns of another and their probabilities.

A turn's score is the prediction for the policy's prompt. Where the log sent that very prompt, the prediction's error
is added, divided by the prompt's probability. For an outcome of several turns this is repeated along them, as in Jiang
and Li, "Doubly robust off-policy value evaluation for reinforcement learning".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from parl.core.intervals import Interval
from parl.traffic.estimates.tallies import Bounds, effective_count

FEWEST_MATCHES = 30  # outcomes that followed the policy's own choices, counted at their effective number
FEWEST_FOR_A_PROMPT = 10  # turns with an outcome that sent it, for each prompt that the policy uses
MOST_IMPOSSIBLE = 0.01  # the share of the policy's choices that may have had no chance of being sent
MOST_THIN = 0.05  # the share that may fall on prompts that were hardly tried
LEAST_COVERED = 0.6  # the mean weight is 1 where the matches stand for all turns; far below, some kind has none

# The folds' errors do not cancel as those of separate samples would, since each fold's outcomes shape the choices in
# the others. In simulated logs, the variance that this adds was up to twice that between the refits and the policy.
_REFIT_VARIANCE = 2

_UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


@dataclass(frozen=True, eq=False)
class Turns:
    """Logged decisions, one to a row. An episode is the rows that share an outcome: one reply, or a conversation."""

    conversations: np.ndarray  # numbers
    episodes: np.ndarray  # numbers; the rows of one follow each other, in order of time
    prompts: np.ndarray  # positions in the list of names, or -1 for a prompt that is not in it
    probabilities: np.ndarray  # of the prompt that was sent
    outcomes: np.ndarray
    chances: np.ndarray  # [turns, prompts]: the probability that each had
    predictions: np.ndarray  # [turns, prompts]

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows, which must be whole episodes."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def is_last(self) -> np.ndarray:
        """Whether each row ends its episode."""
        return np.diff(self.episodes, append=-1) != 0


@dataclass(frozen=True, eq=False)
class Scores:
    """A policy's score in each conversation. Their mean estimates its outcome."""

    by_conversation: pd.Series
    matches: float  # the effective number of outcomes that followed the policy's own choices
    bounds: Bounds
    unsteadiness: float = 0.0  # the variance that comes of scoring refits in the place of the policy itself

    @property
    def mean(self) -> float:
        """The estimate, before it is held to what an outcome can be."""
        return float(self.by_conversation.mean())

    def interval(self) -> Interval:
        """Return the estimate with its 95% interval, which is for one look."""
        return _interval(self.mean, self.variance + self.unsteadiness + self._padding, self.matches, self.bounds)

    def gain_over(self, other: "Scores") -> Interval:
        """Return this estimate less another. What the two share of their conversations' luck cancels."""
        variance = self._variance_against(other) + self.unsteadiness + other.unsteadiness
        padding = self._padding + other._padding if variance else 0.0  # equal choices have no gain at all
        width = self.bounds.high - self.bounds.low
        matches = min(self.matches, other.matches)
        return _interval(self.mean - other.mean, variance + padding, matches, Bounds(-width, width))

    def standing_for(self, policy: "Scores") -> Self:
        """Return these scores of refits, made less sure by how far they are from the policy's own."""
        return replace(self, unsteadiness=_REFIT_VARIANCE * self._variance_against(policy))

    def _variance_against(self, other: "Scores") -> float:
        return float(np.square(self._influences.sub(other._influences, fill_value=0)).sum())

    @property
    def variance(self) -> float:
        """The variance of the mean."""
        return float(np.square(self._influences).sum())

    @property
    def _influences(self) -> pd.Series:
        count = len(self.by_conversation)
        return (self.by_conversation - self.mean) / math.sqrt(count * (count - 1))

    @property
    def _padding(self) -> float:
        """The variance that one more match at each bound would add: a few equal outcomes are not certainty."""
        return ((self.bounds.high - self.mean) ** 2 + (self.mean - self.bounds.low) ** 2) / self.matches**2


def scores_of(turns: Turns, choices: np.ndarray, bounds: Bounds) -> Scores:
    """Return the doubly robust scores of the policy that would have made these choices."""
    weights = _chained(_ratios(turns, choices), turns)
    predicted = turns.predictions[np.arange(len(choices)), choices]
    is_last = turns.is_last
    is_first = np.roll(is_last, 1)
    followed_by = np.where(is_last, turns.outcomes, np.roll(predicted, -1))
    terms = np.where(is_first, predicted, 0) + weights * (followed_by - predicted)

    sums = pd.DataFrame({"terms": terms, "episodes": is_last}).groupby(turns.conversations).sum()
    return Scores(sums["terms"] / sums["episodes"], _matches(turns, weights), bounds)


def lack_of_support(turns: Turns, choices: np.ndarray, names: Sequence[str]) -> str | None:
    """Return why the log cannot tell what these choices would have got, or None if it can."""
    if not len(choices):
        return "the log has no conversation with an outcome to estimate from"
    chances = turns.chances[np.arange(len(choices)), choices]
    is_impossible = chances == 0
    if is_impossible.mean() > MOST_IMPOSSIBLE:
        name = names[int(np.bincount(choices[is_impossible]).argmax())]
        return f"the log gave '{name}', with its present text, no chance at turns where it would be sent"

    ratios = _ratios(turns, choices)
    uses = np.bincount(choices) / len(choices)
    thin = [prompt for prompt in np.flatnonzero(uses) if _is_thin(turns.prompts == prompt, ratios[choices == prompt])]
    if uses[thin].sum() > MOST_THIN:
        prompt = int(thin[uses[thin].argmax()])
        tries = np.count_nonzero(ratios[choices == prompt])
        return f"the log hardly tried '{names[prompt]}' where it would be sent ({tries} of those turns have an outcome)"

    weights = _chained(ratios, turns)
    if _matches(turns, weights) < FEWEST_MATCHES or weights[turns.is_last].mean() < LEAST_COVERED:
        name = names[int(uses.argmax())]
        return f"too few conversations with an outcome got its prompts, such as '{name}', at every turn that counts"

    # A learner hardly tries a prompt where it does badly. The matches may then be many, and none of them from there.
    unlikeliness = np.divide(1, chances, out=np.zeros(len(choices)), where=~is_impossible)
    if len(choices) / unlikeliness.mean() < FEWEST_MATCHES:
        name = names[int(np.bincount(choices, unlikeliness).argmax())]
        return f"the log gave '{name}' too small a chance at many turns where it would be sent"
    return None


def _ratios(turns: Turns, choices: np.ndarray) -> np.ndarray:
    return np.divide(1, turns.probabilities, out=np.zeros(len(choices)), where=turns.prompts == choices)


def _chained(ratios: np.ndarray, turns: Turns) -> np.ndarray:
    """Return each row's weight: the product of its episode's ratios so far."""
    return pd.Series(ratios).groupby(turns.episodes).cumprod().to_numpy()


def _matches(turns: Turns, weights: np.ndarray) -> float:
    """Return the effective number of conversations behind an estimate."""
    is_last = turns.is_last
    return effective_count(pd.Series(weights[is_last]).groupby(turns.conversations[is_last]).mean().to_numpy())


def _is_thin(was_sent: np.ndarray, ratios_where_chosen: np.ndarray) -> bool:
    """Tell whether a prompt was hardly sent at all, or hardly where the policy would send it."""
    return bool(was_sent.sum() < FEWEST_FOR_A_PROMPT or ratios_where_chosen.mean() < LEAST_COVERED / 2)


def _interval(mean: float, variance: float, matches: float, possible: Bounds) -> Interval:
    margin = math.sqrt(variance) * stdtrit(matches - 1, _UPPER_QUANTILE)
    return Interval(*possible.clip(np.array([mean, mean - margin, mean + margin])).tolist())
