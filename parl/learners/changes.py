"""Noticing that the world has changed, so that older outcomes no longer tell what a prompt is worth.

A change shows in two ways. At first the outcomes fall short of their predictions. Once the policy has adapted they no
longer do, but one model for before and one for after explain them better than a single model does.
"""

import numpy as np

from parl.learners.outcome_model import OutcomeModel, Prior, Rows, Sums, explain

SURE_SHIFT = 4.0  # standard errors; high, because every moment is tried, and again at every fit
LARGE_SHIFT = 0.3  # standard deviations of the outcome; a quiet weekend is no reason to forget
SHORTEST_SIDE = 15  # outcomes before the change, and after it
SURE_SPLIT = 3.0  # the log of the odds by which two models must beat one

# The models are compared under a fixed prior. Effects that changed cancel out over the whole log, so the prior that it
# suggests would expect none, and could not see them on either side.
_PROMPT_EFFECT = 0.15
_MESSAGE_EFFECT = 0.5
_COARSE_SPLITS = 8  # that are tried, closer together towards the present
_FINE_SPLITS = 8  # between the neighbours of the best of those


def first_row_after_change(rows: Rows, model: OutcomeModel) -> int:
    """Return the row at which the world clearly changed, or 0 if it never did. `model` was fitted to all the rows."""
    predictions = np.einsum("rf,rf->r", rows.features, model.mean[rows.prompts])
    return _split_between_models(rows, model, rows.outcomes - predictions) or _shift_from_predictions(rows, predictions)


def _shift_from_predictions(rows: Rows, predictions: np.ndarray) -> int:
    """Look in all rows, in each prompt's, and in the most promising."""
    surprises = rows.outcomes - predictions
    groups = [np.ones(len(rows), bool), predictions > predictions.mean()]
    groups += [rows.prompts == prompt for prompt in np.unique(rows.prompts)]
    clearest = SURE_SHIFT
    first_row = 0
    for group in map(np.flatnonzero, groups):
        if len(group) < 2 * SHORTEST_SIDE:
            continue
        evidence = _shift_by_split(surprises[group], rows.weights[group])
        if evidence.max() > clearest:
            clearest = evidence.max()
            first_row = int(group[evidence.argmax() + 1])
    return first_row


def _shift_by_split(surprises: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the shift after each row but the last, in standard errors; 0 where it is small or a side is short."""
    weighted = weights * surprises
    count_before = np.cumsum(weights)[:-1]
    count_after = weights.sum() - count_before
    sum_before = np.cumsum(weighted)[:-1]
    shift = np.abs((weighted.sum() - sum_before) / count_after - sum_before / count_before)
    variance = max(1.0, weighted @ surprises / weights.sum())  # a prompt's own outcomes may vary more than the rest
    evidence = shift / np.sqrt(variance * (1 / count_before + 1 / count_after))
    is_long = np.minimum(count_before, count_after) >= _shortest_side(surprises / np.sqrt(variance))
    return np.where((shift > LARGE_SHIFT) & is_long, evidence, 0.0)


def _shortest_side(standardised: np.ndarray) -> float:
    """Return the outcomes that each side of a change needs. One rare success is no change."""
    return SHORTEST_SIDE * max(1.0, np.square(standardised).max())


def _split_between_models(rows: Rows, model: OutcomeModel, surprises: np.ndarray) -> int:
    shortest = _shortest_side(rows.outcomes)
    if len(rows) < 4 * shortest:
        return 0
    splits = len(rows) - np.geomspace(len(rows) - shortest, 2 * shortest, _COARSE_SPLITS).astype(int)
    odds = _odds_by_split(rows, model, surprises, splits)
    if odds.max() < 0:
        return 0
    best = odds.argmax()
    splits = np.linspace(splits[max(best - 1, 0)], splits[min(best + 1, len(splits) - 1)], _FINE_SPLITS, dtype=int)
    odds = _odds_by_split(rows, model, surprises, splits)
    return int(splits[odds.argmax()]) if odds.max() > SURE_SPLIT else 0


def _odds_by_split(rows: Rows, model: OutcomeModel, surprises: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Return the log odds of two models that part at each row, against one whose overall level alone shifts there."""
    prior = Prior(_PROMPT_EFFECT, _MESSAGE_EFFECT**2 * model.views.mean(0))
    whole = explain(model.sums, prior)
    odds = []
    before = Sums.of(rows[:0])
    for start, split in zip([0, *splits], splits, strict=False):
        before += Sums.of(rows[start:split])
        after = model.sums - before
        apart = explain(before, prior) + explain(after, prior)
        shift = np.average(surprises[split:], weights=rows.weights[split:]) - np.average(
            surprises[:split], weights=rows.weights[:split]
        )
        by_the_level = shift**2 / (1 / before.count + 1 / after.count) / 2
        odds.append(apart - whole - by_the_level)
    return np.array(odds)
