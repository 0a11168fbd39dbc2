"""How well raters agree, and what they say of each system. `ratings` is the table that `sheets.read_ratings` gives."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import krippendorff
import numpy as np
import pandas as pd

from evaluation.sheets import ITEM
from evaluation.stats import Comparison, Estimate, Jackknife, compare, estimate

LEVELS = ("nominal", "ordinal", "interval")


@dataclass
class Agreement:
    """Whatever is undefined is NaN. The last two tables use interval alpha."""

    alphas: pd.DataFrame  # `all` and each criterion x level, as Estimates
    kappa: pd.Series
    raw: pd.Series  # the share of pairs of ratings that are equal
    undefined: dict[str, str]  # why, for each row that has no alpha
    pairwise: pd.DataFrame  # raters x raters, over all criteria
    without_rater: pd.DataFrame  # the rater left out x criteria


def agreement(ratings: pd.DataFrame) -> Agreement:
    given = ratings.dropna(subset="rating")
    whole = given.pivot(index=ITEM, columns="rater", values="rating")[given.rater.unique()]
    parts = {"all": whole} | {name: whole.xs(name, level="criterion") for name in given.criterion.unique()}
    arrays = {name: part.to_numpy() for name, part in parts.items()}
    raters = whole.columns.tolist()
    return Agreement(
        pd.DataFrame({level: pd.Series({k: _with_interval(v, level) for k, v in parts.items()}) for level in LEVELS}),
        pd.Series({name: _fleiss_kappa(values) for name, values in arrays.items()}),
        pd.Series({name: _raw_agreement(_counts(values)) for name, values in arrays.items()}),
        {name: reason for name, values in arrays.items() if (reason := _why_undefined(values))},
        pd.DataFrame([[_alpha(whole[[one, other]].to_numpy()) for other in raters] for one in raters], raters, raters),
        pd.DataFrame(
            {name: [_alpha(np.delete(values, i, 1)) for i in range(len(raters))] for name, values in arrays.items()},
            raters,
        ),
    )


def system_means(ratings: pd.DataFrame) -> Comparison:
    """Needs a `system` column. Each reply's ratings are averaged first, so every reply counts once."""
    given = ratings.dropna(subset="rating")
    replies = given.pivot_table("rating", "dialogue", ["system", "criterion"], sort=False)
    replies = replies.reindex(columns=pd.MultiIndex.from_product([given.system.unique(), given.criterion.unique()]))
    jackknife = Jackknife(replies.index)
    return compare(
        {
            system: {name: jackknife.replicates(partial(_mean, values)) for name, values in replies[system].items()}
            for system in given.system.unique()
        }
    )


def _mean(values: pd.Series, rows: np.ndarray) -> float:
    return values[rows].mean()


def _with_interval(items: pd.DataFrame, level: str) -> Estimate:
    values, jackknife = items.to_numpy(), Jackknife(items.index.get_level_values("dialogue"), most_blocks=100)
    alpha, low, high = estimate(jackknife.replicates(lambda rows: _alpha(values[rows], level)))
    return Estimate(alpha, float(np.maximum(low, min(alpha, -1))), float(np.minimum(high, 1)))


def _alpha(values: np.ndarray, level: Any = "interval") -> float:
    """`values` is items x raters."""
    return np.nan if _why_undefined(values) else float(krippendorff.alpha(values.T, level_of_measurement=level))


def _why_undefined(values: np.ndarray) -> str | None:
    given = ~np.isnan(values)
    if given.any(0).sum() < 2:
        return "there is only one rater"
    if not len(shared := values[given.sum(1) > 1]):
        return "no reply was rated twice"
    return "all ratings that can be compared are equal" if np.nanmin(shared) == np.nanmax(shared) else None


def _counts(values: np.ndarray) -> np.ndarray:
    """How often each item that was rated at least twice got each rating."""
    counts = (values[..., None] == np.unique(values[~np.isnan(values)])).sum(1)
    return counts[counts.sum(1) > 1]


def _raw_agreement(counts: np.ndarray) -> float:
    raters = counts.sum(1)
    return float(np.mean((counts * (counts - 1)).sum(1) / (raters * (raters - 1)))) if len(counts) else np.nan


def _fleiss_kappa(values: np.ndarray) -> float:
    """In the form that lets the number of raters differ between items."""
    if _why_undefined(values):
        return np.nan
    counts = _counts(values)
    chance = np.square((counts / counts.sum(1, keepdims=True)).mean(0)).sum()
    return float((_raw_agreement(counts) - chance) / (1 - chance))
