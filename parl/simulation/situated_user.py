"""The large agent's simulated user, who has a story to tell."""

import logging
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from parl.agent.speech import Speaker
from parl.core.history import History, message, spoken
from parl.corpora.cleaning import sentences
from parl.corpora.loading import Corpus
from parl.errors import UserError
from parl.simulation.users import SimulatedUser
from seq2seq.formats import with_prompt
from seq2seq.types import Request

log = logging.getLogger(__name__)

ROLE = (
    "You are telling a friend about something that happened to you. It is your story, so never comfort or advise the "
    "friend. If the friend gets something wrong, say so. Follow the note in brackets, and never mention it."
)
# One of these notes closes the agent's last turn, as the user's model sees it.
ANSWER = "Answer briefly, and tell more of your story."
ASK = 'Answer in a few words. Then ask me a question, starting with "Do you think" or "What should I".'
CLOSE = 'Answer in a few words, and end with "Bye!"'

_SHARE_ASKING = 0.3  # of the turns in which it goes on with its story
_FEWEST_TURNS = 3  # of the user's, before its farewell
_UNTOLD_WORDS = 30  # every word is read again for each dialogue

# The model was trained to be the helper, and now and then slips back into a helper's phrases.
_LISTENERS_PHRASE = re.compile(
    r"I'm (?:\w+ )?(?:glad|happy|sorry) (?:to hear|(?:that )?you(?:'re|'ve|r))|thanks? (?:you )?for sharing"
    r"|you(?:'re welcome|'re doing|'re on the right|'ve got this| must be| must have)|I understand how you"
    r"|^that(?: sounds| must|'s tough)",
    re.IGNORECASE,
)


class SituatedUser(SimulatedUser):
    """A model that plays the person who wrote a dialogue's opener, and knows what that person went on to say.

    It says goodbye once it has had as many turns as that person. An opener that is in no corpus is all that it knows.
    """

    def __init__(self, speaker: Speaker, personas: Sequence[str], load_corpora: Callable[[], list[Corpus]]) -> None:
        super().__init__(speaker, personas)
        self._load_corpora = load_corpora

    def answer(self, histories: Sequence[History], dialogues: Sequence[int], briefs: Sequence[str]) -> list[str]:
        """Return the model's next turn after each history, without any sentence that only a listener would say."""
        return list(map(_in_role, super().answer(histories, dialogues, briefs)))

    def request(self, history: History, dialogue: int, brief: str = "") -> Request:
        """Return what the model is asked for one turn. Siblings get the same seed and the same note."""
        plain = super().request(history, dialogue, brief)
        own_turns = [turn["content"] for turn in spoken(history) if turn["role"] == "user"]
        later_turns = self._later_turns.get(own_turns[0], ())
        untold = " ".join(" ".join(later_turns).split()[:_UNTOLD_WORDS])
        situation = [ROLE, plain.prompt, f"The rest of your story: {untold}" if untold else ""]

        turns_left = max(_FEWEST_TURNS, 1 + len(later_turns)) - len(own_turns)
        note = _draw_note(turns_left, random.Random(plain.seed))
        *earlier, last = history
        noted = [*earlier, message(last["role"], with_prompt(last["content"], note))]
        return replace(plain, history=noted, prompt=" ".join(filter(None, situation)))

    @cached_property
    def _later_turns(self) -> Mapping[str, Sequence[str]]:
        """The user's turns after each opener of the corpora."""
        try:
            corpora = self._load_corpora()
        except UserError as error:  # a run may be used far from its data
            log.warning("The simulated user knows only its opener. %s", error)
            return {}
        dialogues = (dialogue for corpus in corpora for split in corpus.records.values() for dialogue in split)
        return {dialogue.utterances[0]: dialogue.utterances[2::2] for dialogue in dialogues}


def _in_role(turn: str) -> str:
    return " ".join(sentence for sentence in sentences(turn) if not _LISTENERS_PHRASE.search(sentence))


def _draw_note(turns_left: int, rng: random.Random) -> str:
    """Return the note for a turn, given how many turns the user has before its farewell."""
    if turns_left <= 0:
        return CLOSE
    return ASK if rng.random() < _SHARE_ASKING else ANSWER
