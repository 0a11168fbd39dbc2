"""Fitting the heads, each by logistic regression."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from torch import nn

from reward_models import RewardError
from reward_models.encoder import Encoder
from reward_models.heads import EMPATHY, Heads, empathy_input
from reward_models.negatives import cut_off, shuffled
from reward_models.text import ORDER_BUCKETS, PHRASE_BUCKETS, opening_features, phrase_features, word_order_features

Labelled = Sequence[tuple[str, int]]


@dataclass(frozen=True)
class HeadData:
    sentiment: Labelled  # a text, and its index in SENTIMENTS
    news: Labelled  # a text, and 1 for good news, -1 for bad, 0 for none
    tone: Labelled  # a reply, and the news that it answered: 1 or -1
    empathy: dict[str, Sequence[tuple[str, str, int]]]  # for each of EMPATHY: a post, a reply, its level
    # Natural text that the `default` reward is not fitted on, or fluency would look too reliable to it.
    prose: Sequence[str]


class Result(NamedTuple):
    model: str
    measure: str
    score: float
    baseline: float
    baseline_name: str


def fit_heads(heads: Heads, encoder: Encoder, train: HeadData, held_out: HeadData, seed: int) -> list[Result]:
    seen: dict[str, np.ndarray] = {}  # EPITOME's three files rate the same pairs
    rng, results = random.Random(seed), []

    def embed(texts: Sequence[str]) -> np.ndarray:
        if new := sorted(set(texts) - set(seen)):
            seen.update(zip(new, encoder(new)[0], strict=True))
        return np.stack([seen[text] for text in texts])

    def regress(
        name: str, classes: int, rows: Callable[[HeadData], Sequence[tuple]], features: Callable, bias: bool = True
    ) -> Any:
        """A row is the texts that `features` takes, then the label."""
        splits = rows(train), rows(held_out)
        if (
            any(len({row[-1] for row in split}) < 2 for split in splits)
            or len({row[-1] for row in splits[0]}) < classes
        ):
            raise RewardError(
                f"The data for the {name} head lacks a class. Use whole data sets, "
                "with DailyDialog and EmpatheticDialogues among them."
            )
        (*texts, y), (*held_texts, held_y) = (zip(*split, strict=True) for split in splits)
        model = LogisticRegression(C=3, max_iter=300, tol=1e-5, class_weight="balanced", fit_intercept=bias).fit(
            features(*texts), y
        )
        score = balanced_accuracy_score(held_y, model.predict(features(*held_texts)))
        results.append(Result(name, "balanced accuracy", score, 1 / classes, "one class"))
        return model

    def fill(layer: Any, model: Any) -> None:
        assert isinstance(layer, nn.Linear)
        layer.load_state_dict(
            {"weight": torch.tensor(model.coef_[:, : layer.in_features]), "bias": torch.tensor(model.intercept_)}
        )

    def word_orders(data: HeadData) -> Labelled:
        pairs = [(text, (shuffled if rng.random() < 0.85 else cut_off)(text, rng)) for text in data.prose]
        return [row for good, bad in pairs if bad for row in ((good, 1), (bad, 0))]

    fill(heads.sentiment_layer, regress("sentiment", 3, lambda data: data.sentiment, embed))
    for name in EMPATHY:
        model = regress(name, 3, lambda data, n=name: data.empathy[n], lambda a, b: empathy_input(embed(a), embed(b)))  # type: ignore[misc]
        fill(heads.empathy_layers[name], model)
    phrases = _bags(phrase_features, PHRASE_BUCKETS)
    model = regress(
        "news", 3, lambda data: data.news, lambda texts: sparse.hstack([embed(texts), phrases(texts)], "csr")
    )
    fill(heads.news_layer, model)
    heads.news_phrases.copy_(torch.tensor(model.coef_[:, -PHRASE_BUCKETS:].T))
    model = regress("tone", 2, lambda data: data.tone, _bags(opening_features, PHRASE_BUCKETS), bias=False)
    heads.tone_phrases.copy_(torch.tensor(model.coef_[0]))
    model = regress("fluency", 2, word_orders, _bags(word_order_features, ORDER_BUCKETS), bias=False)
    heads.word_order.copy_(torch.tensor(model.coef_[0]))
    return results


def _bags(features: Callable[[str], list[int]], buckets: int) -> Callable[[Sequence[str]], sparse.csr_matrix]:
    def matrix(texts: Sequence[str]) -> sparse.csr_matrix:
        rows = list(map(features, texts))
        lengths = np.array(list(map(len, rows)))
        values = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths)
        columns = [column for row in rows for column in row]
        return sparse.csr_matrix((values, columns, np.append(0, lengths.cumsum())), shape=(len(rows), buckets))

    return matrix
