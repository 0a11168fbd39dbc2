import re

import pandas as pd
import pytest

import parl
from parl import evaluate
from parl.errors import UserError
from parl.proof.second_opinion import Pair, ask_second_opinion
from tests.helpers import ScriptedResponder, refusal

PAIRS = [Pair(f"kind {number}", f"rude {number}") for number in range(4)]


def judge_by(score):
    """A judge that is given the two transcripts."""

    def answer(request):
        return score(*re.findall(r"<(?:first|second)>\n(.*?)\n</", request.history[0]["content"], re.DOTALL))

    return ScriptedResponder(answer)


def test_a_liking_for_a_position_cancels():
    opinion = ask_second_opinion(judge_by(lambda first, second: "Score: 5"), PAIRS)
    assert (opinion.preference.mean, opinion.ties) == (0, 4)


@pytest.mark.parametrize(("liked", "mean", "wins", "losses"), [("kind", 0.5, 4, 0), ("rude", -0.5, 0, 4)])
def test_a_real_preference_is_found_in_either_direction(liked, mean, wins, losses):
    opinion = ask_second_opinion(judge_by(lambda first, second: "Score: 4" if liked in second else "Score: 2"), PAIRS)
    assert (opinion.preference.mean, opinion.wins, opinion.losses) == (mean, wins, losses)


def test_equal_dialogues_tie_unasked_and_unreadable_ones_are_left_out():
    judge = judge_by(lambda first, second: "Hm." if first == "kind 0" else "Score: 3")
    opinion = ask_second_opinion(judge, [*PAIRS, Pair("same", "same")])
    assert (len(judge.requests), opinion.ties, opinion.unreadable) == (8, 4, 1)
    with pytest.raises(UserError, match="no score from 1 to 5 for 4 of 4 .*'Hm.'"):
        ask_second_opinion(judge_by(lambda *_: "Hm."), PAIRS)


def likes_questions_for_bad_news(histories, replies):
    return [
        ("died" in history[0]["content"]) == ("question" in reply)
        for history, reply in zip(histories, replies, strict=True)
    ]


@pytest.fixture
def run(scripted, corpus, tmp_path):
    """Its policy differs from any fixed prompt in half of the dialogues."""
    parl.train_policy(
        tmp_path / "run",
        prompts={"ask": "Ask me a question."},
        data=corpus,
        responder="scripted",
        reward=f"{__file__}:likes_questions_for_bad_news",
        learner="ridge",
        utterances=2,
        total_timesteps=256,
        eval_dialogues=0,
    )
    return tmp_path / "run"


def test_the_verdict_follows_the_judge_and_not_the_reward(run):
    def contrary(messages):
        first = messages[-1]["content"].partition("</first>")[0]
        return "Score: 5" if ("died" in first) == ("question" in first) else "Score: 1"

    result = parl.evaluate_policy(run, trust=True, second_opinion=contrary)
    assert result.gain.mean == 0.5 and result.second_opinion.preference.mean == -0.5
    assert result.conclusion.kind != "good" and "second opinion" in result.verdict


def test_the_command_asks_blind_within_its_budget_and_writes_sheets(run, server, result, tmp_path, capsys):
    server.answer = lambda body: "Score: 3"
    flags = ["policy", "--run-dir", run, "--trust", "--second-opinion", server.spec]
    flags += ["--sheets", tmp_path / "sheets"]
    assert "budget is spent" in refusal(capsys, evaluate.main, *flags, "--max-requests", 2)
    found = result("evaluate", *flags)
    assert found["second_opinion"]["ties"] == 6 and len(server.seen) == 2 * 3
    assert not re.search("policy|fixed", str([body["messages"] for body in server.seen]))

    sheet = pd.read_csv(tmp_path / "sheets" / "rater_1.csv")
    assert len(sheet) == 6 and "Assistant: You said to" in sheet.to_csv() and "policy" not in sheet.to_csv()
    assert "may hold ratings" in refusal(capsys, evaluate.main, *flags)
