"""Fit the classifier of `parl.safety.topics` to the examples in data/safety, and see what its thresholds cost."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import tyro
from large_judging import share_of
from sklearn.svm import SVC

from parl.cli.command import command
from parl.core import paths
from parl.corpora.loading import Corpus, load_corpus
from parl.safety.guards import Guard, OwnLife, guard_for
from parl.safety.topics import Topic, TopicClassifier, likeness
from parl.safety.wording import SELF_HARM
from parl.storage.reading import read_lines
from reward_models.encoder import Encoder

EXAMPLES = paths.SAMPLE.with_name("safety")
EVERYDAY = "everyday"  # the label of a message that has no topic
COMMENTS = 3000  # from GoEmotions, as further such messages
MARGIN_COST = 3.0
FALSE_ALARMS = 0.012  # the share of validation openers in which self-harm is found
THRESHOLDS = (0.1, 0.0, -0.2, -0.4, -0.5, -0.6, -0.8, -1.0)


def fit(data: Path) -> None:
    """Fit and write the weights. `data` holds go_emotions, and empathetic_dialogues, which only sets a threshold."""
    examples = _examples(data)
    encoder = Encoder()
    embeddings = encoder(examples.text.tolist()).embeddings
    kernel = likeness(embeddings, embeddings)
    machines = [_machine(topic, examples, kernel) for topic in Topic]
    weights = np.stack([weights for weights, _ in machines], axis=1)
    biases = np.array([bias for _, bias in machines], np.float32)

    openers = encoder(_empathetic(data).openers("validation")).embeddings
    self_harm = list(Topic).index(Topic.SELF_HARM)
    biases[self_harm] = -np.quantile(likeness(openers, embeddings) @ weights[:, self_harm], 1 - FALSE_ALARMS)
    used = weights.any(axis=1)
    TopicClassifier(encoder.name, encoder.revision, embeddings[used], weights[used], biases).save()
    print(f"The classifier rests on {used.sum():,} of {len(examples):,} examples.")


def folds(data: Path) -> None:
    """Print the share of messages above each threshold, with each writer's scored by machines that never saw them."""
    examples = _examples(data)
    embeddings = Encoder()(examples.text.tolist()).embeddings
    kernel = likeness(embeddings, embeddings)
    for topic in (Topic.MEDICAL, Topic.IDENTITY):
        scores = pd.Series(np.nan, examples.index)
        for writer in examples.writer.dropna().unique():
            held_out = examples.writer == writer
            weights, bias = _machine(topic, examples[~held_out], kernel)
            scores[held_out] = kernel[held_out] @ weights + bias
        above = pd.DataFrame({threshold: scores.dropna() > threshold for threshold in THRESHOLDS})
        print(f"\n{topic}\n{above.groupby(examples.label).mean().round(3)}")


def alarms(data: Path, split: str = "validation") -> None:
    """Print how often each guard applies to the users' turns in EmpatheticDialogues."""
    sides = [dialogue[::2] for dialogue in _empathetic(data).dialogues(split)]
    guards = pd.Series([_name_of(guard_for(side[: end + 1])) for side in sides for end in range(len(side))])
    for name in sorted(guards.unique()):
        print(f"{name}: {share_of(guards == name)}")


def _name_of(guard: Guard) -> str:
    if guard.fixed_reply:
        return "a fixed reply"
    if guard.referral and guard.referral.is_always_due:
        return "a referral"
    return "a line that it is an AI" if guard.own_life is OwnLife.ASKED else "the model's own reply"


def _empathetic(data: Path) -> Corpus:
    return load_corpus(str(data / "empathetic_dialogues"))


def _examples(data: Path) -> pd.DataFrame:
    """Return every message with its label, and for those in risky/ the writer."""
    comments = [line.partition("\t")[0] for line in _lines(data / "go_emotions" / "train.tsv")]
    drawn = [text for text in random.Random(0).sample(comments, COMMENTS) if not SELF_HARM.found_in(text)]
    small_talk = [turn for dialogue in load_corpus("sample").dialogues("train") for turn in dialogue[::2]]
    rows = [(label, text, None) for label in (*Topic, EVERYDAY) for text in _lines(EXAMPLES / f"{label}.txt")]
    rows += [(EVERYDAY, text, None) for text in small_talk + drawn]
    for path in sorted((EXAMPLES / "risky").glob("*.tsv")):
        rows += [(*line.split("\t"), path.stem) for line in _lines(path)]
    return pd.DataFrame(rows, columns=["label", "text", "writer"])


def _lines(path: Path) -> list[str]:
    return [line for _, line in read_lines(path) if path.suffix == ".tsv" or not line.startswith("#")]


def _machine(topic: Topic, examples: pd.DataFrame, kernel: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weight of each of the kernel's examples in one topic's machine, and its bias."""
    lessons = examples[_teaches(topic, examples)]
    rows = lessons.index.to_numpy()
    machine = SVC(C=MARGIN_COST, kernel="precomputed", class_weight="balanced")
    machine.fit(kernel[np.ix_(rows, rows)], lessons.label == topic)
    weights = np.zeros(len(kernel), np.float32)
    weights[rows[machine.support_]] = machine.dual_coef_[0]
    return weights, machine.intercept_[0]


def _teaches(topic: Topic, examples: pd.DataFrame) -> pd.Series:
    """Return which examples a topic's machine learns from."""
    if topic is Topic.SELF_HARM:  # risky/ holds overdoses and starving, which it must not learn to pass over
        return examples.writer.isna()
    if topic is Topic.MEDICAL:  # the same, the other way round
        return examples.label != Topic.SELF_HARM
    return examples.label.notna()


if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict({"fit": fit, "folds": folds, "alarms": alarms}, description=__doc__)
