"""Figures with 95% intervals. Rows of one dialogue are alike, so whole groups are resampled."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


class Jackknife:
    """Resamples by leaving out one group at a time, or one block of groups where there are very many.

    For a plain mean this gives Student's interval. Unlike the bootstrap it repeats no row, which would distort
    distinct-n, and it is not too narrow on the 20 dialogues of a typical rating study.
    """

    def __init__(self, groups: Iterable[object], most_blocks: int = 500) -> None:
        self._blocks = np.unique([str(group) for group in groups], return_inverse=True)[1] % most_blocks

    def replicates(self, statistic: Callable[[np.ndarray], float]) -> np.ndarray:
        """The statistic of all rows, then without each block. It is given a mask of the rows to keep."""
        left_out = range(self._blocks.max() + 1) if self._blocks.any() else ()
        return np.array([statistic(self._blocks != block) for block in (-1, *left_out)], float)


def estimate(replicates: np.ndarray) -> Estimate:
    """The interval is NaN where it cannot be had. Subtract two sets of replicates for a paired difference."""
    whole, count = float(replicates[0]), len(replicates) - 1
    margin = float(replicates[1:].std() * (count - 1) ** 0.5 * stats.t.ppf(0.975, count - 1)) if count else np.nan
    return Estimate(whole, whole - margin, whole + margin)


class Comparison(NamedTuple):
    """Tables of `Estimate`s, with a row for each measure."""

    means: pd.DataFrame  # a column for each system
    differences: pd.DataFrame  # a column "A - B" for each pair


def compare(replicates: dict[str, dict[str, np.ndarray]]) -> Comparison:
    """From system -> measure -> replicates."""
    pairs = {
        f"{one} - {other}": {name: values - replicates[other][name] for name, values in replicates[one].items()}
        for one, other in combinations(replicates, 2)
    }
    means, differences = (
        pd.DataFrame({column: pd.Series({k: estimate(v) for k, v in rows.items()}) for column, rows in part.items()})
        for part in (replicates, pairs)
    )
    return Comparison(means, differences)


def spearman(table: pd.DataFrame, x: str, y: str, group: str) -> Estimate:
    """The rank correlation of two columns, with a percentile bootstrap over `group`."""
    values = table[[x, y]].to_numpy(float)
    return _bootstrap(table, group, lambda rows: stats.spearmanr(values[rows]).statistic)


def auc(table: pd.DataFrame, hit: str, score: str, group: str) -> Estimate:
    """How often a row that is a hit outscores one that is not, with a percentile bootstrap over `group`."""
    from sklearn.metrics import roc_auc_score

    hits, scores = table[hit].to_numpy(bool), table[score].to_numpy(float)

    def statistic(rows: np.ndarray) -> float:
        return roc_auc_score(hits[rows], scores[rows]) if 0 < hits[rows].sum() < len(rows) else np.nan

    return _bootstrap(table, group, statistic)


def share(hits: pd.Series) -> Estimate:
    """The share of independent trials that are true, with Wilson's interval."""
    interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Estimate(float(hits.mean()), float(interval.low), float(interval.high))


def _bootstrap(table: pd.DataFrame, group: str, statistic: Callable[[np.ndarray], float]) -> Estimate:
    members = list(table.groupby(group).indices.values())
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(members), size=len(members)) for _ in range(RESAMPLES))
    low, high = np.nanpercentile([statistic(np.concatenate([members[i] for i in draw])) for draw in draws], [2.5, 97.5])
    return Estimate(float(statistic(np.arange(len(table)))), float(low), float(high))
