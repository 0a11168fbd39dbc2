import numpy as np
import pandas as pd
import pytest

from evaluation.stats import share, spearman


def test_share_has_wilsons_interval():
    assert share(pd.Series([True] * 8 + [False] * 2)) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_copies_within_a_group_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=40), "group": range(40)})
    table["y"] = table.x + rng.normal(size=40)
    once = spearman(table, "x", "y", "group")
    assert once.mean == pytest.approx(table.x.corr(table.y, method="spearman"))
    assert once.low < once.mean - 0.05 < once.mean + 0.05 < once.high
    assert spearman(pd.concat([table] * 5), "x", "y", "group") == pytest.approx(once)
