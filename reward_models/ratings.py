"""A reward learnt from thumbs up and down. It rests on the sentence encoder alone, not on the shipped weights.

scikit-learn is imported only to fit: it takes a second to load, and scoring does without it.
"""

import json
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError
from scipy.special import expit

from reward_models import History, RewardError
from reward_models.cards import card_of, encoder_named_in
from reward_models.encoder import Encoder, Memory
from reward_models.text import is_question, words

log = logging.getLogger(__name__)

WEIGHTS = "ratings.safetensors"
CARD = "ratings.json"
AXES = 8  # principal axes kept of the replies, and as many of the messages that they answer
FOLDS = 5  # for the held-out scores
FEWEST_OF_EACH = 5  # dialogues with a thumbs up, and with a thumbs down: one for each fold
_INVERSE_PENALTIES = [0.01, 0.1, 1, 10]  # the values of scikit-learn's C that are tried
_SEARCH_FOLDS = 3  # for choosing among those
_SMALLEST_SPREAD = 1e-3  # for texts that are all alike
_COSINE_SCALE = 3  # brings the cosine near the size of the other features, which share one penalty
CHANCE = 0.5  # as an AUC
_LOW_END = re.compile(r"interval \[([\d.]+),")  # in the name of a held-out measure


def warn_if_chance(held_out: Iterable[Mapping[str, object]], folder: Path) -> list[str]:
    """Warn if the held-out results in a card show a model that may be no better than chance. Return any warning."""
    low_ends = (_LOW_END.search(str(result["measure"])) for result in held_out)
    if all(float(low[1]) > CHANCE for low in low_ends if low):
        return []
    warning = (
        f"Warning: the reward in {folder} is no better than chance on held-out ratings, so a policy learns noise from "
        "it. Collect more ratings, or use another reward."
    )
    log.warning(warning)
    return [warning]


class Rated(NamedTuple):
    """A reply that got a thumbs up or down."""

    history: History
    reply: str
    liked: bool
    dialogue: int  # the same for all ratings of one dialogue


class RatingsModel:
    """A logistic regression on the reply's embedding, and on its products with the main axes of what was heard.

    `tensors` holds `weights` and `bias`, and the `_mean` and `_axes` of both `heard` and `reply`.
    """

    def __init__(self, embed: Memory, tensors: dict[str, np.ndarray], warnings: Sequence[str] = ()) -> None:
        self.warnings = warnings
        self._embed = embed
        self._tensors = tensors

    def __call__(self, histories: Sequence[History], replies: Sequence[str]) -> np.ndarray:
        """Return each reply's chance of a thumbs up."""
        return expit(self._features(histories, replies) @ self._tensors["weights"] + self._tensors["bias"])

    @classmethod
    def fit(cls, embed: Memory, rated: Sequence[Rated]) -> "RatingsModel":
        """Return a model of these ratings. Its penalty is chosen by cross-validation over dialogues."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

        histories = [each.history for each in rated]
        replies = [each.reply for each in rated]
        axes = _main_axes("heard", embed(_last_messages(histories))) | _main_axes("reply", embed(replies))
        features = cls(embed, axes)._features(histories, replies)
        search = GridSearchCV(
            LogisticRegression(max_iter=500),
            {"C": _INVERSE_PENALTIES},
            scoring="neg_brier_score",
            cv=StratifiedGroupKFold(_SEARCH_FOLDS),
        )
        search.fit(features, [each.liked for each in rated], groups=[each.dialogue for each in rated])
        best = search.best_estimator_
        return cls(embed, axes | {"weights": best.coef_[0], "bias": best.intercept_})

    @classmethod
    def held_out_scores(cls, embed: Memory, rated: Sequence[Rated], seed: int = 0) -> np.ndarray:
        """Return each rated reply's score from a model that saw none of its dialogue.

        Cross-validation lets all of a few hundred ratings be used. `seed` deals the dialogues into folds.
        """
        from sklearn.model_selection import StratifiedGroupKFold

        _check_enough(rated)
        liked = np.array([each.liked for each in rated], bool)
        dialogues = np.array([each.dialogue for each in rated])
        folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed)
        scores = np.zeros(len(rated))
        for train_rows, held_rows in folds.split(liked, liked, dialogues):
            model = cls.fit(embed, [rated[row] for row in train_rows])
            held_out = [rated[row] for row in held_rows]
            scores[held_rows] = model([each.history for each in held_out], [each.reply for each in held_out])
        return scores

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "RatingsModel":
        """Return the model in `folder`, with its encoder on `device`."""
        try:
            name, revision = encoder_named_in(folder / CARD)
            card = json.loads((folder / CARD).read_text(encoding="utf-8"))
            warnings = warn_if_chance(card.get("held_out", ()), folder)
            tensors = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
        except (OSError, json.JSONDecodeError, KeyError, SafetensorError) as error:
            raise RewardError(
                f"{folder} holds no usable reward from ratings ({error}). Make one with "
                "`parl fit_rewards --from-ratings`, and give its folder as --reward-models."
            ) from error
        return cls(Memory(Encoder(name, revision, device)), tensors, warnings)

    def files(self, notes: Mapping[str, object]) -> dict[str, bytes]:
        """Return the files that `load` reads, by name. `notes` go into the card."""
        tensors = {name: np.ascontiguousarray(array, np.float32) for name, array in self._tensors.items()}
        return {WEIGHTS: safetensors.numpy.save(tensors), CARD: card_of(self._embed.encoder, notes)}

    def _features(self, histories: Sequence[History], replies: Sequence[str]) -> np.ndarray:
        heard = self._embed(_last_messages(histories))
        said = self._embed(replies)
        cosine = _COSINE_SCALE * (said * heard).sum(1, keepdims=True)
        asks = np.array([[is_question(reply)] for reply in replies], float)
        length = np.log1p([[len(words(reply))] for reply in replies]) / 2

        # The products let a kind of reply be liked after one kind of message, and disliked after another.
        kind_of_message = self._on_main_axes("heard", heard)
        kind_of_reply = np.hstack([self._on_main_axes("reply", said), asks - 0.5])
        products = (kind_of_reply[:, :, None] * kind_of_message[:, None]).reshape(len(replies), -1)
        return np.hstack([said, cosine, asks, length, kind_of_message, products])

    def _on_main_axes(self, side: str, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self._tensors[f"{side}_mean"]) @ self._tensors[f"{side}_axes"]


def _last_messages(histories: Sequence[History]) -> list[str]:
    return [history[-1]["content"] for history in histories]


def _main_axes(side: str, embeddings: np.ndarray) -> dict[str, np.ndarray]:
    """Return one side's mean and principal axes, which are scaled so that the first has a spread of 1."""
    from sklearn.decomposition import PCA

    with np.errstate(invalid="ignore"):  # texts that are all alike have no variance to share out
        analysis = PCA(min(AXES, len(embeddings) - 1), svd_solver="full").fit(embeddings)
    spread = np.sqrt(analysis.explained_variance_[0]) + _SMALLEST_SPREAD
    return {f"{side}_mean": analysis.mean_, f"{side}_axes": analysis.components_.T / spread}


def _check_enough(rated: Sequence[Rated]) -> None:
    liked_in = {each.dialogue for each in rated if each.liked}
    disliked_in = {each.dialogue for each in rated if not each.liked}
    fewest = min(len(liked_in), len(disliked_in))
    if fewest < FEWEST_OF_EACH:
        raise RewardError(
            f"Learning from ratings needs thumbs up in {FEWEST_OF_EACH} training dialogues and thumbs down in "
            f"{FEWEST_OF_EACH}; one kind is in {fewest}. Collect more."
        )
