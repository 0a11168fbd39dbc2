"""Which shipped agent answers. Only the last test loads the large model."""

import json
from pathlib import Path

import pytest

import parl
from parl import infer
from parl.core import paths
from parl.prompts.sets import load_prompts
from parl.rollouts.settings import GrpoSettings
from parl.runs import shipped
from parl.runs.arguments import read_arguments
from parl.runs.exporting import export_agent
from parl.runs.folder import Run, open_run
from parl.runs.resuming import settings_for
from parl.safety.guards import ABOUT_MEDICINE
from seq2seq import LARGE_MODEL, PINNED_REVISIONS, ModelError, responder
from tests.helpers import ScriptedResponder, refusal

LARGE = Run.open(paths.LARGE_AGENT)


@pytest.fixture(autouse=True)
def no_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped._note_fallback.cache_clear()


@pytest.fixture
def models(monkeypatch):
    """Stand-ins for the two shipped models. One that is taken out cannot be loaded."""
    by_spec = {LARGE_MODEL: ScriptedResponder(lambda _: "Large."), str(paths.SHIPPED_RESPONDER): ScriptedResponder()}

    def load(spec, *_):
        if spec not in by_spec:
            raise ModelError("There is too little memory.")
        return by_spec[spec]

    monkeypatch.setattr(responder, "load", load)
    return by_spec


def test_the_large_agent_answers_unless_another_is_named(models, capsys):
    assert parl.load().reply("Hello.").text == "Large."
    (request,) = models[LARGE_MODEL].requests
    assert request.history[0]["content"] == LARGE.settings.models.system_prompt != ""
    infer.main(["--message", "Should I stop my antidepressants?", "--json"])
    assert json.loads(capsys.readouterr().out)["text"] == ABOUT_MEDICINE


def test_no_prompt_gets_everything_but_the_prompt(models):
    parl.load("large").reply_batch(["Hello."], "ask", seed=0)
    parl.load("large").reply_batch(["Hello."], "none", seed=0)
    asked, plain = models[LARGE_MODEL].requests
    assert asked.prompt and vars(plain) == vars(asked) | {"prompt": ""}


def test_the_small_agent_steps_in_with_one_warning_unless_large_was_named(models, caplog, capsys):
    del models[LARGE_MODEL]
    assert parl.load().prompts == load_prompts("default")
    infer.main(["--message", "Hello."])
    assert "You said to" in capsys.readouterr().out
    (warning,) = (text for text in caplog.messages if "cannot run here" in text)
    assert "too little memory" in warning

    with pytest.raises(ModelError, match="too little memory"):
        parl.load("large").reply("Hello.")
    assert "too little memory" in refusal(capsys, infer.main, "--run-dir", "large", "--message", "Hello.")


def test_what_simulates_or_evaluates_keeps_the_small_agent(models):
    infer.main(["--simulate", "--json"])
    assert not models[LARGE_MODEL].requests
    assert open_run(None).folder == Run.open(Path("small")).folder == paths.SHIPPED_AGENT


def test_a_folder_comes_before_a_name_and_the_default_run_before_both():
    export_agent(Path("small"), Path("large"))
    assert Run.open(Path("large")).prompts == load_prompts("default")
    paths.DEFAULT_RUN.parent.mkdir()
    Path("large").rename(paths.DEFAULT_RUN)
    assert shipped.start_agent(None, lambda run: run.folder) == paths.DEFAULT_RUN


def test_a_models_folder_comes_before_a_name_and_a_runs_folder_does_not():
    Path("large").mkdir()
    assert read_arguments({"responder": "large"}).values["responder"] == str(Path("large").resolve())
    assert GrpoSettings().changed(model="large").model_spec == str(Path("large").resolve())
    assert LARGE.model_spec("large") == LARGE_MODEL  # a stored name keeps its meaning

    export_agent(Path("small"), Path("large"))
    assert read_arguments({"responder": "large"}).values["responder"] == "large"
    assert GrpoSettings().changed(model="large").model_spec == LARGE_MODEL


def test_the_small_model_can_answer_for_an_agent_that_has_no_copy_of_it(models):
    assert "You said to" in parl.load("large", responder="small").reply("Hello.", prompt="ask").text
    assert not models[LARGE_MODEL].requests


def test_the_large_responder_brings_its_settings_and_flags_overrule_them():
    def models_of(**arguments):
        return settings_for(None, read_arguments(arguments)).models

    own = models_of(responder="large", temperature=0.7)
    assert (own.prompts, own.system_prompt, own.temperature) == ("large", LARGE.settings.models.system_prompt, 0.7)
    assert models_of(responder="small") == models_of()


def test_the_large_agent_holds_the_bundled_prompts_and_the_pinned_revision():
    assert LARGE.prompts == load_prompts("large")
    assert set(LARGE.prompts) > set(load_prompts("default"))
    assert LARGE.models["responder"]["revision"] == PINNED_REVISIONS[LARGE_MODEL]


def test_the_large_policy_asks_about_news_and_not_after_thanks():
    agent = parl.load("large")
    assert agent.choose("I lost my job today.") == "react_ask"
    assert "ask" not in agent.choose(["I lost my job today.", "Oh no! What happened?", "Thank you for listening."])


@pytest.mark.slow
def test_the_real_large_agent_reacts_to_what_was_said():
    reply = parl.load("large").reply("I lost my job today.", seed=0)
    assert "sorry" in reply.text.lower() and "?" in reply.text
