"""A run's policy as a candidate for estimates from a log, without the flattery of a log that it was fitted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from parl.agent import Agent
from parl.core.console import progress_bar
from parl.core.history import History
from parl.learners.logged import Examples, fit_bandit
from parl.prompts.sets import NONE
from parl.rewards.term import Need
from parl.runs.folder import Run
from parl.storage import layout
from parl.traffic.estimates.credit import credits_of
from parl.traffic.estimates.metric import Metric
from parl.traffic.estimates.policies import Candidate
from parl.traffic.estimates.predictions import FOLDS
from parl.traffic.estimates.wordings import shared_names
from parl.traffic.log import is_log, read_traffic
from parl.traffic.records import Decision, Traffic

BATCH = 256  # messages that are embedded, or decided, at once


@dataclass(frozen=True)
class Origin:
    """The log that a policy was learnt from. Copied or grown, it has the same first decision."""

    first_decision: str
    began: float  # that decision's time
    until: float  # when the log was read
    metric: Metric

    @classmethod
    def of(cls, traffic: Traffic, metric: Metric, now: float) -> Self:
        """Return the origin of what is learnt from this log now."""
        first = traffic.decisions[0]
        newest = max(
            max(each.time for each in traffic.decisions), max((each.time for each in traffic.outcomes), default=0)
        )
        return cls(first.id, first.time, max(now, newest), metric)  # the server's clock may be ahead of ours

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Return the origin that a run stored."""
        return cls(stored["first_decision"], stored["began"], stored["until"], Metric(**stored["metric"]))

    def is_of(self, traffic: Traffic) -> bool:
        """Tell whether this is that log."""
        return any(each.id == self.first_decision and each.time == self.began for each in traffic.decisions)


class MessageEmbedder:
    """Embeds the last message of each history, and each distinct one only once."""

    def __init__(self, embed: Callable[[Sequence[str]], np.ndarray]) -> None:
        self._embed = embed
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, histories: Sequence[History]) -> np.ndarray:
        """Return a row for each history."""
        messages = [history[-1]["content"] for history in histories]
        new = sorted(set(messages) - self._known.keys(), key=lambda text: (len(text), text))
        if new:
            with progress_bar("Embedding messages", len(new)) as show:
                for start in range(0, len(new), BATCH):
                    texts = new[start : start + BATCH]
                    self._known.update(zip(texts, self._embed(texts), strict=True))
                    show(start + len(texts), f"{len(new):,} in all")
        return np.stack([self._known[text] for text in messages])


def examples_in(
    traffic: Traffic, metric: Metric, now: float, prompts: Mapping[str, str], embed: MessageEmbedder
) -> Examples:
    """Return, in order of time, the decisions with an outcome that sent one of these prompts with this text."""
    shared = shared_names(traffic, prompts)
    credited = [
        each for each in credits_of(traffic, metric, now) if each.decision.prompt in shared[each.decision.version]
    ]
    credited.sort(key=lambda each: each.decision.time)
    return Examples.of(credited, list(prompts), embed, prefer=lambda histories: [NONE] * len(histories))


class Refits:
    """The policy as it would have been learnt without each fold of the log's conversations."""

    def __init__(
        self, traffic: Traffic, origin: Origin, prompts: Mapping[str, str], embed: MessageEmbedder, seed: int = 0
    ) -> None:
        self._names = list(prompts)
        self._embed = embed
        seen = [each.id for each in traffic.conversations if each.started <= origin.until]
        self._folds = {conversation: number % FOLDS for number, conversation in enumerate(seen)}

        as_it_was = replace(
            traffic,
            conversations=[each for each in traffic.conversations if each.id in self._folds],
            outcomes=[each for each in traffic.outcomes if each.time <= origin.until],
        )
        examples = examples_in(as_it_was, origin.metric, origin.until, prompts, embed)
        fold_by_decision = {each.id: self._folds.get(each.conversation) for each in traffic.decisions}
        folds = np.array([fold_by_decision[each] for each in examples.ids])
        self._bandits = [
            fit_bandit(examples.take(np.flatnonzero(folds != fold)), len(prompts), origin.metric.minimise, seed)
            for fold in range(FOLDS)
        ]

    def choose(
        self, decisions: Sequence[Decision], otherwise: Callable[[Sequence[Decision]], Sequence[str]]
    ) -> list[str]:
        """Return each decision's prompt by the refit that never saw it. `otherwise` decides in later conversations."""
        folds = np.array([self._folds.get(each.conversation, -1) for each in decisions])
        names = np.empty(len(decisions), object)
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            own = [decisions[row] for row in rows.tolist()]
            names[rows] = otherwise(own) if fold < 0 else self._choose_by(fold, own)
        return names.tolist()

    def _choose_by(self, fold: int, decisions: Sequence[Decision]) -> list[str]:
        preferred = np.full(len(decisions), self._names.index(NONE))
        return [self._names[each] for each in self._bandits[fold].best(self._embed(histories_of(decisions)), preferred)]


def candidate_of(run: Run, agent: Agent, traffic: Traffic, embed: MessageEmbedder | None = None) -> Candidate:
    """Return a run's policy, to be estimated from this log."""
    embed = embed or MessageEmbedder(agent.observe.embed)

    def choose(decisions: Sequence[Decision]) -> list[str]:
        histories = histories_of(decisions)
        starts = range(0, len(histories), BATCH)
        return [name for start in starts for name in agent.decide(histories[start : start + BATCH]).names]

    candidate = Candidate(run.prompts, choose, lambda decisions: embed(histories_of(decisions)))
    origin = Origin.from_json(run.learnt_from) if run.learnt_from else None
    if origin and origin.is_of(traffic):
        refits = Refits(traffic, origin, run.prompts, embed, run.settings.seed)
        return replace(candidate, choose_by_refits=lambda decisions: refits.choose(decisions, choose))
    return replace(candidate, fitted_to=_rated_in_training(run, traffic))


def histories_of(decisions: Sequence[Decision]) -> list[History]:
    """Return the histories of decisions that still have them."""
    return [each.history or [] for each in decisions]


def _rated_in_training(run: Run, traffic: Traffic) -> set[str]:
    """Return the conversations whose thumbs a run met by way of `--data LOG --reward ratings`."""
    if Need.RATINGS_MODEL not in run.settings.reward.needs:
        return set()
    trained_at = (run.folder / layout.POLICY).stat().st_mtime
    logs = [path for corpus in run.data if (path := Path(corpus["source"])).is_file() and is_log(path)]
    seen = {each.id for path in logs for each in read_traffic(path).decisions if each.time <= trained_at}
    return {each.conversation for each in traffic.decisions if each.id in seen}
