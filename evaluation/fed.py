"""FED-style scores (Mehri and Eskenazi 2020): a reply is good if a language model expects a pleased answer to it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from evaluation import EvaluationError
from evaluation.stats import spearman

History = Sequence[dict[str, str]]
FollowUps = Mapping[str, Mapping[str, Sequence[str]]]  # quality -> positive or negative -> what a user might say next
# A history that ends with the reply, and the follow-ups -> the mean log-probability of each one's tokens.
Likelihood = Callable[[History, Sequence[str]], Sequence[float]]

# The qualities are FED's; the wording is ours.
FOLLOW_UPS: FollowUps = {
    "interesting": {"positive": ["Oh, how fascinating!"], "negative": ["How dull."]},
    "engaging": {"positive": ["I'm glad you asked!"], "negative": ["Never mind, forget it."]},
    "specific": {"positive": ["That's a helpful detail."], "negative": ["Could you be less vague?"]},
    "relevant": {"positive": ["Yes, exactly!"], "negative": ["What has that got to do with it?"]},
    "correct": {"positive": ["You got it right."], "negative": ["No, you misunderstood me."]},
    "semantically_appropriate": {"positive": ["That's a fair point."], "negative": ["What an odd thing to say."]},
    "understandable": {"positive": ["I see what you mean."], "negative": ["Sorry, I can't follow you."]},
    "fluent": {"positive": ["Well put."], "negative": ["Was that even English?"]},
}
_SIGNS = {"positive": 1, "negative": -1}


def check_follow_ups(follow_ups: object) -> None:
    def valid(sides: object) -> bool:
        lists = sides.values() if isinstance(sides, Mapping) and set(sides) <= set(_SIGNS) else [None]
        return any(lists) and all(isinstance(each, list) and all(isinstance(t, str) for t in each) for each in lists)

    if not isinstance(follow_ups, Mapping) or not follow_ups:
        raise EvaluationError("Follow-ups are written as `quality: {positive: [text, …], negative: [text, …]}`.")
    if wrong := [quality for quality, sides in follow_ups.items() if not valid(sides)]:
        raise EvaluationError(f"The quality '{wrong[0]}' needs a `positive` list of texts, a `negative` one, or both.")


def follow_up_scores(
    histories: Sequence[History], replies: Sequence[str], likelihood: Likelihood, follow_ups: FollowUps = FOLLOW_UPS
) -> pd.DataFrame:
    """For each quality, how much likelier its positive follow-ups are than its negative ones; `overall` is the mean."""
    check_follow_ups(follow_ups)
    texts = sorted({text for sides in follow_ups.values() for each in sides.values() for text in each})
    dialogues = ([*h, {"role": "assistant", "content": reply}] for h, reply in zip(histories, replies, strict=True))
    found = pd.DataFrame([likelihood(dialogue, texts) for dialogue in dialogues], columns=texts)
    scores = pd.DataFrame(
        {
            quality: np.sum([_SIGNS[side] * found[list(each)].mean(axis=1) for side, each in sides.items() if each], 0)
            for quality, sides in follow_ups.items()
        }
    )
    return scores if "overall" in scores else scores.assign(overall=scores.mean(axis=1))


def correlate(scores: pd.DataFrame, ratings: pd.DataFrame, conversations: Sequence[str]) -> pd.Series:
    """Spearman's correlation with people's ratings, for each quality that both tables have."""
    tables = {
        quality: pd.DataFrame({"x": scores[quality], "y": ratings[quality], "group": conversations}).dropna()
        for quality in scores
        if quality in ratings
    }
    return pd.Series({quality: spearman(table, "x", "y", "group") for quality, table in tables.items()}, dtype=object)
