"""What the large agent's simulated user is told."""

from parl.agent.speech import Speaker
from parl.core.history import alternating
from parl.corpora.corpus import Corpus
from parl.corpora.dialogue import RawDialogue
from parl.errors import UserError
from parl.simulation.situated_user import ANSWER, ASK, CLOSE, SituatedUser
from tests.helpers import ScriptedResponder

REAL = ["I broke my arm.", "The listener's own words.", "I fell off a horse."]
SO_FAR = alternating([REAL[0], "Ouch! How?"])


def user_of(script=None, personas=()):
    corpus = Corpus("own", "own", {"train": [RawDialogue(REAL)]})
    return SituatedUser(Speaker(lambda: ScriptedResponder(script)), personas, lambda: [corpus])


def notes(history):
    return {user_of().request(history, seed).history[-1]["content"].partition("\n\n")[2][1:-1] for seed in range(40)}


def test_it_knows_its_persona_and_its_own_side_of_the_real_dialogue():
    told = user_of(personas=["You are twelve."]).request(SO_FAR, 0).prompt
    assert "You are twelve." in told and REAL[2] in told and REAL[1] not in told
    assert "horse" not in user_of().request(alternating(["Hello.", "Hi."]), 0).prompt


def test_it_sometimes_asks_and_closes_when_its_story_is_told():
    assert notes(SO_FAR) == {ANSWER, ASK}
    assert notes(SO_FAR * 2) == {ANSWER, ASK}
    assert notes(SO_FAR * 3) == {CLOSE}


def test_no_note_enters_the_history():
    user = user_of(lambda _: "(sighs) It threw me.")
    assert user.speaker.say([user.request(SO_FAR, 0)]) == ["It threw me."]
    assert SO_FAR[-1]["content"] == "Ouch! How?"


def test_it_does_not_comfort_the_agent_for_its_own_story():
    user = user_of(lambda _: "I'm so sorry to hear that. It threw me. That must hurt! I'm glad it was no worse.")
    assert user.answer([SO_FAR], [0], [""]) == ["It threw me. I'm glad it was no worse."]


def test_it_talks_without_its_corpus(caplog):
    def moved():
        raise UserError("The data is gone.")

    assert SituatedUser(Speaker(ScriptedResponder), (), moved).request(SO_FAR, 0).prompt
    assert "knows only its opener" in caplog.text
