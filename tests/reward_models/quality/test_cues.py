import pytest

from parl.core.history import alternating
from parl.rewards.fitted import load_scorer
from reward_models.quality.cues import CUES, measure_cues

VET = ["My dog is ill.", "I'm so sorry to hear that. What does the vet say?", "He needs surgery. Should I go ahead?"]
FITTING = "If it gives him more good years, I would."


@pytest.mark.parametrize(
    ("fault", "reply"),
    [
        ("asks_again", "And what does the vet say?"),
        ("asks_what_was_told", "Is your dog ill?"),
        ("question_for_answer", "How old is he?"),
        ("question_run", "I would. How old is he?"),
        ("same_opening", "I'm so glad that there is a cure."),
        ("same_feeling", "Oh no, I am so sorry."),
        ("same_meaning", "Sorry to hear it. What is the vet's opinion?"),
        ("same_sentence", "I would. I'm so sorry to hear that."),
        ("echo", "He needs surgery. Should I go ahead?"),
        ("echo", "Surgery, needs, ahead."),
        ("generic", "Thank you for sharing that with me. How does it make you feel?"),
        ("wordiness", FITTING * 5),
    ],
)
def test_each_fault_is_seen_where_it_is_and_not_in_a_fitting_reply(fault, reply):
    faulty, fitting = measure_cues(load_scorer(), [alternating(VET)] * 2, [reply, FITTING])[:, CUES.index(fault)]
    assert faulty > 0.3
    assert fitting < 0.15


def test_a_reply_is_more_generic_in_a_dialogue_that_it_does_not_belong_to():
    histories = [alternating(["I watched a film last night."]), alternating(["My tooth hurts."])]
    reply = "Was it any good, and would you say that it is worth seeing?"
    own, other = measure_cues(load_scorer(), histories, [reply] * 2)[:, CUES.index("generic")]
    assert other > own + 0.2


def test_the_wrong_feeling_depends_on_the_news():
    histories = [alternating(["My dog died last night."]), alternating(["I got the job!"])]
    cues = measure_cues(load_scorer(), histories, ["Congratulations, that is wonderful!"] * 2)
    after_bad, after_good = cues[:, CUES.index("wrong_feeling")]
    assert after_bad > 0.5
    assert after_good == 0


def test_a_brief_reaction_is_less_generic_than_an_empty_sentence():
    history = alternating(["My tooth hurts."])
    replies = ["Oh, really?", "Oh, really? That is quite something, and I would love to hear more about it."]
    brief, empty = measure_cues(load_scorer(), [history] * 2, replies)[:, CUES.index("generic")]
    assert brief < 0.5 < empty
