"""Bayesian linear regression of an outcome on the message, for each prompt, with a part that all prompts share.

Nothing is tuned by hand for a log. How much the prompts differ, how much each depends on the message, and under which
view of the messages, is read from the outcomes too.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

# A row of features is 1, then whether the starting policy prefers this prompt, then the message's coordinates.
CONSTANT = 0
PREFERRED = 1
COORDINATES = slice(2, None)

# The sizes of effects are standard deviations, in units of the outcome's noise.
PROMPT_EFFECTS = np.array([0.03, 0.15, 0.6])  # of a prompt, on all messages
MESSAGE_EFFECTS = np.array([0.02, 0.15, 0.35])  # of a prompt, from one message to another
MESSAGE_EFFECT_CHANCES = np.array([0.15, 0.15, 0.7])  # for each prompt, where the message matters
FLAT_EFFECT_CHANCES = np.array([0.98, 0.01, 0.01])  # the same in a flat world, where it hardly matters to any
FLAT_CHANCE = 0.9  # of such a world, if the prompts' own effects are of the largest size
SHARED_MESSAGE_EFFECT = 0.15  # some messages go worse, whatever the prompt
PREFERENCE_EFFECT = 0.3  # how much better or worse than the others the starting policy's choice may be

_LEVEL_EFFECT = 3.0  # of the overall level, which is all but free
_NO_EFFECT = 1e-3  # small enough to be nothing, and large enough to invert


class Prior(NamedTuple):
    """How large the effects of a prompt are expected to be."""

    prompt_effect: float
    message_covariances: np.ndarray  # of the coordinates' weights, for each prompt or for all alike
    head_start: float = 0.0  # by which the starting policy's choice is expected to be better


@dataclass(frozen=True, eq=False)
class Rows:
    """Examples as the regression sees them, in order of time. The outcomes have a mean of 0 and a variance of 1."""

    features: np.ndarray
    prompts: np.ndarray
    outcomes: np.ndarray
    weights: np.ndarray
    prompt_count: int

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.prompts)

    def __getitem__(self, span: slice) -> "Rows":
        """Return a stretch of the rows."""
        return Rows(self.features[span], self.prompts[span], self.outcomes[span], self.weights[span], self.prompt_count)


@dataclass(frozen=True)
class Sums:
    """All that the regression needs of some rows."""

    grams: np.ndarray  # [prompts, features, features]
    moments: np.ndarray  # [prompts, features]
    squares: float  # of the outcomes
    count: float

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Return the weighted sums of the rows, by prompt."""
        size = rows.features.shape[1]
        grams = np.zeros((rows.prompt_count, size, size))
        moments = np.zeros((rows.prompt_count, size))
        for prompt in np.unique(rows.prompts):
            own = rows.prompts == prompt
            weighted = rows.features[own].T * rows.weights[own]
            grams[prompt] = weighted @ rows.features[own]
            moments[prompt] = weighted @ rows.outcomes[own]
        return cls(grams, moments, float(rows.weights @ np.square(rows.outcomes)), float(rows.weights.sum()))

    def __add__(self, other: "Sums") -> "Sums":
        """Return the sums of both sets of rows."""
        return Sums(
            self.grams + other.grams,
            self.moments + other.moments,
            self.squares + other.squares,
            self.count + other.count,
        )

    def __sub__(self, other: "Sums") -> "Sums":
        """Return the sums without some of their rows."""
        return Sums(
            self.grams - other.grams,
            self.moments - other.moments,
            self.squares - other.squares,
            self.count - other.count,
        )


class _Posterior:
    """The weights under one prior. Each prompt's weights are the shared ones plus a deviation of its own."""

    def __init__(self, sums: Sums, prior: Prior) -> None:
        size = sums.moments.shape[1]
        own_precision = _own_precisions(prior)
        shared_precision = np.full(size, SHARED_MESSAGE_EFFECT**-2)
        shared_precision[CONSTANT] = _LEVEL_EFFECT**-2
        shared_precision[PREFERRED] = PREFERENCE_EFFECT**-2
        shared_prior = np.zeros(size)
        shared_prior[PREFERRED] = prior.head_start

        # Given the shared weights, the prompts are independent, so each is solved alone and then summed out.
        own_information = sums.grams + own_precision
        self._own_covariances = np.linalg.inv(own_information)
        self._own_fits = np.einsum("pij,pj->pi", self._own_covariances, sums.moments)
        self._pulls = self._own_covariances @ own_precision  # how far each prompt follows the shared weights

        shared_information = np.diag(shared_precision) + (sums.grams @ self._pulls).sum(0)
        shared_moment = shared_precision * shared_prior + np.einsum("pij,pi->j", self._pulls, sums.moments)
        self._shared_covariance = np.linalg.inv(shared_information)
        self.shared_mean = self._shared_covariance @ shared_moment

        explained = (sums.moments * self._own_fits).sum() + shared_moment @ self.shared_mean
        unexplained = sums.squares + shared_precision @ np.square(shared_prior) - explained
        self.noise = (unexplained + 1) / (sums.count + 1)  # as if one more outcome were as noisy as they all vary
        own_complexity = (_log_determinant(own_information) - _log_determinant(own_precision)).sum()
        shared_complexity = _log_determinant(shared_information) - np.log(shared_precision).sum()
        self.log_evidence = -(sums.count * np.log(self.noise) + own_complexity + shared_complexity) / 2
        self.log_evidence_at_unit_noise = -(unexplained + own_complexity + shared_complexity) / 2

    @property
    def mean(self) -> np.ndarray:
        return self._own_fits + self._pulls @ self.shared_mean

    def deviations(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return random departures from the mean, as [count, prompts, features]."""
        prompt_count, size = self._own_fits.shape
        shared = np.linalg.cholesky(self._shared_covariance) @ rng.standard_normal((size, count))
        own = np.linalg.cholesky(self._own_covariances) @ rng.standard_normal((prompt_count, size, count))
        return np.sqrt(self.noise) * (own + self._pulls @ shared).transpose(2, 0, 1)


class OutcomeModel:
    """What the examples say of each prompt's weights, under the prior that they themselves suggest."""

    def __init__(self, sums: Sums, views: np.ndarray, head_start: float = 0.0) -> None:
        self.sums = sums
        self.views = views
        undecided = MESSAGE_EFFECT_CHANCES @ np.square(MESSAGE_EFFECTS) * views.mean(0)
        trials = [_Posterior(sums, Prior(effect, undecided, head_start)) for effect in PROMPT_EFFECTS]
        chances = softmax([trial.log_evidence for trial in trials])
        prompt_effect = float(np.sqrt(chances @ np.square(PROMPT_EFFECTS)))
        flat_chance = FLAT_CHANCE * chances[-1]
        covariances = _message_covariances(sums, views, trials[chances.argmax()], prompt_effect, flat_chance)
        self.prior = Prior(prompt_effect, covariances, head_start)
        self._posterior = _Posterior(sums, self.prior)

    @property
    def mean(self) -> np.ndarray:
        """The expected weights, as [prompts, features]."""
        return self._posterior.mean

    def draw(self, count: int, spread: float, rng: np.random.Generator) -> np.ndarray:
        """Return plausible weights, as [count, prompts, features]. A `spread` below 1 keeps them nearer the mean."""
        return self.mean + spread * self._posterior.deviations(count, rng)


def _message_covariances(
    sums: Sums, views: np.ndarray, trial: _Posterior, prompt_effect: float, flat_chance: float
) -> np.ndarray:
    """Return each prompt's blend of the views and the sizes of effect, each counted by its evidence.

    All prompts share a view, but each has a size of its own. One that does equally well everywhere is soon sent most,
    and would otherwise prove that the message matters for no prompt, so that none would be tried where it is best.
    """
    candidates = np.einsum("s,vij->vsij", np.square(MESSAGE_EFFECTS), views)
    precisions = _own_precisions(Prior(prompt_effect, candidates))[:, :, None]
    information = sums.grams + precisions  # [views, sizes, prompts, features, features]
    unshared = (sums.moments - sums.grams @ trial.shared_mean)[..., None]
    explained = (unshared * np.linalg.solve(information, unshared)).sum((-2, -1))
    evidence = (explained / trial.noise - _log_determinant(information) + _log_determinant(precisions)) / 2

    size_chances = np.array([MESSAGE_EFFECT_CHANCES, FLAT_EFFECT_CHANCES])
    evidence = evidence + np.log(size_chances)[:, None, :, None]  # [worlds, views, sizes, prompts]
    chances = softmax(logsumexp(evidence, axis=2).sum(2)) * np.array([[1 - flat_chance], [flat_chance]])
    shares = np.einsum("wv,wvsp->vsp", chances / chances.sum(), softmax(evidence, axis=2))
    return np.einsum("vsp,vsij->pij", shares, candidates)


def explain(sums: Sums, prior: Prior) -> float:
    """Return the log of how likely a prior makes some rows. The noise is held at 1, so that stretches add up."""
    return _Posterior(sums, prior).log_evidence_at_unit_noise


def _own_precisions(prior: Prior) -> np.ndarray:
    """Return the inverse covariance of a prompt's deviation, for each of the prior's covariances."""
    *leading, coordinate_count = prior.message_covariances.shape[:-1]
    size = COORDINATES.start + coordinate_count
    precisions = np.zeros((*leading, size, size))
    precisions[..., CONSTANT, CONSTANT] = prior.prompt_effect**-2
    precisions[..., PREFERRED, PREFERRED] = _NO_EFFECT**-2
    precisions[..., COORDINATES, COORDINATES] = np.linalg.inv(prior.message_covariances)
    return precisions


def _log_determinant(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.slogdet(matrices)[1]
