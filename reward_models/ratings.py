"""A reward learnt from thumbs up and down. It rests on the sentence encoder alone, not on the shipped weights."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save
from scipy.special import expit

from reward_models import History, RewardError
from reward_models.cards import card_of, encoder_named_in
from reward_models.encoder import Encoder, Memory
from reward_models.text import is_question, words

WEIGHTS, CARD = "ratings.safetensors", "ratings.json"
AXES, FOLDS, FEWEST_OF_EACH = 8, 5, 5


class Rated(NamedTuple):
    history: History
    reply: str
    liked: bool
    dialogue: int


class RatingsModel:
    """A logistic regression on the reply's embedding, and on its products with the main axes of what was heard."""

    def __init__(self, embed: Memory, tensors: dict[str, np.ndarray]) -> None:
        self._embed, self._tensors = embed, tensors

    def __call__(self, histories: Sequence[History], replies: Sequence[str]) -> np.ndarray:
        """The chance of a thumbs up."""
        return expit(self._features(histories, replies) @ self._tensors["weights"] + self._tensors["bias"])

    @classmethod
    def fit(cls, embed: Memory, rated: Sequence[Rated]) -> "RatingsModel":
        from sklearn.decomposition import PCA
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

        histories, replies, liked, dialogues = map(list, zip(*rated, strict=True))
        tensors: dict[str, np.ndarray] = {}
        for side, texts in (("heard", [history[-1]["content"] for history in histories]), ("reply", replies)):
            with np.errstate(invalid="ignore"):  # texts that are all alike have no variance to share out
                axes = PCA(min(AXES, len(texts) - 1), svd_solver="full").fit(embed(texts))
            spread = np.sqrt(axes.explained_variance_[0]) + 1e-3
            tensors |= {f"{side}_mean": axes.mean_, f"{side}_axes": axes.components_.T / spread}
        model = cls(embed, tensors)
        search = GridSearchCV(
            LogisticRegression(max_iter=500),
            {"C": [0.01, 0.1, 1, 10]},
            scoring="neg_brier_score",
            cv=StratifiedGroupKFold(3),
        )
        best = search.fit(model._features(histories, replies), liked, groups=dialogues).best_estimator_
        tensors |= {"weights": best.coef_[0], "bias": best.intercept_}
        return model

    @classmethod
    def held_out_scores(cls, embed: Memory, rated: Sequence[Rated]) -> np.ndarray:
        """Each rating is predicted by a model that saw none of its dialogue, so all of a few hundred can be used."""
        from sklearn.model_selection import StratifiedGroupKFold

        liked, dialogues = np.array([each.liked for each in rated], bool), np.array([each.dialogue for each in rated])
        if (fewest := min(len(set(dialogues[liked])), len(set(dialogues[~liked])))) < FEWEST_OF_EACH:
            raise RewardError(
                f"Learning from ratings needs thumbs up in {FEWEST_OF_EACH} training dialogues and thumbs down in "
                f"{FEWEST_OF_EACH}; one kind is in {fewest}. Collect more."
            )
        scores = np.zeros(len(rated))
        for train, held in StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(liked, liked, dialogues):
            model = cls.fit(embed, [rated[row] for row in train])
            scores[held] = model([rated[row].history for row in held], [rated[row].reply for row in held])
        return scores

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "RatingsModel":
        try:
            encoder, tensors = encoder_named_in(folder / CARD), load((folder / WEIGHTS).read_bytes())
        except (OSError, json.JSONDecodeError, KeyError, SafetensorError) as error:
            raise RewardError(
                f"{folder} holds no usable reward from ratings ({error}). Make one with "
                "`parl fit_rewards --from-ratings`, and give its folder as --reward-models."
            ) from error
        return cls(Memory(Encoder(*encoder, device)), tensors)

    def files(self, notes: dict[str, Any]) -> dict[str, bytes]:
        """What `load` reads, by file name."""
        tensors = {name: np.ascontiguousarray(array, np.float32) for name, array in self._tensors.items()}
        return {WEIGHTS: save(tensors), CARD: card_of(self._embed.encoder, notes)}

    def _features(self, histories: Sequence[History], replies: Sequence[str]) -> np.ndarray:
        heard, said = self._embed([history[-1]["content"] for history in histories]), self._embed(replies)
        ours, theirs = (
            (vectors - self._tensors[f"{side}_mean"]) @ self._tensors[f"{side}_axes"]
            for side, vectors in (("reply", said), ("heard", heard))
        )
        plain = np.array([(is_question(reply), np.log1p(len(words(reply))) / 2) for reply in replies])
        ours = np.hstack([ours, plain[:, :1] - 0.5])
        crossed = (ours[:, :, None] * theirs[:, None]).reshape(len(said), -1)
        return np.hstack([said, 3 * (said * heard).sum(1, keepdims=True), plain, theirs, crossed])
