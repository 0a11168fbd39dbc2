import json

import numpy as np
import pytest

from reward_models import RewardError
from reward_models.quality.cues import CUES, GENERIC_CUE, Faults
from reward_models.quality.examples import RatedExample
from reward_models.quality.fit import COSTS, fit_head
from reward_models.quality.model import CARD, WEIGHTS, Features, Head
from reward_models.quality.reading import ReaderSpec

COUNT = 2000


def random_features(seed):
    rng = np.random.default_rng(seed)
    return Features(rng.normal(size=(COUNT, 6)), rng.uniform(size=(COUNT, len(CUES))))


def rated(ratings, sources=("one",) * COUNT):
    return [RatedExample([], "", *each, str(row // 4)) for row, each in enumerate(zip(ratings, sources, strict=True))]


def test_it_predicts_the_ratings_of_new_replies():
    def truth(features):
        return 3 + 0.5 * features.summaries[:, 0] - features.cues[:, CUES.index("length")]

    seen, new = random_features(0), random_features(1)
    new.cues[:, [CUES.index(name) for name in COSTS]] = 0.5  # their costs are set, not fitted
    head = fit_head(ReaderSpec(), rated(truth(seen)), seen)
    assert np.abs(head.ratings(new) - truth(new)).mean() < 0.15


def test_nothing_is_learnt_from_one_source_rating_higher_than_another():
    features = random_features(0)
    generous = np.arange(COUNT) < COUNT / 2
    features.summaries[:, 1] = generous
    ratings = 2 + 2 * generous + 0.5 * features.summaries[:, 0]
    head = fit_head(ReaderSpec(), rated(ratings, generous.astype(str)), features)
    assert head.summary_weights[:2] == pytest.approx([0.5, 0], abs=0.02)


def test_a_fault_costs_even_if_the_ratings_pay_for_it():
    features = random_features(0)
    columns = [CUES.index(name) for name in (*Faults._fields, GENERIC_CUE)]
    head = fit_head(ReaderSpec(), rated(features.cues[:, columns].sum(axis=1)), features)
    assert (head.cue_weights[columns] < 0).all()


def test_the_reading_does_not_win_back_the_cost_of_a_generic_reply():
    features = random_features(0)
    features.summaries[:, 0] = features.cues[:, CUES.index(GENERIC_CUE)]
    head = fit_head(ReaderSpec(), rated(3 + features.summaries[:, 1]), features)
    assert head.summary_weights[0] == pytest.approx(0, abs=0.1)


def test_an_example_counts_by_its_weight():
    features = random_features(0)
    signs = np.where(np.arange(COUNT) < COUNT / 2, 1, -1)
    examples = rated(3 + signs * features.summaries[:, 0])
    weighted = [each._replace(weight=3.0 if sign > 0 else 1.0) for each, sign in zip(examples, signs, strict=True)]
    assert fit_head(ReaderSpec(), weighted, features).summary_weights[0] == pytest.approx(0.5, abs=0.08)


@pytest.fixture
def saved(tmp_path):
    features = random_features(0)
    head = fit_head(ReaderSpec("tiny", None, (1, 2)), rated(3 + features.summaries[:, 0]), features)
    for name, content in head.files({}).items():
        (tmp_path / name).write_bytes(content)
    return head


def test_a_saved_head_gives_the_same_ratings(saved, tmp_path):
    loaded = Head.load(tmp_path)
    assert loaded.reader == saved.reader
    assert loaded.ratings(random_features(1)) == pytest.approx(saved.ratings(random_features(1)), abs=1e-5)


@pytest.mark.parametrize("name", [CARD, WEIGHTS])
def test_a_damaged_file_is_named_with_what_to_do(saved, tmp_path, name):
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:20])
    with pytest.raises(RewardError, match="no usable weights for `quality`.*Restore"):
        Head.load(tmp_path)


def test_a_newer_format_is_refused(saved, tmp_path):
    (tmp_path / CARD).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(RewardError, match="Upgrade PARL"):
        Head.load(tmp_path)
