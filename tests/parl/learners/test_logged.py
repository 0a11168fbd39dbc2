from dataclasses import replace

import numpy as np
import pytest

from parl.core.history import alternating
from parl.learners.bandit import Bandit
from parl.learners.changes import first_row_after_change
from parl.learners.from_log import LogLearner
from parl.learners.learner import Problem
from parl.learners.logged import FEWEST_EXAMPLES, BanditLearner, Examples
from parl.learners.outcome_model import COORDINATES, MESSAGE_EFFECTS, OutcomeModel, Rows, Sums
from parl.learners.views import views_of
from parl.prompts.spaces import ActionSpace
from parl.simulation.batch import SiblingGroup
from parl.traffic.estimates.credit import Credit
from parl.traffic.records import Decision

PROMPTS = 4
KINDS = np.eye(3, 8, dtype=np.float32)  # the embedding of each kind of message
BEST = np.array([1, 2, 3])
NONE_PREFERRED = np.zeros(3, int)


def examples(count, best=BEST, first=0, seed=0):
    """Return evenly explored decisions, with a thumbs up in 80% under the kind's best prompt and else in 30%."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(len(KINDS), size=count)
    prompts = rng.integers(PROMPTS, size=count)
    thumbs = rng.random(count) < np.where(prompts == best[kinds], 0.8, 0.3)
    embeddings = KINDS[kinds] + rng.normal(0, 0.1, (count, KINDS.shape[1]))
    times = first + np.arange(count)
    return Examples(
        list(map(str, times)), times, embeddings, prompts, np.zeros(count, int), 1.0 * thumbs, np.ones(count)
    )


def fitted(*parts, **settings):
    learner = BanditLearner(PROMPTS, **settings)
    for part in parts:
        learner.record(part)
    return learner.fit()


def model_of(rows):
    return OutcomeModel(Sums.of(rows), views_of(rows.features[:, COORDINATES]))


def test_it_learns_the_best_prompt_for_each_kind_and_keeps_a_floor_under_the_others():
    probabilities = fitted(examples(600)).probabilities(KINDS, NONE_PREFERRED, explore=0.04)
    assert (probabilities[range(3), BEST] > 0.9).all()
    assert probabilities.min() == pytest.approx(0.01)
    assert probabilities.sum(1) == pytest.approx(1)


def test_with_little_to_learn_from_it_follows_the_starting_policy_and_explores():
    all_equal = replace(examples(100), outcomes=np.ones(100))
    for bandit in (fitted(), fitted(examples(FEWEST_EXAMPLES - 1)), fitted(all_equal)):
        assert bandit.probabilities(KINDS[:1], np.array([2])).tolist() == [[0.125, 0.125, 0.625, 0.125]]


def test_a_good_starting_policy_is_kept_where_the_message_does_not_explain_it():
    given = examples(300)
    hidden_best = BEST[given.embeddings.argmax(1)]
    bandit = fitted(replace(given, embeddings=np.zeros((300, 8)), preferred=hidden_best))
    assert bandit.best(np.zeros((3, 8)), BEST).tolist() == BEST.tolist()


def test_less_can_be_better_on_any_scale_and_one_huge_outcome_decides_nothing():
    given = examples(600)
    seconds = 300 - 100 * given.outcomes + np.random.default_rng(0).normal(0, 10, 600)
    seconds[np.flatnonzero(given.outcomes)[0]] = 1e12
    assert fitted(replace(given, outcomes=seconds), minimise=True).best(KINDS, NONE_PREFERRED).tolist() == BEST.tolist()


def test_it_follows_a_change_that_most_of_its_examples_are_older_than():
    changed = np.roll(BEST, 1)
    before = examples(3000)
    served_well = before.take(np.flatnonzero(before.prompts == BEST[before.embeddings.argmax(1)]))
    bandit = fitted(examples(200, first=-200), served_well, examples(300, changed, first=3000, seed=1))
    assert bandit.best(KINDS, NONE_PREFERRED).tolist() == changed.tolist()


def test_a_prompt_that_does_equally_well_everywhere_leaves_the_others_in_doubt():
    rng = np.random.default_rng(0)
    prompts = (np.arange(2000) < 5).astype(int)
    features = np.column_stack([np.ones(2000), np.zeros(2000), rng.normal(0, 0.5, (2000, 4))])
    model = model_of(Rows(features, prompts, rng.standard_normal(2000), np.ones(2000), 2))
    much_sent, hardly_sent = np.sqrt((model.prior.message_covariances * np.cov(features[:, COORDINATES].T)).sum((1, 2)))
    assert much_sent < 0.05 and hardly_sent > MESSAGE_EFFECTS[1]


def test_a_slightly_worse_week_is_no_reason_to_forget():
    given = examples(1000)
    outcomes = (given.outcomes - given.outcomes.mean()) / given.outcomes.std() - 0.1 * (given.times > 600)
    features = np.column_stack([np.ones(1000), np.zeros(1000), given.embeddings])
    rows = Rows(features, given.prompts, outcomes, given.weights, PROMPTS)
    assert first_row_after_change(rows, model_of(rows)) == 0


def test_the_loops_learner_goes_on_from_its_state():
    space = ActionSpace("embedding", ["none", "a", "b", "c"], np.eye(PROMPTS), np.ones(PROMPTS))
    given = examples(400)
    groups = [
        SiblingGroup(seen, space.points[[prompt]], outcome[None], seen[None], np.ones(1, bool))
        for seen, prompt, outcome in zip(given.embeddings, given.prompts, given.outcomes, strict=True)
    ]
    trained, resumed = (LogLearner(Problem(space, 8, 1, 0), minimise=False) for _ in range(2))
    assert space.indices(resumed.export()(KINDS)).tolist() == [0, 0, 0] and resumed.behaviour() is None
    trained.update(groups)
    resumed.restore(trained.state())
    assert space.indices(resumed.export()(KINDS)).tolist() == BEST.tolist()
    assert np.array_equal(resumed.act(given.embeddings), trained.act(given.embeddings))


def test_a_fit_depends_on_the_examples_held_and_not_on_how_they_came():
    given = examples(300)
    mistaken = replace(given, outcomes=1 - given.outcomes)
    learner = BanditLearner(PROMPTS, window=300)
    learner.record(examples(50, first=-50))  # these leave the window
    learner.record(mistaken.take(np.arange(100, 300)))
    learner.record(examples(5, first=1000))
    learner.fit()
    learner.forget(["1000", "1001", "1002", "1003", "1004"])
    assert learner.is_due
    learner.record(given.take(np.arange(300)[::-1]))
    assert np.array_equal(learner.fit().draws, fitted(given).draws)
    assert not learner.is_due


def test_a_stored_bandit_and_its_linear_form_choose_as_it_does():
    bandit = fitted(examples(200))
    messages = examples(50, seed=1).embeddings
    preferred = np.full(50, 2)
    restored = Bandit.from_tensors(bandit.tensors())
    assert np.array_equal(restored.probabilities(messages, preferred), bandit.probabilities(messages, preferred))
    weight, bias = bandit.linear_scores(2)
    assert messages @ weight.T + bias == pytest.approx(bandit.expected(messages, preferred), abs=1e-5)


def test_an_outcome_that_is_no_number_is_refused():
    with pytest.raises(ValueError, match="finite"):
        fitted(replace(examples(3), outcomes=np.array([0, np.nan, 1])))


def test_decisions_without_texts_or_with_an_unknown_prompt_are_no_examples():
    decision = Decision("a", "talk", "policy", "ask", 0.5, [], 7.0, history=alternating(["Hello"]))
    unusable = [Credit(replace(decision, history=None), 1, 1), Credit(replace(decision, prompt="gone"), 1, 1)]
    arguments = (["none", "ask"], lambda histories: np.ones((len(histories), 2)), lambda histories: ["none"])
    made = Examples.of([*unusable, Credit(decision, 3.0, 0.5)], *arguments)
    assert (made.ids, *made.prompts, *made.preferred, *made.outcomes, *made.weights) == (["a"], 1, 0, 3.0, 0.5)
    assert len(Examples.of(unusable, *arguments)) == 0


def test_the_draws_vary_as_much_as_the_estimate_errs():
    rng = np.random.default_rng(0)
    prompts = np.arange(400) % 2
    features = np.column_stack([np.ones(400), np.zeros(400)])
    outcomes = np.where(prompts, 0.3, -0.3) + rng.standard_normal(400)
    draws = model_of(Rows(features, prompts, outcomes, np.ones(400), 2)).draw(2000, 1.0, rng)
    assert (draws[:, 1, 0] - draws[:, 0, 0]).std() == pytest.approx(np.sqrt(2 / 200), rel=0.15)
