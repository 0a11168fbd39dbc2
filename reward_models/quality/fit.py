"""Fitting the head of `quality` by ridge regression, which has one exact answer and takes seconds."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from reward_models import RewardError
from reward_models.quality.cues import CUES, DEFAULT_CUE, GENERIC_CUE
from reward_models.quality.examples import RatedExample
from reward_models.quality.model import Features, Head
from reward_models.quality.reading import ReaderSpec

PENALTY = 4.0  # on the weights of features that are scaled to a total variance of 1
CUE_SCALE = 0.3  # the cues' total spread, where that of the language model's summaries is 1
SIBLING_STRESS = 2.0  # how many times a difference between siblings counts, against one between histories
# Added to the fitted weight of `default`, whose errors differ from the head's most where the text is unlike the fit's.
DEFAULT_BONUS = 0.05

# What each fault costs, in points of rating. The ratings hold too few of some faults to be trusted with their sign.
COSTS = {
    "asks_again": 0.3,
    "asks_what_was_told": 0.15,
    "question_for_answer": 0.25,
    "question_run": 0.1,
    "same_opening": 0.05,
    "same_feeling": 0.1,
    "same_meaning": 0.4,
    "same_sentence": 0.1,
    "echo": 1.0,
    "wrong_feeling": 0.1,
    "wordiness": 0.1,
    GENERIC_CUE: 1.6,
}
# Raters mind an empty reply less than a policy's reward must. The fit would win these costs back, so it is not told.
_HIDDEN_FROM_FIT = ("echo", GENERIC_CUE)

_FEWEST_EXAMPLES = 2
_SMALLEST_SPREAD = 1e-6


def fit_head(reader: ReaderSpec, examples: Sequence[RatedExample], features: Features) -> Head:
    """Return the head that best predicts the examples' ratings from their features."""
    if len(examples) < _FEWEST_EXAMPLES:
        raise RewardError(f"Fitting `quality` needs rated replies, and there are {len(examples)}.")
    set_weights = np.array([-COSTS.get(name, 0) for name in CUES], np.float32)
    cue_scales = np.where(set_weights, 0, CUE_SCALE * _scales(features.cues))
    scales = np.concatenate([_scales(features.summaries), cue_scales])
    ratings = np.array([example.rating for example in examples], np.float32)
    unexplained = ratings - features.cues @ np.where(np.isin(CUES, _HIDDEN_FROM_FIT), 0, set_weights)

    table = np.column_stack([np.hstack(features) * scales, unexplained]).astype(np.float32)
    weights = scales * _ridge(_contrasts(table, examples))
    summary_weights, cue_weights = np.split(weights, [features.summaries.shape[1]])
    cue_weights += set_weights
    cue_weights[CUES.index(DEFAULT_CUE)] += DEFAULT_BONUS

    head = Head(reader, summary_weights, cue_weights, bias=0)
    return head._replace(bias=float(np.mean(ratings - head.ratings(features))))


def _ridge(table: np.ndarray) -> np.ndarray:
    """Return the penalised weights that predict the last column from the others."""
    products = table.T @ table
    penalised = products[:-1, :-1] + PENALTY * np.eye(len(products) - 1, dtype=np.float32)
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(penalised), products[:-1, -1])


def _scales(columns: np.ndarray) -> np.ndarray:
    """Return the factors that give all columns the same variance, and 1 in sum. A constant column gets 0."""
    spreads = columns.std(axis=0)
    factors = np.where(spreads > _SMALLEST_SPREAD, 1 / np.maximum(spreads, _SMALLEST_SPREAD), 0)
    return (factors / np.sqrt(len(spreads))).astype(np.float32)


def _contrasts(table: np.ndarray, examples: Sequence[RatedExample]) -> np.ndarray:
    """Return the differences that are learnt from: each row's from its siblings, and theirs from their source.

    Sources were rated on different questions, so nothing is learnt from the differences between them.
    """
    of_siblings = _means_by(table, [f"{example.source} {example.context}" for example in examples])
    of_source = _means_by(table, [example.source for example in examples])
    contrasts = SIBLING_STRESS**0.5 * (table - of_siblings) + (of_siblings - of_source)
    return contrasts * np.sqrt([example.weight for example in examples], dtype=np.float32)[:, None]


def _means_by(table: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """Return, for each row, the mean of its group's rows."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(table[np.argsort(numbers, kind="stable")], np.cumsum(sizes) - sizes)
    return (sums / sizes[:, None].astype(np.float32))[numbers]
