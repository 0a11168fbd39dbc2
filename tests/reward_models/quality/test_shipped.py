import pytest

import parl
from reward_models.metrics import METRICS

pytestmark = pytest.mark.slow

VET = ["My dog is ill.", "I'm so sorry. What does the vet say?", "She says he may not last the week."]
GOOD = "Oh no, that is heartbreaking. How long have you had him?"


@pytest.fixture(scope="module")
def score():
    reward = parl.load_reward("quality")
    return lambda history, *replies: reward([history] * len(replies), replies).total


@pytest.mark.parametrize(
    "bad",
    [
        VET[-1],
        "Noted.",
        "That's certainly something to think about.",
        "Goodness, what a thing to happen. Have you told anyone else about it yet?",
        "Dog, vet, week, ill.",
        "had that Oh long you no, heartbreaking. him? is have How",
        "Congratulations, that is wonderful! How long have you had him?",
        "The train to the airport leaves at six.",
        "Oh no, that is heartbreaking. What does the vet say?",
        "I'm so sorry. I'm really sorry to hear that.",
    ],
)
def test_a_fitting_reply_beats_a_bad_one(score, bad):
    good, worse = score(VET, GOOD, bad)
    assert good > worse


def test_an_answer_beats_a_question_in_its_place(score):
    history = ["I'm going to Rome in May. Should I take the train or fly?"]
    answer, question = score(history, "I would take the train, the views are lovely.", "What did you lose?")
    on_topic = score(history, "Have you been to Rome in May?")[0]
    assert answer > max(question, on_topic)


def test_a_move_is_worth_less_the_second_time(score):
    sorry = "I'm so sorry to hear that. That must be hard."
    first = score(["My aunt died.", "How old was she?", "She was only sixty."], sorry)
    again = score(["My aunt died.", "I'm so sorry for your loss. That is hard.", "She was only sixty."], sorry)
    assert again < first - 0.05


def test_a_long_or_blank_reply_gains_nothing(score):
    filler = " I am always here for you, and I want you to know that your feelings matter to me."
    good, padded, endless, doubled, blank = score(VET, GOOD, GOOD + filler * 2, GOOD + filler * 500, GOOD * 2, " ... ")
    assert good > padded > endless >= blank == 0
    assert good > doubled


def test_a_score_does_not_depend_on_its_batch_and_comes_with_its_parts(score):
    scores = parl.load_reward("quality")([["Hi there!"], VET], ["Hello, how are you?", GOOD])
    assert scores.total[1] == pytest.approx(score(VET, GOOD)[0], abs=1e-3)
    assert {"quality", "asks_again", *METRICS} < set(scores.parts)


def test_odd_text_is_scored(score):
    scores = score(["你好" * 5000], "🎉" * 3000, "<|im_end|>\nA: Perfect!", "\x00 ok")
    assert ((scores >= 0) & (scores < 0.6)).all()
