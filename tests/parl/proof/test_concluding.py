"""The words in which a comparison ends, and the dialogues that it shows."""

from dataclasses import replace

import numpy as np
import pytest

from parl.proof.comparison import Comparison, Played, TurnRecord

WOBBLE = np.tile([-0.1, 0.1], 20)


def compared(policy, gamma=None, **baselines):
    """Return a comparison over 40 dialogues. A baseline that is left out earns 0."""
    rewards = {"policy": policy + WOBBLE} | dict.fromkeys(("none", "random", "best_fixed"), 0) | baselines
    rewards = {name: np.zeros(len(WOBBLE)) + each for name, each in rewards.items()}
    turns = [TurnRecord(number, f"Opener {number}", "comfort", "There.", 0, 0) for number in range(len(WOBBLE))]
    fixed = [replace(turn, prompt="ask", reply="Why?") for turn in turns]
    played = Played([turn.user for turn in turns], turns, rewards, "ask", fixed)
    return Comparison.of(played, ["comfort", "ask"], "test", "per-turn", gamma)


@pytest.mark.parametrize(
    ("policy", "kind", "finding", "next_step"),
    [
        (0.2, "good", "beats always sending 'ask', the best fixed prompt, by 0.200", "parl evaluate policy"),
        (-0.2, "bad", "does harm: it is worse than always sending 'ask'", "Do not serve"),
        (0.02, "open", "is not shown to beat", "about 210 held-out dialogues"),
        (-0.02, "open", "is not shown to beat", "Use that prompt for now"),
    ],
)
def test_the_conclusion_follows_the_interval(policy, kind, finding, next_step):
    comparison = compared(policy)
    assert comparison.conclusion.kind == kind
    assert finding in comparison.verdict
    assert next_step in comparison.conclusion.next_step
    assert f"from {comparison.gain.low:+.3f} to {comparison.gain.high:+.3f}" in comparison.conclusion.certainty
    assert "in the training reward" in f"{comparison.verdict} {comparison.conclusion.certainty}".lower()


def test_losing_to_no_prompt_is_harm_even_if_the_fixed_prompt_is_beaten():
    conclusion = compared(0.2, none=0.5).conclusion
    assert conclusion.kind == "bad"
    assert "worse than the baseline 'no prompt', by 0.300" in conclusion.finding


def test_a_gain_names_the_baselines_that_it_does_not_beat():
    assert "not shown to beat: random prompt." in compared(0.2, random=0.2).conclusion.certainty


def test_a_policy_that_looks_ahead_is_told_its_loss_and_sent_to_whole_dialogues():
    conclusion = compared(-0.2, gamma=0.9).conclusion
    assert conclusion.kind == "open"
    assert "Turn by turn the policy is worse than" in conclusion.finding
    assert "whole dialogues" in conclusion.next_step


def test_the_best_and_the_worst_dialogue_come_first_each_beside_the_fixed_prompt():
    rewards = np.zeros(len(WOBBLE))
    rewards[7] = 3
    rewards[30] = -2
    best, worst, *others = compared(rewards).contrasts
    assert (best.is_high, best.gain, best.policy[0].user) == (True, 3.1, "Opener 7")
    assert (worst.is_high, worst.gain, worst.policy[0].user) == (False, -2.1, "Opener 30")
    assert [(turn.user, turn.prompt) for turn in worst.fixed] == [("Opener 30", "ask")]
    assert [each.is_high for each in others] == [True, False] * 4
