"""From a log to estimates: of a policy that was not served, of the one that was, and of each fixed prompt."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from parl.core.intervals import Interval
from parl.traffic.estimates.credit import Story
from parl.traffic.estimates.doubly_robust import Scores, Turns, lack_of_support, scores_of
from parl.traffic.estimates.predictions import predict_outcomes
from parl.traffic.estimates.tallies import Bounds, Tally
from parl.traffic.estimates.wordings import NONE, latest_prompts, shared_names
from parl.traffic.records import Conversation, Decision, Traffic


@dataclass(frozen=True)
class Candidate:
    """A policy to estimate. Its functions get decisions that still have their histories."""

    prompts: Mapping[str, str]
    choose: Callable[[Sequence[Decision]], Sequence[str]]
    embed: Callable[[Sequence[Decision]], np.ndarray]
    # If it was learnt from this log: the choices of refits that never saw the decision's conversation.
    choose_by_refits: Callable[[Sequence[Decision]], Sequence[str]] | None = None
    fitted_to: Collection[str] = ()  # conversations that it was fitted to and cannot be refitted without


@dataclass(frozen=True)
class Estimates:
    """Outcomes with 95% intervals for one look. What the log cannot support has a reason in place of a figure."""

    estimate: Interval | None = None  # of the candidate
    no_estimate: str | None = None  # why the candidate has none
    served: Interval | None = None  # of the logged policies' likeliest choices, and so without their exploring
    fixed_prompts: dict[str, Interval] = field(default_factory=dict)
    unsupported: dict[str, str] = field(default_factory=dict)  # why each other fixed prompt has no figure
    best_fixed_prompt: str | None = None
    gain_over: dict[str, Interval] = field(default_factory=dict)  # the candidate's, over served, none and best_fixed
    estimated_use: dict[str, float] = field(default_factory=dict)  # the candidate's share of each prompt
    estimated_from: int = 0  # conversations
    not_estimated_from: dict[str, int] = field(default_factory=dict)  # conversations with an outcome, by the reason
    cross_fitted: bool = False


class _Row(NamedTuple):
    conversation: Conversation
    decision: Decision
    outcome: float
    conversation_number: int
    episode_number: int


def estimate_policies(
    traffic: Traffic, stories: Sequence[Story], minimise: bool = False, candidate: Candidate | None = None
) -> Estimates:
    """Return what each fixed prompt would have got in these conversations, and what a candidate would have."""
    prompts = candidate.prompts if candidate else latest_prompts(traffic)
    usable, left_out = _usable(stories, candidate)
    rows = _rows(usable)
    if not rows:
        reason = "the log has no conversation with an outcome that it could be estimated from"
        return Estimates(no_estimate=reason if candidate else None, not_estimated_from=left_out)

    decisions = [row.decision for row in rows]
    log = _Log(rows, list(prompts), shared_names(traffic, prompts), candidate.embed(decisions) if candidate else None)
    own_choices = log.positions(candidate.choose(decisions)) if candidate else None
    by_refits = candidate.choose_by_refits if candidate else None
    choices = log.positions(by_refits(decisions)) if by_refits else own_choices
    population = log.population(np.arange(len(prompts)) if choices is None else np.unique(choices))
    left_out["not_explored"] = log.count(~population & ~log.is_held_out)

    results = {name: log.fixed_scores(name, population) for name in prompts}
    fixed = {name: each for name, each in results.items() if isinstance(each, Scores)}
    best = (min if minimise else max)(fixed, key=lambda name: fixed[name].mean, default=None)
    served = log.served_scores(population)
    own = None if choices is None else log.scores(choices, population)
    if by_refits and own_choices is not None and isinstance(own, Scores):
        own = own.standing_for(log.unchecked_scores(own_choices, population))
    baselines = {"served": served, "none": fixed.get(NONE), "best_fixed": fixed.get(best or "")}
    return Estimates(
        estimate=own.interval() if isinstance(own, Scores) else None,
        no_estimate=own if isinstance(own, str) else None,
        served=served.interval() if served else None,
        fixed_prompts={name: each.interval() for name, each in fixed.items()},
        unsupported={name: each for name, each in results.items() if isinstance(each, str)},
        best_fixed_prompt=best,
        gain_over={key: own.gain_over(each) for key, each in baselines.items() if each and isinstance(own, Scores)},
        estimated_use={} if own_choices is None else _shares(own_choices, list(prompts)),
        estimated_from=log.count(population),
        not_estimated_from=left_out,
        cross_fitted=bool(by_refits),
    )


class _Log:
    """The rows as arrays. Its methods return scores, or the reason why the log cannot give them."""

    def __init__(
        self,
        rows: Sequence[_Row],
        names: list[str],
        shared: Mapping[str | None, set[str]],
        embeddings: np.ndarray | None,
    ) -> None:
        self._rows = rows
        self._names = names
        self._shared = shared
        self.is_held_out = np.array([row.conversation.held_out for row in rows])

        conversations = np.array([row.conversation_number for row in rows])
        episodes = np.array([row.episode_number for row in rows])
        outcomes = np.array([row.outcome for row in rows], float)
        self._bounds: Bounds = Tally.of(outcomes[np.unique(episodes, return_index=True)[1]]).bounds()
        outcomes = self._bounds.clip(outcomes)
        prompts = np.array([self._position(row.decision, row.decision.prompt) for row in rows])
        self._turns = Turns(
            conversations,
            episodes,
            prompts,
            probabilities=np.array([row.decision.probability for row in rows]),
            outcomes=outcomes,
            chances=np.array([self._chances(row.decision) for row in rows]),
            predictions=predict_outcomes(conversations, prompts, outcomes, len(names), embeddings),
        )

    def positions(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self._names.index(name) for name in names])

    def count(self, mask: np.ndarray) -> int:
        return len(np.unique(self._turns.conversations[mask]))

    def population(self, needed: np.ndarray) -> np.ndarray:
        """Return a mask of the conversations that were served while all the needed prompts were being explored.

        That depends on how the server was started, and not on what a user said. If there are none, all that were not
        held out are taken, and the check of support says what is missing.
        """
        turns = self._turns
        explores = (turns.probabilities < 1) & (turns.chances[:, needed] > 0).all(1)
        explored = ~np.isin(turns.conversations, turns.conversations[~explores]) & ~self.is_held_out
        return explored if explored.any() else ~self.is_held_out

    def scores(self, choices: np.ndarray, mask: np.ndarray) -> Scores | str:
        lack = lack_of_support(self._turns.take(mask), choices[mask], self._names)
        return lack or self.unchecked_scores(choices, mask)

    def unchecked_scores(self, choices: np.ndarray, mask: np.ndarray) -> Scores:
        return scores_of(self._turns.take(mask), choices[mask], self._bounds)

    def fixed_scores(self, name: str, population: np.ndarray) -> Scores | str:
        choices = np.full(len(self._rows), self._names.index(name))
        explored = self.scores(choices, population)
        if name != NONE:
            return explored
        held_out = self.scores(choices, self._holdout_beside(population))
        if isinstance(held_out, Scores) and (isinstance(explored, str) or held_out.matches > explored.matches):
            return held_out
        return explored

    def served_scores(self, population: np.ndarray) -> Scores | None:
        choices = np.array([self._position(row.decision, _likeliest(row.decision)) for row in self._rows])
        if (choices[population] < 0).any():
            return None
        scores = self.scores(choices, population)
        return scores if isinstance(scores, Scores) else None

    def _holdout_beside(self, population: np.ndarray) -> np.ndarray:
        """Return a mask of the held-out conversations of the population's time, if their share never changed in it."""
        started = np.array([row.conversation.started for row in self._rows], float)
        is_meanwhile = (started >= started[population].min(initial=np.inf)) & (
            started <= started[population].max(initial=-np.inf)
        )
        shares = {self._rows[row].conversation.holdout_share for row in np.flatnonzero(is_meanwhile).tolist()}
        return self.is_held_out & is_meanwhile & (len(shares) == 1)

    def _position(self, decision: Decision, name: str | None) -> int:
        return self._names.index(name) if name and name in self._shared[decision.version] else -1

    def _chances(self, decision: Decision) -> list[float]:
        shared = self._shared[decision.version]
        if decision.probabilities is not None:
            return [decision.probabilities.get(name, 0.0) if name in shared else 0.0 for name in self._names]
        # In format 1, a server that explored at all gave every prompt a chance, whose size was not stored.
        return [float(name in shared and (decision.probability < 1 or name == decision.prompt)) for name in self._names]


def _likeliest(decision: Decision) -> str | None:
    """Return the prompt that the logged policy favoured. Format 1 did not store it where chance chose another."""
    probabilities = decision.probabilities
    if probabilities:
        return max(probabilities, key=probabilities.__getitem__)
    return decision.prompt if decision.probability == 1 else None


def _usable(stories: Sequence[Story], candidate: Candidate | None) -> tuple[list[Story], dict[str, int]]:
    """Return the conversations to estimate from, and the number that only a candidate rules out, by the reason."""
    rated = [story for story in stories if story.episodes()]
    if candidate is None:
        return rated, {}
    readable = [story for story in rated if all(each.history for turns, _ in story.episodes() for each in turns)]
    unseen = [story for story in readable if story.conversation.id not in candidate.fitted_to]
    return unseen, {"without_texts": len(rated) - len(readable), "fitted_to": len(readable) - len(unseen)}


def _rows(stories: Sequence[Story]) -> list[_Row]:
    episodes = [(number, story, *episode) for number, story in enumerate(stories) for episode in story.episodes()]
    return [
        _Row(story.conversation, decision, outcome, conversation_number, episode_number)
        for episode_number, (conversation_number, story, decisions, outcome) in enumerate(episodes)
        for decision in decisions
    ]


def _shares(choices: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    counts = np.bincount(choices)
    return {names[each]: float(counts[each] / len(choices)) for each in np.argsort(-counts) if counts[each]}
