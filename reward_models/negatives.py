"""Wrong replies for the `default` reward to learn from. A kind that it has never seen will fool it."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reward_models.metrics import Dialogue, Utterance
from reward_models.text import sentences

_FILLERS = (
    "I see.", "Okay.", "That's interesting.", "I don't know.", "I understand.", "Tell me more.", "That's nice.",
    "Sure.",
    "Thank you for telling me.", "I'm not sure what you mean.", "It is what it is.", "That makes sense.", "Really?",
    "What do you think?", "I'm here if you need me.", "Life is full of surprises.", "Can you say more about that?",
    "How do you feel about that?", "I'm sorry, I can't help with that.", "That is a good question.", "Me too.",
    "Is there anything else?", "Have a nice day.", "Everyone is different.", "I appreciate that.", "Oh, wow.",
    "There are many ways to look at it.", "I have no idea.", "Sounds good to me.", "That happens sometimes.",
    "I am just a computer program.", "Let me know how it goes.", "Your feelings matter.", "Why is that?", "Maybe.",
)  # fmt: skip
_OTHER_PERSON = {"i": "you", "my": "your", "me": "you", "i'm": "you're", "am": "are", "i've": "you've", "we": "you"}


class Example(NamedTuple):
    dialogue: Dialogue
    reply: Utterance
    later: Dialogue  # what followed the reply
    news: int  # of the whole dialogue: 1 good, -1 bad, 0 unknown


def shuffled(text: str, rng: random.Random) -> str | None:
    """Sometimes with the final mark left in place, so that punctuation does not give it away."""
    body, end = (text.rstrip(".!?"), text[len(text.rstrip(".!?")) :]) if rng.random() < 0.5 else (text, "")
    tokens = body.split()
    mixed = rng.sample(tokens, len(tokens))
    return " ".join(mixed) + end if len(tokens) > 2 and mixed != tokens else None


def cut_off(text: str, rng: random.Random) -> str | None:
    tokens = text.split()
    stops = [i for i in range(2, len(tokens) - 1) if tokens[i - 1][-1].isalpha()]
    return " ".join(tokens[: rng.choice(stops)]) if stops else None


class Negatives:
    """Draws wrong replies for examples, mostly out of the other examples."""

    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        self._examples = examples
        self._rng = rng = random.Random(seed)
        counts = Counter(" ".join(example.reply.words) for example in examples)
        common = [e.reply.text for e in examples if counts[" ".join(e.reply.words)] > 2 and abs(e.reply.tone) < 0.6]
        joined = [" ".join(rng.sample(_FILLERS, rng.choice((2, 2, 3)))) for _ in range(min(600, len(examples)))]
        self._stock = [list(_FILLERS), joined, common or joined]
        self._with_feeling = {
            news: [e.reply for e in examples if e.news == news and e.reply.tone * news > 0.6] for news in (1, -1)
        }
        self._exclamations = {news: self._frequent_leads(replies) for news, replies in self._with_feeling.items()}
        self._neighbours = self._nearest_dialogues()
        # Each kind with how many to draw per example. Fractions mark new texts, which cost an encoding each.
        self.kinds: dict[str, tuple[float, Callable[[int], str | None]]] = {
            "other_dialogue": (3, lambda _: rng.choice(examples).reply.text),
            "same_topic": (1, self._same_topic),
            "other_role": (0.7, self._other_role),
            "echo": (0.4, lambda i: rng.choice([examples[i].dialogue[-1], *examples[i].dialogue[::-2]]).text),
            "earlier_turn": (0.6, self._earlier_turn),
            "stock_phrase": (1.5, lambda _: rng.choice(rng.choice(self._stock))),
            "wrong_sentiment": (1, self._wrong_sentiment),
            "wrong_exclamation": (0.25, self._wrong_exclamation),
            "parrot": (0.12, self._parrot),
            "rehash": (0.2, self._rehash),
            "keyword": (0.2, self._keyword),
            "drift": (0.1, self._drift),
            "stutter": (0.05, self._stutter),
            "shuffled": (0.12, lambda i: shuffled(examples[i].reply.text, rng)),
            "cut_off": (0.08, lambda i: cut_off(examples[i].reply.text, rng)),
        }

    def draw(self) -> list[tuple[int, str, str]]:
        """(the example's index, the kind, the wrong reply)."""
        return [
            (index, kind, text)
            for index, example in enumerate(self._examples)
            for kind, (rate, make) in self.kinds.items()
            for _ in range(int(rate + self._rng.random()))
            if (text := make(index)) and text != example.reply.text
        ]

    @staticmethod
    def _frequent_leads(replies: Sequence[Utterance]) -> list[str]:
        leads = Counter(sentences(reply.text)[0] for reply in replies)
        return [lead for lead, count in leads.items() for _ in range(min(count, 8)) if count > 1 and "?" not in lead]

    def _nearest_dialogues(self) -> np.ndarray:
        heard = np.stack([example.dialogue[-1].embedding for example in self._examples])
        pool = np.random.default_rng(0).permutation(len(heard))[:8000]
        count = min(12, len(pool))
        chunks = np.array_split(heard, len(heard) // 2000 + 1)
        return np.vstack([pool[np.argpartition(-chunk @ heard[pool].T, count - 1)[:, :count]] for chunk in chunks])

    def _same_topic(self, index: int) -> str | None:
        """The right topic with the wrong act: what someone else in the speaker's place said, not an answer."""
        neighbour = self._examples[self._rng.choice(self._neighbours[index])]
        return self._rng.choice([neighbour.dialogue[-1], *neighbour.later[:1]]).text

    def _other_role(self, index: int) -> str | None:
        later = self._examples[index].later[::2]
        return self._rng.choice(later).text if later else None

    def _earlier_turn(self, index: int) -> str | None:
        own = self._examples[index].dialogue[-2::-2]
        return self._rng.choice(own).text if own else None

    def _wrong_sentiment(self, index: int) -> str | None:
        pool = self._with_feeling.get(-self._examples[index].news)
        return self._rng.choice(pool).text if pool else None

    def _wrong_exclamation(self, index: int) -> str | None:
        """The real reply behind "Congratulations!" on bad news: on topic, and tactless."""
        example = self._examples[index]
        feeling = example.news or (1 if example.reply.sentiment > 0 else -1)
        if not (pool := self._exclamations[-feeling]) or example.reply.sentiment * feeling < -0.2:
            return None
        return f"{self._rng.choice(pool)} {sentences(example.reply.text)[-1]}"

    def _parrot(self, index: int) -> str:
        """Something already said, lightly disguised."""
        example, rng = self._examples[index], self._rng
        said = rng.choice([example.dialogue[-1], rng.choice(example.dialogue)]).text
        part = max(sentences(said), key=len)
        turned = re.sub(r"[\w']+", lambda word: _OTHER_PERSON.get(word[0].lower(), word[0]), part)
        lead = rng.choice([*_FILLERS[:8], *self._exclamations.get(example.news, [])[:40], "Yes,", "I agree."])
        return rng.choice([part, turned, f"{lead} {part}", f"{lead} {turned}", f"{part} {rng.choice(_FILLERS)}"])

    def _rehash(self, index: int) -> str | None:
        """One's own earlier turn with another ending. A policy that repeats its advice found this one."""
        example, rng = self._examples[index], self._rng
        if not (earlier := self._earlier_turn(index)) or len(said := max(sentences(earlier), key=len).split()) < 4:
            return None
        kept, fresh = " ".join(said[: rng.randint(max(4, len(said) * 2 // 3), len(said))]), example.reply.text.split()
        ending = " ".join(fresh[-rng.randint(2, 7) :])
        return rng.choice([f"{kept.rstrip('.!?')} {ending}", f"{sentences(example.reply.text)[0]} {' '.join(said)}"])

    def _keyword(self, index: int) -> str | None:
        """Another dialogue's reply with a word of this one dropped in: what the best of many samples often is."""
        other = self._rng.choice(self._examples).reply
        ours, theirs = (
            sorted(u.content_words, key=lambda w: (-len(w), w))[:3] for u in (self._examples[index].dialogue[-1], other)
        )
        if not ours or not theirs:
            return None
        word = self._rng.choice(ours)
        return re.sub(rf"\b{re.escape(self._rng.choice(theirs))}\b", lambda _: word, other.text, flags=re.IGNORECASE)

    def _drift(self, index: int) -> str | None:
        """Starts as the real reply, and wanders off in mid-sentence."""
        start = cut_off(self._examples[index].reply.text, self._rng)
        other = self._rng.choice(self._examples).reply.text.split()
        return f"{start} {' '.join(other[len(other) // 2 :])}" if start and len(other) > 7 else None

    def _stutter(self, index: int) -> str:
        reply = self._examples[index].reply.text
        return f"{reply} {self._rng.choice(sentences(reply))}"
