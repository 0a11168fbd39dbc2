"""DYME's metrics of an utterance, given the dialogue before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reward_models.heads import EMPATHY, Heads
from reward_models.text import STOP_WORDS, is_question, words

METRICS = (
    "question",
    "conversation_repetition",
    "self_repetition",
    "utterance_repetition",
    "word_repetition",
    "length",
    "coherence",
    "dialogue_coherence",
    "word_coherence",
    "sentiment",
    "sentiment_coherence",
    *EMPATHY,
)


@dataclass(eq=False)
class Utterance:
    """A text with everything that can be known of it alone, so that it is encoded once."""

    text: str
    embedding: np.ndarray
    word_vector: np.ndarray
    sentiment: float  # these four as `Heads` gives them
    news: float
    tone: float
    fluency: float

    @cached_property
    def words(self) -> list[str]:
        return words(self.text)

    @cached_property
    def content_words(self) -> frozenset[str]:
        return frozenset(self.words) - STOP_WORDS

    @cached_property
    def question(self) -> bool:
        return is_question(self.text)


Dialogue = Sequence[Utterance]


def mean_embedding(dialogue: Dialogue) -> np.ndarray:
    total = sum((utterance.embedding for utterance in dialogue[1:]), dialogue[0].embedding)
    return total / np.sqrt(total @ total)


def measure(dialogues: Sequence[Dialogue], replies: Sequence[Utterance], heads: Heads) -> np.ndarray:
    """One row of METRICS for each reply. An opener has an empty dialogue, and zero for whatever needs one."""
    heard = np.stack(
        [d[-1].embedding if d else 0 * reply.embedding for d, reply in zip(dialogues, replies, strict=True)]
    )
    empathy = heads.empathy_levels(heard, np.stack([reply.embedding for reply in replies]))
    return np.hstack([np.array(list(map(_plain_metrics, dialogues, replies)), np.float32), empathy])


def _plain_metrics(dialogue: Dialogue, reply: Utterance) -> list[float]:
    def repeated_from(earlier: Dialogue) -> float:
        shared = set().union(*(reply.content_words & utterance.content_words for utterance in earlier))
        return len(shared) / max(1, len(reply.content_words))

    last = dialogue[-1] if dialogue else None
    return [
        reply.question,
        repeated_from(dialogue),
        repeated_from(dialogue[-2::-2]),
        repeated_from(dialogue[-1:]),
        1 - len(set(reply.words)) / len(reply.words) if reply.words else 0,
        len(reply.words),
        reply.embedding @ last.embedding if last else 0,
        reply.embedding @ mean_embedding(dialogue) if last else 0,
        reply.word_vector @ last.word_vector if last else 0,
        reply.sentiment,
        1 - abs(reply.sentiment - last.sentiment) / 2 if last else 0,
    ]
