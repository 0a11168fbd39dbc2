from dataclasses import replace

import numpy as np
import pytest

from parl.traffic.estimates.credit import stories_of
from parl.traffic.estimates.doubly_robust import Turns, scores_of
from parl.traffic.estimates.policies import estimate_policies
from parl.traffic.estimates.predictions import predict_outcomes
from parl.traffic.estimates.tallies import Bounds
from parl.traffic.records import Traffic
from tests.parl.traffic.simulated import PROMPTS, THUMBS, candidate, changed, joined, right, simulate, wrong

LOG = simulate(1000)


def estimated(traffic, policy=None):
    return estimate_policies(traffic, stories_of(traffic, THUMBS, 0), candidate=policy)


def holds(interval, truth):
    return interval.low < truth < interval.high and interval.high - interval.low < 0.3


def test_a_policy_that_was_never_served_is_estimated_beside_each_fixed_prompt():
    found = estimated(LOG, candidate(right))
    assert holds(found.estimate, 0.8) and holds(found.served, 0.5) and holds(found.gain_over["served"], 0.3)
    assert [holds(found.fixed_prompts[name], 0.5) for name in PROMPTS] == [True] * 3
    assert found.estimated_from == sum(not each.held_out for each in LOG.conversations)


def test_refits_give_the_estimate_and_are_less_sure_where_they_differ_from_the_policy():
    plain = estimated(LOG, candidate(right))
    steady, unsteady = (
        estimated(LOG, replace(candidate(policy), choose_by_refits=candidate(right).choose))
        for policy in (right, lambda _: "advise")
    )
    assert steady == replace(plain, cross_fitted=True)
    assert unsteady.estimate.mean == plain.estimate.mean and unsteady.estimated_use == {"advise": 1}
    assert unsteady.estimate.low < plain.estimate.low - 0.02
    assert unsteady.gain_over["none"].low < plain.gain_over["none"].low - 0.02


def test_a_prompt_that_was_well_tried_may_be_chosen_seldom():
    def choose(decisions):
        return ["praise" if number % 16 == 0 else "none" for number in range(len(decisions))]

    assert holds(estimated(simulate(500), replace(candidate(right), choose=choose)).estimate, 0.5)


def test_one_outcome_for_several_turns_is_estimated_along_them():
    assert holds(estimated(simulate(1500, wrong, explore=0.6, turns=2), candidate(right)).estimate, 0.8)


def test_the_scores_are_those_of_the_formula():
    turns = Turns(
        conversations=np.array([0, 0, 1, 1]),
        episodes=np.array([0, 0, 1, 2]),
        prompts=np.array([1, 1, 1, 0]),
        probabilities=np.array([0.5, 0.25, 0.5, 0.5]),
        outcomes=np.array([1.0, 1.0, 0.0, 1.0]),
        chances=np.full((4, 2), 0.5),
        predictions=np.array([[9, 0.6], [9, 0.7], [9, 0.4], [9, 0.3]]),
    )
    scores = scores_of(turns, np.ones(4, int), Bounds(0, 1)).by_conversation
    assert scores.tolist() == pytest.approx([0.6 + 2 * (0.7 - 0.6) + 8 * (1 - 0.7), (0.4 + 2 * (0 - 0.4) + 0.3) / 2])


def test_no_prediction_has_seen_its_own_conversation():
    conversations = np.arange(200) // 2
    embeddings = np.random.default_rng(0).normal(size=(200, 4))
    outcomes = np.arange(200.0) % 3
    before, after = (
        predict_outcomes(conversations, conversations % 2, each, 2, embeddings)
        for each in (outcomes, outcomes + 100 * (conversations == 7))
    )
    assert np.array_equal(before[14:16], after[14:16])
    assert not np.allclose(before, after)


def test_many_replies_of_one_conversation_are_no_surer_than_one():
    copies = range(10)
    repeated = replace(
        LOG,
        decisions=[replace(each, id=f"{each.id}{copy}") for each in LOG.decisions for copy in copies],
        outcomes=[replace(each, decision=f"{each.decision}{copy}") for each in LOG.outcomes for copy in copies],
    )
    assert f"{estimated(repeated).fixed_prompts['advise']}" == f"{estimated(LOG).fixed_prompts['advise']}"


@pytest.mark.parametrize(
    ("traffic", "policy", "cause"),
    [
        (simulate(200, explore=0), candidate(lambda _: "praise"), "'praise', with its present text, no chance"),
        (simulate(200, explore=0.02), candidate(lambda _: "praise"), "hardly tried 'praise'"),
        (LOG, candidate(right, PROMPTS | {"praise": "Flatter me."}), "'praise', with its present text"),
        (simulate(200, turns=6), candidate(right), "at every turn"),
        (Traffic([], [], [], {}), candidate(right), "no conversation"),
    ],
)
def test_where_the_log_has_too_little_support_there_is_a_reason_and_no_figure(traffic, policy, cause):
    found = estimated(traffic, policy)
    assert (found.estimate, found.gain_over) == (None, {})
    assert cause in found.no_estimate


def test_many_matches_say_nothing_of_turns_where_the_prompt_had_hardly_a_chance():
    learnt = simulate(600, right, explore=0.002, holdout=0)
    found = estimated(joined(simulate(2000, first=-2000, holdout=0), learnt))
    assert "'praise' too small a chance" in found.unsupported["praise"]
    assert found.served


def test_days_without_exploring_and_deleted_texts_are_left_out_and_counted():
    traffic = joined(simulate(100, explore=0, holdout=0, first=-100), LOG)
    traffic = changed(traffic, "decisions", history=lambda each: None if each.time >= 950 else each.history)
    found = estimated(traffic, replace(candidate(right), fitted_to={"c0", "c1"}))
    assert found.not_estimated_from == {"without_texts": 50, "fitted_to": 2, "not_explored": 100}
    assert holds(found.estimate, 0.8)


def test_forced_replies_do_not_move_an_estimate():
    forced = changed(simulate(300, right, explore=0, holdout=0, first=1000), "decisions", arm=lambda _: "forced")
    assert estimated(joined(LOG, forced)).fixed_prompts == estimated(LOG).fixed_prompts


def test_no_prompt_is_estimated_from_the_holdout_where_it_was_never_explored():
    found = estimated(simulate(400, right, explore=0, holdout=0.5), candidate(right))
    assert list(found.fixed_prompts) == ["none"] and list(found.unsupported) == ["advise", "praise"]
    assert holds(found.gain_over["none"], 0.3)
    assert f"{found.gain_over['served']}" == "0.000 [0.000, 0.000]"


def test_a_log_of_format_1_has_no_probabilities_but_the_sent_prompts():
    old = replace(changed(LOG, "decisions", probabilities=lambda _: None, version=lambda _: None), prompts={})
    found = estimated(old, candidate(right))
    assert found.estimate == estimated(LOG, candidate(right)).estimate
    assert found.served is None


def test_outcomes_that_are_all_equal_are_not_certainty():
    found = estimated(changed(simulate(300), "outcomes", value=lambda _: 0.0), candidate(right))
    assert found.estimate.mean == 0 and found.estimate.high > 0.02
