"""The named rewards, other functions used as rewards, and weighted sums of them."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reward_models import History, RewardError
from reward_models.dyme import DISTANCES
from reward_models.metrics import METRICS
from reward_models.scorer import Scorer
from reward_models.text import is_blank

# The rewards that the scorer gives, with their ranges.
RANGES = {"default": (0.0, 1.0), "user-mood": (0.0, 1.0)} | dict.fromkeys(DISTANCES, (-1.0, 0.0))
OTHERS = ("ratings", "judge")  # these range from 0 to 1
_TERM = re.compile(r"(?:(-?\d*\.?\d+)\s*\*\s*)?(.+)")


@dataclass(frozen=True)
class Scores:
    total: np.ndarray  # one float for each reply
    parts: dict[str, np.ndarray]  # each term of the sum, unweighted, and each DYME metric if the scorer was used


def parse_terms(spec: str) -> dict[str, float]:
    """`default`, or a sum such as `0.7*default + 0.3*user-mood`, as name -> weight. `none` is the empty sum."""
    terms: dict[str, float] = {}
    for term in spec.split("+") if spec != "none" else ():
        match = _TERM.fullmatch(term.strip())
        if not match or (match[2] not in (*RANGES, *OTHERS) and ":" not in match[2]):
            raise RewardError(
                f"There is no reward '{term.strip()}'. Choose from {', '.join([*RANGES, *OTHERS])} or module:function, "
                "or write a sum such as '0.7*default + 0.3*user-mood'."
            )
        terms[match[2]] = terms.get(match[2], 0) + float(match[1] or 1)
    return terms


def wants_user_turns(function: Callable[..., Any]) -> bool:
    return "user_turns" in inspect.signature(function).parameters


def checked_call(name: str, function: Callable[..., Any], *batches: Sequence[Any], **named: Any) -> np.ndarray:
    """One finite number for each row, or an error that names the reward."""
    try:
        given = function(*batches, **named)
    except Exception as error:
        if ":" not in name:  # ours, whose errors already say what to do
            raise
        frame = inspect.trace()[-1]
        raise RewardError(
            f"The reward '{name}' failed at {frame.filename}, line {frame.lineno}: {error!r}. Mend it and run again."
        ) from error
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.shape != (len(batches[0]),) or not np.isfinite(values).all():
        raise RewardError(
            f"The reward '{name}' must give {len(batches[0])} finite numbers here, and gave {str(given)[:100]}. "
            "Mend it and run again."
        )
    return values


class Reward:
    """Scores replies: `Reward("default", scorer)(histories, replies).total`.

    `functions` has one for each term that the scorer does not give: (histories, replies) -> floats. One that has a
    `user_turns` argument gets those too.
    """

    def __init__(
        self, name: str, scorer: Scorer | None = None, functions: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        self.name, self.scorer, self.functions = name, scorer, dict(functions or {})
        self.terms = parse_terms(name)
        if missing := [term for term in self.terms if not (scorer if term in RANGES else term in self.functions)]:
            raise RewardError(f"The reward '{missing[0]}' was given nothing to score with.")
        self._listening = [term for term, function in self.functions.items() if wants_user_turns(function)]
        self.needs_user_turn = "user-mood" in self.terms or bool(self._listening)
        self._ranges = RANGES | dict.fromkeys(OTHERS, (0.0, 1.0))

    def __call__(
        self, histories: Sequence[History], replies: Sequence[str], user_turns: Sequence[str] | None = None
    ) -> Scores:
        """`user_turns` holds what the user said after each reply. A blank reply gets each term's worst value."""
        if isinstance(replies, str) or not all(isinstance(reply, str) for reply in replies):
            raise RewardError("`replies` must be a list of strings, one for each history.")
        if len(histories) != len(replies) or (user_turns is not None and len(user_turns) != len(replies)):
            raise RewardError(
                f"Give one reply (and user turn) for each history: got {len(replies)} for {len(histories)}."
            )
        if self.needs_user_turn and user_turns is None:
            raise RewardError(f"The reward '{self.name}' scores the user's next turn. Pass those as `user_turns`.")
        if len(replies) == 0:
            return Scores(np.zeros(0), {name: np.zeros(0) for name in (*self.terms, *METRICS)})

        parts = self._from_scorer(histories, replies, user_turns or []) if RANGES.keys() & self.terms else {}
        for name, function in self.functions.items():
            more = {"user_turns": list(user_turns or [])} if name in self._listening else {}
            parts[name] = checked_call(name, function, list(histories), list(replies), **more)
            seen = [*self._ranges.get(name, ()), *parts[name]]  # a user's function has no known range
            self._ranges[name] = min(seen), max(seen)
        blank, total = np.array([is_blank(reply) for reply in replies]), np.zeros(len(replies))
        for name, weight in self.terms.items():
            parts[name] = np.where(blank, self._ranges[name][weight < 0], parts[name]).astype(np.float64)
            total += weight * parts[name]
        return Scores(total, parts)

    def _from_scorer(
        self, histories: Sequence[History], replies: Sequence[str], user_turns: Sequence[str]
    ) -> dict[str, np.ndarray]:
        scorer = self.scorer
        assert scorer
        outlook = scorer.outlook(scorer.dialogues(histories))
        utterances = scorer.utterances(replies)
        metrics = scorer.metrics(outlook.dialogues, utterances)
        parts = {}
        for name in self.terms:
            if name == "default":
                parts[name] = scorer.realness(outlook, utterances, metrics)
            elif name == "user-mood":
                parts[name] = (scorer.sentiment(user_turns) + 1) / 2
            elif name in DISTANCES:
                errors = scorer.dyme.scale(metrics) - outlook.predicted
                parts[name] = -DISTANCES[name](errors, scorer.dyme.weights.numpy())
        return parts | dict(zip(METRICS, metrics.T.astype(np.float64), strict=True))
