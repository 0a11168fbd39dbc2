"""Log-odds that the `default` reward adds for what people value and mere likelihood does not.

Left alone, the classifier lets a mention of the topic outweigh "That's awesome!" said to bad news, marks down a plain
follow-up question because it would fit many dialogues, and pays as much for the fifth "I'm sorry" as for the first.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from reward_models.metrics import METRICS, Dialogue, Utterance
from reward_models.text import sentences, words

# Chosen on validation dialogues and on the validation half of FED.
RIGHT_FEELING, WRONG_FEELING, UNCALLED_FEELING = 2.0, 5.0, 4.0
ENGAGEMENT, REPEAT, INTERROGATION = 1.5, 3.0, 1.0
GOOD_NEWS_PRIOR = 0.15  # the news head saw nearly twice as much bad news as good, and leans that way
_ENGAGEMENT = [METRICS.index("interpretation"), METRICS.index("exploration")]
_TYPICAL_ENGAGEMENT = 1.5


class Situation(NamedTuple):
    """What manners depend on, before any reply."""

    news: float  # from -1 (bad) to 1 (good), over all of the user's turns
    owed_comfort: float  # 0 to 1: the news is surely bad, and that was not just acknowledged
    owed_praise: float
    interrogating: bool  # the replier's last two turns were questions


def situation(dialogue: Dialogue) -> Situation:
    told = np.array([turn.news for turn in dialogue[::-2]])
    # Clear news outlasts the small talk after it, and fades slowly.
    weights = told**2 * 0.8 ** np.arange(len(told)) + 1e-6
    news = float(weights @ told / weights.sum())
    own = dialogue[-2::-2]
    shown = max((0.7**age * _fervour(turn) for age, turn in enumerate(own) if turn.tone * news > 0), default=0.0)
    owed = news**6 * (1 - shown)  # the news head is wrong about one time in eight unless it is nearly sure
    asked = len(list(takewhile(lambda turn: turn.question, own)))
    return Situation(news, owed * (news < 0), owed * (news > 0), asked >= 2)


def manners(dialogues: Sequence[Dialogue], replies: Sequence[Utterance], metrics: np.ndarray) -> np.ndarray:
    engagement = metrics[:, _ENGAGEMENT].sum(1) - _TYPICAL_ENGAGEMENT
    return ENGAGEMENT * engagement + np.array(list(map(_conduct, dialogues, replies)))


def _conduct(dialogue: Dialogue, reply: Utterance) -> float:
    news, owed_comfort, owed_praise, interrogating = situation(dialogue)
    owed = owed_praise if reply.tone > 0 else owed_comfort
    news = (news + GOOD_NEWS_PRIOR) / (1 + GOOD_NEWS_PRIOR * news)
    tact = RIGHT_FEELING * abs(reply.tone) * owed + WRONG_FEELING * min(0.0, reply.tone * news)
    tact -= UNCALLED_FEELING * _fervour(reply) * (1 - owed)
    return tact - REPEAT * _repeated(dialogue, reply) - INTERROGATION * (interrogating and reply.question)


def _fervour(utterance: Utterance) -> float:
    """Near 1 for condolences and congratulations, near 0 for "Oh, nice"."""
    return utterance.tone**6


def _repeated(dialogue: Dialogue, reply: Utterance) -> float:
    """From 0 to 1: how nearly one of its sentences was said before."""

    def word_sets(utterance: Utterance) -> list[set[str]]:
        return [found for text in sentences(utterance.text) if len(found := set(words(text))) > 2]

    said, overlap = [each for turn in dialogue for each in word_sets(turn)], 0.0
    for sentence in word_sets(reply):
        overlap = max([overlap, *(len(sentence & other) / len(sentence | other) for other in said)])
        said.append(sentence)
    return max(0.0, (overlap - 0.4) / 0.6)
