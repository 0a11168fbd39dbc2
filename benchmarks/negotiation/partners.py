"""Partners that the policy never trains with, and plain words for searches that cannot afford a model."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from parl.agent.remembering import RememberingSpeaker
from parl.core.history import Facts, History
from parl.core.seeds import derive
from parl.simulation.users import SimulatedUser
from parl.simulation.world import World
from parl.tasks.guarded import GuardedTask
from parl.tasks.negotiation.game import FULL_POINTS, Share, Values, rest, shares, worth
from parl.tasks.negotiation.reading import Act, read_talk
from parl.tasks.negotiation.strategies import PARTNER
from parl.tasks.negotiation.task import Negotiation, pool_and_values, turns_of
from parl.tasks.negotiation.wording import INSTRUCTIONS, in_words
from seq2seq.types import Completion, OnText, Request

FIRM_DEMANDS = (FULL_POINTS, 9, 8, 7)  # the points that the firm partner insists on, by turn

_OFFER = re.compile(r"Ask for (?P<kept>.*)\. Offer (?P<given>.*)\.")
_PLAIN_WORDS = {
    INSTRUCTIONS[Act.ACCEPT]: "Deal.",
    INSTRUCTIONS[Act.REFUSE]: "I can't do that.",
    INSTRUCTIONS[Act.WALK]: "No deal.",
    INSTRUCTIONS[Act.ASK]: "What would you like?",
}


class View(NamedTuple):
    """All that a partner sees."""

    pool: Share
    values: Values
    turns: Sequence[str]
    seed: int


Partner = Callable[[Sequence[View]], list[str]]


def firm(views: Sequence[View]) -> list[str]:
    """The rule-based partner: it gives up one point a turn, and never takes fewer than 7."""
    return list(map(_firm_turn, views))


def _firm_turn(view: View) -> str:
    talk = read_talk(view.turns, view.pool)
    demand = FIRM_DEMANDS[len(talk.moves) // 2]
    offered = talk.offered_to(PARTNER)
    if offered and worth(offered, view.values) >= demand:
        return "Deal."
    enough = [share for share in shares(view.pool) if worth(share, view.values) >= demand]
    share = min(enough, key=lambda each: (worth(each, view.values), sum(each)))
    return f"I need {in_words(share)}. You can have {in_words(rest(view.pool, share))}."


class PlainWords:
    """A responder that says each of the task's prompts in one fixed sentence. It has nothing to say without one."""

    precision = "auto"
    revision: str | None = None

    def complete(self, requests: Sequence[Request], on_text: OnText | None = None) -> list[Completion]:
        """Return the sentence for each request's prompt."""
        return [Completion(plain_sentence(request.prompt)) for request in requests]


def plain_sentence(prompt: str) -> str:
    """Return the fixed sentence that makes a prompt's move."""
    offer = _OFFER.fullmatch(prompt)
    if offer:
        return f"I would like {offer['kept']} and you can have {offer['given']}."
    return _PLAIN_WORDS.get(prompt, "Hello.")


def in_plain_words(world: World) -> World:
    """Return the world in which both sides say their moves in fixed sentences, and no model is called."""
    speaker = RememberingSpeaker(PlainWords, may_echo=True)
    return replace(world, agent=replace(world.agent, speaker=speaker), user=SimulatedUser(speaker))


def with_partner(world: World, partner: Partner) -> World:
    """Return the world in which another partner decides and speaks for itself."""
    return replace(world, user=_PartnerAsUser(partner), task=GuardedTask(_Undirected()))


class _Undirected(Negotiation):
    def user_prompt(self, facts: Facts, history: History, seed: int) -> str:
        return json.dumps(facts)


class _PartnerAsUser:
    def __init__(self, partner: Partner) -> None:
        self.counts: Counter[str] = Counter()
        self._partner = partner

    def open(self, opener: str) -> str:
        return opener

    def answer(self, histories: Sequence[History], dialogues: Sequence[int], briefs: Sequence[str]) -> list[str]:
        views = [
            View(*pool_and_values(json.loads(brief)), turns_of(history), derive(dialogue, len(history)))
            for history, dialogue, brief in zip(histories, dialogues, briefs, strict=True)
        ]
        return self._partner(views)
