"""What `quality` measures beside the language model's reading. Fitted weights depend on every rule here."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from reward_models import History
from reward_models.manners import repeated, situation
from reward_models.metrics import METRICS, Dialogue, Utterance, other_turns, own_turns
from reward_models.quality.passages import read_part
from reward_models.quality.specificity import genericness
from reward_models.scorer import Scorer
from reward_models.text import STOP_WORDS, is_question, sentences, words

_SUREST = 1e-3  # `default` is kept this far from 0 and 1, so that its log-odds are bounded
_LONGEST_RUN = 3  # of questions; a longer one counts as this long
_OPENING_WORDS = 2
_USUAL_COSINE = 0.5  # two turns of one dialogue may be this alike without saying the same
_USUAL_WORDS = 25
_ECHO_POWER = 4  # so that sharing half of one's words with a turn counts for next to nothing


class Faults(NamedTuple):
    """Faults that show only against the dialogue, each from 0 to about 1."""

    asks_again: float  # the share of a question's content words that an earlier question of the replier had
    asks_what_was_told: float  # the share that the user has said already
    question_for_answer: float  # the user asked, and the reply only asks
    question_run: float  # the reply asks, as the replier's last turns did
    same_opening: float  # as one of the replier's last two turns
    same_feeling: float  # it consoles or congratulates, as the replier's last turn did
    same_meaning: float  # as one of the replier's earlier turns
    same_sentence: float  # as any that was said before
    echo: float  # it has no word that one earlier turn did not have
    wrong_feeling: float  # its tone goes against the user's news
    wordiness: float  # it is longer than a turn of a chat usually is


GENERIC_CUE = "generic"
DEFAULT_CUE = "default_log_odds"
CUES: tuple[str, ...] = (*METRICS, *Faults._fields, GENERIC_CUE, DEFAULT_CUE)


def measure_cues(scorer: Scorer, histories: Sequence[History], replies: Sequence[str]) -> np.ndarray:
    """Return a row of CUES for each reply."""
    dialogues = scorer.dialogues(histories)
    said = scorer.utterances([read_part(reply) for reply in replies])
    metrics = scorer.metrics(dialogues, said)
    realness = scorer.realness(scorer.outlook(dialogues), said, metrics)
    found = [faults(dialogue, reply) for dialogue, reply in zip(dialogues, said, strict=True)]
    log_odds = logit(realness.clip(_SUREST, 1 - _SUREST))
    return np.column_stack([metrics, found, genericness(scorer, dialogues, said), log_odds]).astype(np.float32)


def faults(dialogue: Dialogue, reply: Utterance) -> Faults:
    """Return how much the reply shows each fault."""
    own = own_turns(dialogue)
    asked_before = [question for turn in own for question in _questions(turn)]
    told = frozenset().union(*(turn.content_words for turn in other_turns(dialogue)))
    run = len(list(takewhile(lambda turn: turn.question, own[:_LONGEST_RUN])))
    opening = reply.words[:_OPENING_WORDS]
    closest = max((float(reply.embedding @ turn.embedding) for turn in own), default=0)
    return Faults(
        asks_again=_most_covered(_questions(reply), asked_before),
        asks_what_was_told=_most_covered(_questions(reply), [told]),
        question_for_answer=dialogue[-1].question and all(map(is_question, sentences(reply.text))),
        question_run=reply.question * run / _LONGEST_RUN,
        same_opening=any(turn.words[:_OPENING_WORDS] == opening for turn in own[:2]),
        same_feeling=max(0, reply.tone * own[0].tone) ** 3 if own else 0,
        same_meaning=max(0, closest - _USUAL_COSINE) / (1 - _USUAL_COSINE),
        same_sentence=repeated(dialogue, reply),
        echo=max(_share_taken(reply, turn) for turn in dialogue) ** _ECHO_POWER,
        wrong_feeling=max(0, -reply.tone * situation(dialogue).news),
        wordiness=max(0, len(reply.words) / _USUAL_WORDS - 1),
    )


def _questions(turn: Utterance) -> list[frozenset[str]]:
    """Return the content words of each question that has any."""
    questions = [frozenset(words(each)) - STOP_WORDS for each in sentences(turn.text) if is_question(each)]
    return [question for question in questions if question]


def _most_covered(questions: Sequence[frozenset[str]], earlier: Sequence[frozenset[str]]) -> float:
    return max((len(question & each) / len(question) for question in questions for each in earlier), default=0)


def _share_taken(reply: Utterance, turn: Utterance) -> float:
    distinct = set(reply.words)
    return len(distinct.intersection(turn.words)) / max(1, len(distinct))
