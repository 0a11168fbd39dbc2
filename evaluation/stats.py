"""Figures with 95% intervals. Rows of one dialogue are alike, so whole groups are resampled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def spearman(table: pd.DataFrame, x: str, y: str, group: str) -> Estimate:
    """The rank correlation of two columns, with a percentile bootstrap over `group`."""
    values = table[[x, y]].to_numpy(float)
    return _bootstrap(table, group, lambda rows: stats.spearmanr(values[rows]).statistic)


def share(hits: pd.Series) -> Estimate:
    """The share of independent trials that are true, with Wilson's interval."""
    interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Estimate(float(hits.mean()), float(interval.low), float(interval.high))


def _bootstrap(table: pd.DataFrame, group: str, statistic: Callable[[np.ndarray], float]) -> Estimate:
    members = list(table.groupby(group).indices.values())
    draws = np.random.default_rng(0).integers(len(members), size=(RESAMPLES, len(members)))
    low, high = np.nanpercentile([statistic(np.concatenate([members[i] for i in draw])) for draw in draws], [2.5, 97.5])
    return Estimate(float(statistic(np.arange(len(table)))), float(low), float(high))
