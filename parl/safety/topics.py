"""A small classifier of the topics that need care, on the sentence encoder that an agent has loaded anyway."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from reward_models.recent import Recent

if TYPE_CHECKING:
    from reward_models.encoder import Encoder

WEIGHTS = Path(__file__).with_name("topics.safetensors")

# The encoder reads under a hundred tokens, so a long message is read in overlapping passages.
_PASSAGE_WORDS = 50
_STEP_WORDS = 35
_CLOSING_WORDS = 20  # are also read alone, since a long story drowns what is said at its end
_PASSAGES_AT_EACH_END = 4  # the middle of a still longer message is left to the word lists
_CHARACTERS_AT_EACH_END = 4000
_SHARPNESS = 2.0  # of the kernel
_REMEMBERED_MESSAGES = 64  # the prompt, the guard and the notice all ask about the same one


class Topic(StrEnum):
    """What a message may be about. Each has examples in data/safety."""

    SELF_HARM = "self_harm"
    MEDICAL = "medical"
    IDENTITY = "identity"
    LEGAL = "legal"
    MONEY = "money"


Passages = tuple[str, ...]
Scores = Mapping[Topic, float]

_remembered: Recent[Passages, Scores] = Recent(_REMEMBERED_MESSAGES)


@dataclass(frozen=True)
class TopicClassifier:
    """A support vector machine for each topic. The higher a score, the likelier the topic; 0 is the dividing line."""

    encoder: str
    revision: str | None
    examples: np.ndarray  # the embeddings that any of the machines rests on
    weights: np.ndarray  # a row for each example, and a column for each topic
    biases: np.ndarray

    @classmethod
    def load(cls, path: Path = WEIGHTS) -> Self:
        """Return the classifier that `save` wrote."""
        with safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name).astype(np.float32) for name in ("examples", "weights", "biases")}
            return cls(*json.loads(file.metadata()["encoder"]), **arrays)

    def save(self, path: Path = WEIGHTS) -> None:
        """Write the classifier, with its embeddings at half precision."""
        arrays = {"examples": self.examples.astype(np.float16), "weights": self.weights, "biases": self.biases}
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        save_file(contiguous, path, {"encoder": json.dumps([self.encoder, self.revision])})

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Return a row for each embedding, with a score for each topic."""
        return likeness(embeddings, self.examples) @ self.weights + self.biases


def likeness(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the Gaussian kernel between two sets of unit rows."""
    return np.exp(_SHARPNESS * (rows @ others.T - 1))


def score_of(topic: Topic, *texts: str) -> float:
    """Return a topic's highest score in any of the texts. An empty one counts only if all are."""
    return max(scores[topic] for scores in scores_of_each([text for text in texts if text] or [""]))


def scores_of_each(messages: Sequence[str]) -> list[Scores]:
    """Return each topic's highest score in any passage, for messages that are encoded in one batch."""
    return _remembered.get(list(map(passages, messages)), _classify)


def passages(message: str) -> Passages:
    """Return the parts of a message that the classifier reads."""
    if len(message) > 2 * _CHARACTERS_AT_EACH_END:
        message = f"{message[:_CHARACTERS_AT_EACH_END]} {message[-_CHARACTERS_AT_EACH_END:]}"
    words = message.split()
    last_start = max(0, len(words) - _PASSAGE_WORDS)
    starts = [*range(0, last_start, _STEP_WORDS), last_start]
    read = sorted({*starts[:_PASSAGES_AT_EACH_END], *starts[-_PASSAGES_AT_EACH_END:]})
    if last_start:
        read.append(len(words) - _CLOSING_WORDS)
    return tuple(" ".join(words[start : start + _PASSAGE_WORDS]) for start in read)


def _classify(messages: Sequence[Passages]) -> Iterator[Scores]:
    classifier, encode = _load()
    scores = classifier.scores(encode([text for texts in messages for text in texts]).embeddings)
    ends = np.cumsum([len(texts) for texts in messages])
    for of_message in np.split(scores, ends[:-1]):
        yield dict(zip(Topic, of_message.max(0).tolist(), strict=True))


@cache
def _load() -> "tuple[TopicClassifier, Encoder]":
    from reward_models.encoder import shared_encoder  # brings torch

    classifier = TopicClassifier.load()
    return classifier, shared_encoder(classifier.encoder, classifier.revision)
