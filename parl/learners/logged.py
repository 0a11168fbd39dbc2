"""Learning from logged decisions and their outcomes, for `parl serve --learn` and `parl train --from-decisions`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import ThreadpoolController

from parl.core.history import History
from parl.learners.bandit import Bandit, features_of
from parl.learners.changes import first_row_after_change
from parl.learners.outcome_model import COORDINATES, OutcomeModel, Rows, Sums
from parl.learners.views import views_of
from parl.traffic.estimates.credit import Credit
from parl.traffic.estimates.tallies import Tally

WINDOW = 20_000  # examples that a server keeps, which bounds its memory and the time of a fit
FEWEST_EXAMPLES = 5  # before the first fit
DRAWS = 128  # of plausible weights; a probability is a whole number of these
HEAD_START = 0.1  # standard deviations by which a rehearsed policy's choice is better, until outcomes say otherwise

FEWEST_COORDINATES = 24
MOST_COORDINATES = 96
EXAMPLES_PER_COORDINATE = 100

FEWEST_NEW = 5  # examples that make a fit due
MOST_NEW = 100
NEW_SHARE = 0.07  # of the examples held; between the two numbers above, this decides

_SMALLEST_SPREAD = 1e-4  # along an axis; anything less is rounding
_MOST_CHANGES = 4  # that one fit looks for
_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Examples:
    """Decisions with an outcome, one to a row. Prompts are positions in the list of their names."""

    ids: Sequence[str]
    times: np.ndarray  # of the decisions, not of their outcomes
    embeddings: np.ndarray
    prompts: np.ndarray
    preferred: np.ndarray  # the prompt that the starting policy picks
    outcomes: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.ids)

    @classmethod
    def of(
        cls,
        credited: Sequence[Credit],
        names: Sequence[str],
        embed: Callable[[Sequence[History]], np.ndarray],
        prefer: Callable[[Sequence[History]], Sequence[str]],
    ) -> Self:
        """Return the decisions that still have their texts, and whose prompt is among `names`.

        `embed` gives a vector for each history, and `prefer` the name of the prompt that the starting policy picks.
        """
        usable = [each for each in credited if each.decision.history and each.decision.prompt in names]
        histories = [each.decision.history or [] for each in usable]
        return cls(
            ids=[each.decision.id for each in usable],
            times=np.array([each.decision.time for each in usable]),
            embeddings=embed(histories) if usable else np.zeros((0, 0)),
            prompts=np.array([names.index(each.decision.prompt) for each in usable], int),
            preferred=np.array([names.index(name) for name in (prefer(histories) if usable else [])], int),
            outcomes=np.array([each.value for each in usable]),
            weights=np.array([each.weight for each in usable]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> Self:
        """Return the rows of all the parts, in order."""
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        return cls([each for part in parts for each in part.ids], **arrays)

    def take(self, rows: np.ndarray) -> "Examples":
        """Return the rows at these positions."""
        return Examples(
            [self.ids[row] for row in rows.tolist()], **{name: getattr(self, name)[rows] for name in _ARRAYS}
        )


_ARRAYS = [field.name for field in fields(Examples) if field.name != "ids"]


class BanditLearner:
    """Keeps the newest examples, and fits a bandit to them afresh each time.

    That makes late, corrected and deleted outcomes exact, since a fit depends only on the examples held and the seed.
    So there is no state to store: after a restart, the log's newest examples give the same bandit.
    """

    def __init__(self, prompt_count: int, minimise: bool = False, seed: int = 0, window: int = WINDOW) -> None:
        self._prompt_count = prompt_count
        self._minimise = minimise
        self._seed = seed
        self._window = window
        self._parts: list[Examples] = []  # joined only when they are needed, so that recording is cheap
        self._fitted = 0
        self._new = 0

    def record(self, examples: Examples) -> None:
        """Take examples in any order. One whose id was seen before replaces the earlier one."""
        if not (np.isfinite(examples.outcomes).all() and np.isfinite(examples.embeddings).all()):
            raise ValueError("Outcomes and embeddings must be finite numbers.")
        if len(examples):
            self._parts.append(examples)
            self._new += len(examples)

    def forget(self, ids: Collection[str]) -> None:
        """Drop the examples with these ids, and make a fit due if there were any."""
        held = self._held()
        if held is None:
            return
        unwanted = set(ids)
        kept = held.take(np.flatnonzero([each not in unwanted for each in held.ids]))
        self._parts = [kept] if len(kept) else []
        if len(kept) < len(held):
            self._new += MOST_NEW

    @property
    def is_due(self) -> bool:
        """Whether enough is new since the last fit to be worth another."""
        return self._new >= min(MOST_NEW, max(FEWEST_NEW, NEW_SHARE * self._fitted))

    def fit(self) -> Bandit:
        """Return the bandit for the examples held."""
        held = self._held()
        self._fitted = 0 if held is None else len(held)
        self._new = 0
        if held is None:
            return Bandit.untrained(self._prompt_count)
        return fit_bandit(held, self._prompt_count, self._minimise, self._seed)

    def _held(self) -> Examples | None:
        """Return the newest examples in order of time, each in its latest version."""
        if not self._parts:
            return None
        examples = Examples.joined(self._parts)
        latest_rows = {each: row for row, each in enumerate(examples.ids)}
        rows = np.fromiter(latest_rows.values(), int)
        in_order = rows[np.argsort(examples.times[rows], kind="stable")]
        self._parts = [examples.take(in_order[-self._window :])]
        return self._parts[0]


# More threads gain nothing on matrices this small, and they would take the cores from a server's requests.
@_THREAD_POOLS.wrap(limits=1, user_api="blas")
def fit_bandit(examples: Examples, prompt_count: int, minimise: bool = False, seed: int = 0) -> Bandit:
    """Return the bandit for examples in order of time. It is untrained if they are few, or their outcomes all equal."""
    if len(examples) < FEWEST_EXAMPLES or not np.ptp(examples.outcomes):
        return Bandit.untrained(prompt_count)
    centre, axes = _main_axes(examples.embeddings, seed)
    features = features_of(examples.embeddings, centre, axes, examples.prompts == examples.preferred)
    outcomes = _standardised(-examples.outcomes if minimise else examples.outcomes)
    rows = Rows(features.astype(float), examples.prompts, outcomes, examples.weights, prompt_count)
    starts_from_nothing = not examples.preferred.any()  # `none` is the first prompt
    model = _model_since_last_change(rows, 0.0 if starts_from_nothing else HEAD_START)
    # The doubt about a prompt that is no longer sent must grow, or early bad luck would rule it out for good.
    spread = np.log10(len(examples)) / 2
    draws = model.draw(DRAWS, spread, np.random.default_rng([seed, len(examples)]))
    return Bandit(centre, axes, model.mean.astype(np.float32), draws.astype(np.float32))


def coordinates_for(example_count: int) -> int:
    """Return the number of the embedding's main axes that this many examples can pay for."""
    return int(np.clip(example_count // EXAMPLES_PER_COORDINATE, FEWEST_COORDINATES, MOST_COORDINATES))


def _model_since_last_change(rows: Rows, head_start: float) -> OutcomeModel:
    views = views_of(rows.features[:, COORDINATES])
    model = OutcomeModel(Sums.of(rows), views, head_start)
    for _ in range(_MOST_CHANGES):
        start = first_row_after_change(rows, model)
        if not start:
            break
        rows = rows[start:]
        model = OutcomeModel(Sums.of(rows), views, head_start)
    return model


def _standardised(outcomes: np.ndarray) -> np.ndarray:
    clipped = Tally.of(outcomes).bounds().clip(outcomes.astype(float))
    return (clipped - clipped.mean()) / clipped.std()


def _main_axes(embeddings: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the embeddings' centre, and axes on which their coordinates have a total variance of 1."""
    embeddings = np.asarray(embeddings, np.float32)
    centre = embeddings.mean(0, dtype=float).astype(np.float32)
    _, lengths, axes = randomized_svd(
        embeddings - centre, coordinates_for(len(embeddings)), n_iter=2, random_state=seed
    )
    spreads = lengths / np.sqrt(len(embeddings))
    varies = spreads > _SMALLEST_SPREAD
    return centre, axes[varies] / np.linalg.norm(spreads[varies])
