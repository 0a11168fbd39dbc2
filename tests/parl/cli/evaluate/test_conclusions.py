"""Every report opens with its conclusion, calls harm harm, and shows the worst examples as well as the best."""

import math

import pytest

from evaluation.stats import Estimate
from parl import evaluate, train
from parl.cli.evaluate import compare, responder, reward
from parl.cli.opening import bars
from parl.core.intervals import Interval
from parl.diagnostics.responder import PromptEffect, ResponderCheck
from parl.diagnostics.reward import Evidence, Preference, RewardCheck, RewardFigures
from parl.proof.side_by_side import Group, SideBySide
from tests.helpers import SMALL
from tests.parl.cli.evaluate.csv_files import as_csv

REFERENCE = "I am sorry about your dog."


def around(mean, kind=Estimate):
    return kind(mean, mean - 0.05, mean + 0.05)


def printed(capsys, *arguments, main=evaluate.main):
    capsys.readouterr()
    main([str(each) for each in arguments])
    return capsys.readouterr().out


def assert_in_order(text, *parts):
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


@pytest.fixture
def harmful(tmp_path):
    """A table in which the policy is far from the reference, but for the row about the cat."""
    rows = [[f"Topic {number}", REFERENCE, "x" * number, REFERENCE[:-number]] for number in range(1, 13)]
    rows.append(["The cat \x1b[2J [bold]", REFERENCE, REFERENCE, "zzz"])
    path = tmp_path / "replies.csv"
    path.write_text(as_csv([["history", "reference", "policy", "unprompted"], *rows]), "utf-8")
    return path


def test_a_bar_puts_every_mark_on_one_scale():
    undefined = Interval(math.nan, math.nan, math.nan)
    drawn = bars({"up": Interval(10, 7, 13), "down": Interval(-6, -13, 2), "none": undefined}, reference=0)
    assert drawn["up"] == "             |      [--o--]"
    assert drawn["down"] == "[------o-----|-]           "
    assert drawn["none"].strip() == "|"


def test_the_terminal_and_the_page_open_with_harm_then_a_plot_then_the_best_and_worst(harmful, capsys, tmp_path):
    page = tmp_path / "page.html"
    text = printed(capsys, "responses", harmful, "--metrics", "length", "chrf", "--report", page)
    assert text.startswith("The policy is worse than 'unprompted' on chrf")
    rest = ("Among the best", "Among the worst", "The cat", "Paired differences")
    assert_in_order(text, "How sure:", "What next:", "-o-", *rest)
    assert_in_order(page.read_text("utf-8"), "conclusion bad", "The policy is worse", "What next:", "<img", *rest)
    assert "\x1b" not in text
    assert "[bold]" in text


def test_json_holds_the_conclusion_and_length_ranks_nobody(harmful, result):
    assert result("responses", harmful, "--metrics", "chrf")["conclusion"]["kind"] == "bad"
    assert "cannot say how good" in result("responses", harmful, "--metrics", "length")["conclusion"]["finding"]


def test_harm_on_a_later_criterion_leads_a_rating_study(result, tmp_path):
    means = {("policy", "fluency"): 4, ("plain", "fluency"): 2, ("policy", "tact"): 1, ("plain", "tact"): 4}
    rows = [
        [rater, dialogue, system, criterion, mean + (dialogue % 2)]
        for (system, criterion), mean in means.items()
        for rater in "ab"
        for dialogue in range(6)
    ]
    (tmp_path / "r.csv").write_text(as_csv([["rater", "dialogue", "response", "criterion", "rating"], *rows]))
    conclusion = result("agreement", tmp_path / "r.csv")["conclusion"]
    assert conclusion["finding"] == "The policy is worse than 'plain' on tact, by 3."
    assert "The raters agree well" in conclusion["certainty"]
    assert "'policy' is better than 'plain' on fluency" in conclusion["certainty"]


def test_the_report_on_sheets_names_no_system(harmful, capsys, tmp_path):
    text = printed(capsys, "sheets", harmful, "--out", tmp_path / "study", "--report", tmp_path / "page.html")
    assert text.startswith("The blind sheets are in")
    assert "unprompted" not in text + (tmp_path / "page.html").read_text("utf-8")


def test_runs_that_all_lose_to_the_fixed_prompt_are_called_worse():
    def group(earned, against_first):
        gain = around(earned - 1, Interval)
        return Group(100, around(earned, Interval), gain, against_first, {"run": gain})

    groups = {"sac": group(0.8, Interval(0, 0, 0)), "ridge": group(0.5, around(-0.3, Interval))}
    conclusion = compare.conclude(SideBySide(30, groups))
    assert conclusion.kind == "bad"
    assert "'ridge' did worse; 'sac' earns most, and is worse than the best fixed prompt" in conclusion.finding
    assert conclusion.finding.endswith("in the training reward.")


@pytest.mark.parametrize(
    ("echo", "kind", "words"), [(0.9, "good", "2 of 2"), (0.5, "open", "1 of 2"), (0.2, "bad", "chance on 'echo'")]
)
def test_a_reward_is_judged_against_chance(echo, kind, words):
    prefers = {"echo": Preference(around(echo), 9, []), "shuffled": Preference(around(0.8), 9, [])}
    check = RewardCheck({"mine": RewardFigures(prefers, None, None, None)}, Evidence({}, [], [], knows_news=False))
    assert reward.conclude(check).kind == kind
    assert words in reward.conclude(check).finding


@pytest.mark.parametrize(("obeys", "kind"), [(0.8, "good"), (0.45, "open"), (0.1, "bad")])
def test_a_responder_is_judged_against_what_it_does_unprompted(obeys, kind):
    effect = PromptEffect(around(0.5), "i am", 0.1, around(obeys), around(0.4))
    check = ResponderCheck(50, {"ask": effect}, None, None, [], {})
    assert responder.conclude(check).kind == kind


@pytest.mark.slow
def test_training_and_each_check_of_its_run_open_with_a_conclusion(scripted, corpus, tmp_path, capsys):
    run = ["--run-dir", tmp_path / "run"]
    flags = [*run, "--data", corpus, "--responder", "scripted", *SMALL, "--total-timesteps", 32, "--eval-dialogues", 4]
    trained = printed(capsys, *flags, main=train.main)
    evaluated = printed(capsys, "policy", *run, "--dialogues", 4)
    for text in (trained, evaluated):
        assert text.lstrip().startswith("The policy ")
        assert_in_order(text, "How sure:", "What next:", "| marks 0", "best dialogues", "worst dialogues", "Prompt use")

    checks = {
        "The policy ": ["compare", tmp_path / "run"],
        "The reward 'default' ": ["reward", *run, "--data", "sample", "--dialogues", 8],
        "The prompts are not shown": ["responder", *run, "--dialogues", 4],
    }
    for opening, arguments in checks.items():
        text = printed(capsys, *arguments)
        assert text.startswith(opening)
        assert_in_order(text, "How sure:", "What next:", "| marks")
