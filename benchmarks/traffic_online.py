"""Learning while serving: PARL's bandit and Vowpal Wabbit on the same traffic, for benchmarks/traffic.py."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from traffic_worlds import NONE, Messages, Purpose, Visits, draw_prompts

from parl.learners.bandit import Bandit
from parl.learners.logged import BanditLearner, Examples
from parl.serving.options import Options
from parl.serving.policies import EXPLORE_FROM_NOTHING
from parl.traffic.estimates.canary import judge_canary
from parl.traffic.estimates.metric import Metric
from parl.traffic.estimates.tallies import Tally

DELAY = 10  # conversations that are served before their outcomes arrive
HEADLINE_DELAY = 250  # the same, in impressions of a headline test
HEADLINE_IMPRESSIONS = 10_000  # of each test

_NO_MESSAGE = Messages([""], np.zeros(1, int), np.zeros((1, 1), np.float32))


class Contender(Protocol):
    """An online learner. Rows are positions in the messages that it was made with."""

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """Return each prompt's probability for each row."""

    def learn(self, rows: np.ndarray, prompts: np.ndarray, probabilities: np.ndarray, outcomes: np.ndarray) -> None:
        """Take the outcomes of earlier decisions."""


class Ours:
    """The learner of `parl serve --learn`, with its defaults, starting from `none`."""

    def __init__(self, messages: Messages, prompt_count: int) -> None:
        self._embeddings = messages.embeddings
        self._learner = BanditLearner(prompt_count)
        self._count = 0
        self.bandit = Bandit.untrained(prompt_count)

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """Return each prompt's probability for each row."""
        distinct, places = np.unique(rows, return_inverse=True)
        return self.bandit.probabilities(self._embeddings[distinct], np.full(len(distinct), NONE))[places]

    def learn(self, rows: np.ndarray, prompts: np.ndarray, probabilities: np.ndarray, outcomes: np.ndarray) -> None:
        """Take the outcomes of earlier decisions, and fit when the learner says so."""
        self._learner.record(examples_of(self._embeddings[rows], prompts, outcomes, first=self._count))
        self._count += len(rows)
        if self._learner.is_due:
            self.bandit = self._learner.fit()


def serve_by_canary(learner: Ours, visits: Visits) -> tuple[np.ndarray, bool]:
    """Serve as a server that starts from nothing does: the learner gets a canary's share until it is promoted.

    Return the probabilities that the visits met, and whether it was promoted. A rollback ends its trial for good here.
    """
    prompt_count = visits.chances.shape[1]
    from_nothing = np.full(prompt_count, EXPLORE_FROM_NOTHING / (prompt_count - 1))
    from_nothing[NONE] = 1 - EXPLORE_FROM_NOTHING
    served = np.tile(from_nothing, (len(visits.rows), 1))
    draws = np.random.default_rng(0).random(len(served))
    tallies = {True: Tally.of([]), False: Tally.of([])}  # by whether they are the canary's
    action = "wait"
    for batch in np.array_split(np.arange(len(served)), len(served) // DELAY):
        is_on_trial = action == "wait" and learner.bandit.is_trained
        is_learners = draws[batch] < (1 if action == "promote" else Options.canary_share if is_on_trial else 0)
        if is_learners.any():
            served[batch[is_learners]] = learner.probabilities(visits.rows[batch[is_learners]])
        is_rated = visits.is_rated[batch]
        rated = batch[is_rated]
        prompts = draw_prompts(served[rated], visits.dice[rated])
        thumbs = visits.thumbs[rated, prompts]
        learner.learn(visits.rows[rated], prompts, served[rated, prompts], thumbs)
        if is_on_trial:
            tallies[True] += Tally.of(thumbs[is_learners[is_rated]])
            is_live = ~is_learners[is_rated] & (prompts == NONE)  # explored replies do not count
            tallies[False] += Tally.of(thumbs[is_live])
            action = judge_canary(tallies[True], tallies[False], Metric()).action
    return served, action == "promote"


def examples_of(embeddings: np.ndarray, prompts: np.ndarray, outcomes: np.ndarray, first: int = 0) -> Examples:
    """Return one-turn conversations as examples, numbered from `first`."""
    numbers = first + np.arange(len(prompts))
    ids = list(map(str, numbers.tolist()))
    return Examples(ids, numbers, embeddings, prompts, np.full(len(ids), NONE), outcomes, np.ones(len(ids)))


@dataclass(frozen=True)
class WabbitSettings:
    """One way to run Vowpal Wabbit."""

    arguments: str
    axes: int  # principal axes of the embedding, which it is given for nothing; 0 gives it the words instead
    baseline: float  # the cost is this less the outcome


class Wabbit:
    """Vowpal Wabbit's contextual bandit, with a weight for each pair of a feature and a prompt."""

    def __init__(self, messages: Messages, prompt_count: int, settings: WabbitSettings) -> None:
        from vowpalwabbit import Workspace  # only this benchmark needs it

        self._workspace = Workspace(f"--cb_explore_adf -q ma --quiet {settings.arguments}")
        self._shared_lines = _wabbit_features(messages, settings.axes)
        self._action_lines = [f"|a p{prompt}" for prompt in range(prompt_count)]
        self._baseline = settings.baseline

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """Return each prompt's probability for each row."""
        distinct, places = np.unique(rows, return_inverse=True)
        found = np.array([self._workspace.predict([self._shared_lines[row], *self._action_lines]) for row in distinct])
        return (found / found.sum(1, keepdims=True))[places]

    def learn(self, rows: np.ndarray, prompts: np.ndarray, probabilities: np.ndarray, outcomes: np.ndarray) -> None:
        """Take the outcomes of earlier decisions, one at a time."""
        for row, prompt, probability, outcome in zip(rows, prompts, probabilities, outcomes, strict=True):
            actions = list(self._action_lines)
            actions[prompt] = f"0:{self._baseline - outcome:.4f}:{probability:.6f} {actions[prompt]}"
            self._workspace.learn([self._shared_lines[row], *actions])


@cache
def _wabbit_features(messages: Messages, axes: int) -> list[str]:
    if not axes:
        return ["shared |m " + " ".join(re.findall(r"[a-z]+", text.lower())) for text in messages.texts]
    coordinates = PCA(axes, random_state=0).fit_transform(messages.embeddings)
    return ["shared |m " + " ".join(f"{axis}:{value:.3f}" for axis, value in enumerate(row)) for row in coordinates]


def serve(contender: Contender, visits: Visits, delay: int = DELAY) -> np.ndarray:
    """Let a contender serve all the visits, and return the probabilities that it gave."""
    served = np.empty(visits.chances.shape)
    for batch in np.array_split(np.arange(len(served)), len(served) // delay):
        served[batch] = contender.probabilities(visits.rows[batch])
        is_rated = visits.is_rated[batch]
        prompts = draw_prompts(served[batch], visits.dice[batch])[is_rated]
        rated = batch[is_rated]
        contender.learn(visits.rows[rated], prompts, served[rated, prompts], visits.thumbs[rated, prompts])
    return served


def headline_tests(data: Path, purpose: Purpose, count: int) -> list[Visits]:
    """Return Upworthy's tests as visits, in which each headline is clicked at the rate that it really had."""
    impressions, clicks = (pd.read_csv(data / f"outcomes/upworthy/{name}_matrix.csv", index_col=0) for name in "ny")
    rng = np.random.default_rng(0)
    halves = dict(zip(("reported", "tuning"), np.array_split(rng.permutation(len(clicks)), 2), strict=True))
    rates = (clicks / impressions).iloc[halves[purpose][:count]]
    # The files sort the headlines by their clicks, so the order must not reach a learner.
    return [_headline_visits(rng.permutation(row.dropna()), rng) for _, row in rates.iterrows()]


def _headline_visits(rates: np.ndarray, rng: np.random.Generator) -> Visits:
    size = HEADLINE_IMPRESSIONS
    chances = np.tile(rates, (size, 1))
    clicks = (rng.random((size, 1)) < chances).astype(float)
    return Visits(np.zeros(size, int), chances, clicks, np.ones(size, bool), rng.random(size), np.zeros(1, int))


def headline_regrets(tests: Sequence[Visits], settings: WabbitSettings | None) -> np.ndarray:
    """Return the clicks lost in each test by Vowpal Wabbit with these settings, or without them by our learner."""
    regrets = []
    for test in tests:
        count = test.chances.shape[1]
        contender = Wabbit(_NO_MESSAGE, count, settings) if settings else Ours(_NO_MESSAGE, count)
        regrets.append(test.regret(serve(contender, test, HEADLINE_DELAY)))
    return np.array(regrets)
