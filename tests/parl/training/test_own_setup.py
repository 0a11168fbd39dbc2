"""A user's own model, prompts, logs and reward, through the commands."""

import json
import random
import shutil
import sys

import pytest

import parl
from parl import evaluate, fit_rewards, infer, train
from parl.errors import UserError
from parl.runs.folder import Run
from parl.storage import layout
from reward_models import RewardError
from reward_models.judge import Judge
from tests.helpers import ROOT, assistant, refusal, user

EXAMPLE = ROOT / "examples" / "support_desk"
CANNED = {
    "apologise": "I'm sorry.",
    "Could you": "Could you say more?",
    "numbered": "1. Do it.",
    "goodbye": "You're welcome.",
}


def obedient(body):
    return next((reply for cue, reply in CANNED.items() if cue in body["messages"][-1]["content"]), "Printers print.")


@pytest.fixture
def desk(server, tmp_path, monkeypatch):
    """The example's settings, against a server that obeys its prompts."""
    monkeypatch.chdir(ROOT)
    server.answer = obedient
    return ["--config", str(EXAMPLE / "settings.yaml"), "--responder", server.spec, "--run-dir", str(tmp_path / "run")]


@pytest.mark.slow
def test_the_example_learns_within_its_estimate_and_stores_no_key(desk, server, result, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    estimate = result("train", *desk, "--dry-run")
    assert not server.seen and not (tmp_path / "run").exists()
    assert estimate["cost"] == pytest.approx((0.15 * estimate["input_tokens"] + 0.6 * estimate["output_tokens"]) / 1e6)

    summary = result("train", *desk)
    assert summary["gain"]["low"] > 0.3 and len(server.seen) == estimate["requests"]
    assert {body["messages"][0]["content"] for body in server.seen} == {
        Run.open(tmp_path / "run").settings.models.system_prompt
    }
    assert server.keys == {("tiny", "Bearer sk-secret")} and "generation_config" in server.seen[0]
    assert not [path for path in (tmp_path / "run").rglob("*.*") if b"sk-secret" in path.read_bytes()]
    assert Run.open(tmp_path / "run").non_commercial == [] and not (tmp_path / "run" / layout.REWARD_MODELS).exists()
    assert parl.load(tmp_path / "run").choose("Thanks, that was a great help.") == "sign_off"


@pytest.mark.slow
def test_a_spent_budget_stops_the_run_and_the_resume_pays_for_nothing_twice(desk, server, result, tmp_path):
    for limit in (20, 150, 330):  # during validation, training and the closing table
        flags = desk if limit == 20 else ["--run-dir", tmp_path / "run", "--trust"]
        assert result("train", *flags, "--max-requests", limit)["budget_spent"] and len(server.seen) == limit
    assert (tmp_path / "run" / layout.POLICY).exists()
    assert result("train", *desk, "--max-requests", 1000)["timesteps"] == 240
    assert len({json.dumps(body) for body in server.seen}) == len(server.seen) == 390


def test_a_remote_user_has_its_own_key_and_keeps_one_persona(scripted, server, corpus, result, tmp_path, monkeypatch):
    monkeypatch.setenv("PARL_USER_API_KEY", "sk-user")
    (tmp_path / "people.txt").write_text("You are in a hurry.\n\nYou are nine.\n")
    flags = f"--run-dir {tmp_path / 'run'} --data {corpus} --responder scripted --user {server.spec} --envs 8 "
    flags += f"--personas {tmp_path / 'people.txt'} --system-prompt Secret. --total-timesteps 160 --eval-dialogues 0"
    estimate = result("train", *flags.split(), "--dry-run")
    result("train", *flags.split())
    assert server.keys == {("tiny", "Bearer sk-user")} and "Secret." not in json.dumps(server.seen)
    assert len(server.seen) == estimate["requests"]
    personas = {(body["messages"][2]["content"], body["messages"][0]["content"][-8:]) for body in server.seen}
    assert len(personas) == len(dict(personas)) and set(dict(personas).values()) == {"a hurry.", "re nine."}
    assert Run.open(tmp_path / "run").non_commercial == ["reward_models"]


@pytest.mark.slow
def test_opening_a_run_imports_no_code(desk, result, tmp_path, capsys, monkeypatch):
    (tmp_path / "planted.py").write_text("def score(histories, replies):\n    return [len(r) for r in replies]\n")
    monkeypatch.syspath_prepend(tmp_path)
    result("train", *desk, "--reward", "0.5*planted:score", "--total-timesteps", 60, "--eval-dialogues", 0)
    del sys.modules["planted"]
    folder = ["--run-dir", str(tmp_path / "run")]
    assert parl.load(tmp_path / "run").reply("It is broken.").text
    with pytest.raises(UserError, match="trust=True"):
        parl.load(tmp_path / "run").reply("It is broken.", candidates=2)
    for main, arguments in (
        (train.main, folder),
        (evaluate.main, ["policy", *folder]),
        (infer.main, ["--simulate", *folder]),
    ):
        assert "--trust" in refusal(capsys, main, *arguments)
    assert "planted" not in sys.modules
    assert result("evaluate", "policy", *folder, "--trust")["dialogues"] == 18


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1", "must give 2 finite"),
        ("return [1, None]", "must give 2 finite"),
        ("return 1 / 0", "line 2: ZeroDiv"),
    ],
)
def test_a_faulty_reward_function_is_named(tmp_path, body, cause):
    (tmp_path / "mine.py").write_text(f"def score(histories, replies):\n    {body}\n")
    with pytest.raises(RewardError, match=f"mine.py:score' .*{cause}"):
        parl.load_reward(f"{tmp_path / 'mine.py'}:score")(["Hi."] * 2, ["One.", "Two."])


@pytest.mark.slow
def test_a_reward_for_the_whole_dialogue_is_learnt(scripted, corpus, result, tmp_path):
    (tmp_path / "whole.py").write_text(
        "def score(dialogues):\n"
        "    return [float('question' in d[1]['content'] and 'advice' in d[3]['content']) for d in dialogues]\n"
    )
    (tmp_path / "p.yaml").write_text("ask: Ask me a question.\nadvise: Give me advice.")
    flags = (
        f"--run-dir {tmp_path / 'run'} --data {corpus} --responder scripted --prompts {tmp_path / 'p.yaml'} --envs 16 "
    )
    flags += f"--reward none --dialogue-reward {tmp_path / 'whole.py'}:score --utterances 4 --total-timesteps 3000 "
    summary = result("train", *flags.split(), *["--tau", "0.05", "--updates-per-state", "1", "--batch-size", "64"])
    assert summary["comparison"] == "whole dialogues" and (
        summary["reward"]["policy"],
        summary["reward"]["best_fixed"],
    ) == (1, 0)


@pytest.mark.slow
def test_the_pilot_finds_like_prompts_and_a_gain_by_context(desk, result, tmp_path):
    (tmp_path / "p.yaml").write_text((EXAMPLE / "prompts.yaml").read_text() + "ignored: Speak like a pirate.\n")
    found = result("prompts", "check", *desk, "--prompts", tmp_path / "p.yaml")
    assert found["alike"] == [["none", "ignored"]] and found["gain_by_context"]["low"] > 0
    assert found["samples"][0]["replies"]["steps"] == "1. Do it." and not Run.exists(tmp_path / "run")
    (tmp_path / "flat.py").write_text("def score(histories, replies):\n    return ['?' in r for r in replies]\n")
    assert (
        result("prompts", "check", *desk, "--reward", f"{tmp_path / 'flat.py'}:score")["gain_by_context"]["high"] == 0
    )


@pytest.mark.slow
def test_a_reward_from_ratings_is_learnt_and_chance_is_called_chance(desk, result, tmp_path, capsys):
    fit_rewards.main(["--data", str(EXAMPLE / "dialogues.csv"), "--from-ratings", "--out", str(tmp_path / "liked")])
    assert "no better than chance" not in capsys.readouterr().err
    assert result("train", *desk, "--reward", "ratings", "--reward-models", tmp_path / "liked")["dialogues"] == 18
    assert Run.open(tmp_path / "run").non_commercial == []
    fit_rewards.main(["--data", str(EXAMPLE / "dialogues.csv"), "--out", str(tmp_path / "liked")])
    assert {"default", "ratings"} < set(
        parl.load_reward("default + ratings", tmp_path / "liked")(["Hi."], ["Ho."]).parts
    )
    assert (
        result("evaluate", "reward", "--run-dir", tmp_path / "run")["rewards"]["ratings"]["ratings_auc"]["mean"] > 0.8
    )

    rng, (_, header, *lines) = random.Random(0), (EXAMPLE / "dialogues.csv").read_text().splitlines()
    (tmp_path / "noise.csv").write_text(
        "\n".join([header, *(f"{x.rpartition(',')[0]},{rng.randint(0, 1)}" for x in lines)])
    )
    fit_rewards.main(["--data", str(tmp_path / "noise.csv"), "--from-ratings", "--out", str(tmp_path / "noise")])
    assert "no better than chance" in capsys.readouterr().err
    evaluate.main(
        [
            "reward",
            "--data",
            str(tmp_path / "noise.csv"),
            "--reward",
            "ratings",
            "--reward-models",
            str(tmp_path / "noise"),
        ]
    )
    assert "no better than chance" in capsys.readouterr().err

    # A page is read by people who never saw the terminal.
    shutil.copytree(tmp_path / "noise", Run.open(tmp_path / "run").reward_models, dirs_exist_ok=True)
    page = tmp_path / "policy.html"
    result("evaluate", "policy", "--run-dir", tmp_path / "run", "--trust", "--dialogues", 4, "--report", page)
    assert "no better than chance" in page.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_refit_never_takes_a_thumbed_down_reply_as_good(tmp_path):
    openers = (ROOT / "data/sample/train.txt").read_text(encoding="utf-8").splitlines()[60:160]
    replies = ["When did that happen, and who was with you?", "What do you plan to do about it now?"]
    for liked in (0, 1):
        lines = [[user(text), assistant(replies[i % 2]) | {"rating": i % 2 == liked}] for i, text in enumerate(openers)]
        (tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, lines)))
        fit_rewards.main(["--data", str(tmp_path / "logs.jsonl"), "--out", str(tmp_path / str(liked))])
        scores = parl.load_reward(folder=tmp_path / str(liked))(["My bus broke down."] * 2, replies).total
        assert scores.argmax() == liked


@pytest.mark.slow
def test_evaluate_reward_checks_a_judge_against_the_ratings(server, result):
    def judge(body):
        conversation, _, reply = body["messages"][-1]["content"].partition("<reply>")
        assert "Like questions." in conversation
        return "Let me think." if body["temperature"] == 0 else f"Score: {5 if '?' in reply else 2}"

    server.answer = judge
    flags = ["--data", EXAMPLE / "dialogues.csv", "--judge", server.spec, "--rubric", "Like questions."]
    found = result("evaluate", "reward", *flags, "--dialogues", 18, "--split", "validation")["rewards"]["judge"]
    assert found["judge"]["unreadable"] == found["judge"]["answers"] / 2 and found["judge"]["unmarked"] == 0
    assert found["ratings_auc"]["turns"] == 18 and found["ratings_auc"]["low"] < 0.6


def test_a_reply_that_gets_no_mark_is_not_scored_as_zero():
    answers = {"good": "5", "fair": "4", "odd": "Hmm.", "bad": "1"}
    judge = Judge("Be fair.", lambda questions, _: [answers[q.split("<reply>\n")[1].split()[0]] for q in questions])
    assert judge([[user("Hi.")]] * 3 + [[user("Ho.")]], list(answers)).tolist() == [1, 0.75, 0.875, 0]
    assert (judge.counts["unreadable"], judge.counts["unmarked"]) == (3, 1)
    with pytest.raises(RewardError, match="most replies no mark.*Hmm"):
        judge([[user("Hi.")]] * 5, ["odd"] * 5)
