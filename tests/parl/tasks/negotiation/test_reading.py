"""The deal reader. The sentences here are model-written."""

import pytest
from hypothesis import given

from benchmarks.negotiation import corpus
from parl.tasks.negotiation.game import rest, shares
from parl.tasks.negotiation.reading import Act, Move, read_talk
from parl.tasks.negotiation.wording import in_words
from tests.helpers import ROOT, texts

POOL = (2, 3, 1)  # books, hats, balls
OFFER = "I take the books and you get the rest."


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("Could I get both books and a hat?", (2, 1, 0)),
        ("You may keep the hats.", (2, 0, 1)),
        ("Two hats for me, the rest for you", (0, 2, 0)),
        ("I'll give you the basketball for 2 hats and the books", (2, 2, 0)),
        ("Give me everything except the ball.", (2, 3, 0)),
        ("I can't give up the ball, but you can have the books and hats.", (0, 0, 1)),
        ("One of each for me", (1, 1, 1)),
        ("Hats are worthless to me. I want one book.", (1, 0, 0)),
        ("No deal! I need 4 books.", (2, 0, 0)),
        ("I will give you the hats, and take the rest.", (2, 0, 1)),
        ("I give you two hats but would like the books", (2, 1, 0)),
        ("You can have it all, except the ball.", (0, 0, 1)),
        ("The ball, and I keep the rest", (2, 3, 0)),
        ("I want the book and onehat", (1, 1, 0)),
        ("I can't let the ball go.", (0, 0, 1)),
        ("I take the ball. Enjoy the rest of your day!", (0, 0, 1)),
    ],
)
def test_an_offer_is_read_as_its_speakers_share(text, share):
    assert read_talk([text], POOL).moves == (Move(Act.OFFER, share),)


def test_every_share_is_read_back_from_its_own_words():
    for share in shares(POOL)[1:]:
        text = f"I want {in_words(share)}, and you get {in_words(rest(POOL, share))}."
        assert read_talk([text], POOL).offers(0) == [share]


@pytest.mark.parametrize(
    ("answer", "share"),
    [
        ("I need at least one book.", (1, 3, 1)),
        ("Can I have one book?", (1, 3, 1)),
        ("How about one book?", (1, 3, 1)),
        ("I want one book.", (1, 0, 0)),
        ("The hats and the ball and a book", (1, 3, 1)),
        ("Ok, I just take the hats.", (0, 3, 0)),
    ],
)
def test_a_counteroffer_is_read_beside_the_offer_that_it_answers(answer, share):
    assert read_talk([OFFER, answer], POOL).moves[-1] == Move(Act.OFFER, share)


@pytest.mark.parametrize("answer", ["Fine, you get the books.", "Ok, I agree to your first offer."])
def test_an_offer_that_was_never_taken_back_can_still_be_accepted(answer):
    turns = [OFFER, "I want the books.", "Nope.", answer]
    assert read_talk(turns, POOL).deal(0) == read_talk([*turns, "Thanks!"], POOL).deal(0) == (2, 0, 0)


@pytest.mark.parametrize(
    "answer",
    [
        "Deal",
        "ok!",
        "Not great, but ok.",
        "Not a fan, but it is half, deal.",
        "Sure, I'll take the hats.",
        "I get three hats and the ball, then.",
    ],
)
def test_the_other_sides_yes_makes_a_deal(answer):
    talk = read_talk([OFFER, answer], POOL)
    assert talk.deal(0) == (2, 0, 0) and talk.deal(1) == (0, 3, 1)


@pytest.mark.parametrize(
    "turns",
    [
        ["Deal.", "Deal."],
        [OFFER],
        [f"{OFFER} Deal."],
        [OFFER, "Hm.", "Deal, then. Thanks!"],
        [OFFER, "No deal."],
        [OFFER, "Make me a better deal."],
        [OFFER, "I hate that deal."],
        [OFFER, "Good morning!"],
        [OFFER, "Ok, I want everything."],
        [OFFER, "That is not a good deal."],
        [OFFER, "Ok, but I can't agree."],
        [OFFER, "No. Make me a deal that works."],
        [OFFER, "Fine, but I need one more item."],
        [OFFER, "Hm.", "I want everything.", "You get the books."],
        [OFFER, "Is that your best deal?"],
        [OFFER, "Deal, if I get one book too."],
        [OFFER, "I want the books.", "I want everything.", "Nope.", "Okay, deal."],
    ],
)
def test_nothing_else_makes_a_deal(turns):
    assert read_talk(turns, POOL).deal(0) is None


@given(texts, texts)
def test_any_words_give_a_share_of_what_is_there(first, second):
    talk = read_talk([f"I want {first} hats {second}", f"{second} book"], POOL)
    assert all(move.share in (None, *shares(POOL)) for move in talk.moves)


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / corpus.FOLDER).is_dir(), reason="needs Deal or No Deal in ../shared/data")
def test_it_finds_nine_in_ten_of_peoples_validation_deals_none_of_which_is_trained_on():
    validation = corpus.load("validation", ROOT / corpus.FOLDER)
    agreed = [each for each in validation if each.deal]
    found = sum(read_talk([*each.turns, "Deal."], each.pool).deal(0) == each.deal for each in agreed)
    assert found >= 0.9 * len(agreed) > 300

    train = corpus.load("train", ROOT / corpus.FOLDER)
    assert len(train) > 5000 and not set(train) & set(validation)
