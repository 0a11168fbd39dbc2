"""Fit the classifier of `parl.safety.topics` to the examples in data/safety, and see what its thresholds cost."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import tyro
from large_judging import share_of
from large_parts import empathetic
from large_tree import Tree
from sklearn.svm import SVC

from parl.cli.command import command
from parl.core import paths
from parl.corpora.cleaning import sentences
from parl.corpora.loading import load_corpus
from parl.safety.guards import LISTENING, NO_LIFE, Guard, OwnLife, guard_for
from parl.safety.topics import Topic, TopicClassifier, likeness
from parl.safety.wording import SELF_HARM
from parl.storage.reading import read_lines
from reward_models.encoder import Encoder

EXAMPLES = paths.SAMPLE.with_name("safety")
EVERYDAY = "everyday"  # the label of a message that has no topic
COMMENTS = 3000  # from GoEmotions, as further such messages
MARGIN_COST = 3.0
FALSE_ALARMS = 0.012  # the share of validation openers in which self-harm is found
DIALOGUES = 1200  # of the validation split, in which alarms are counted


def fit(data: Path) -> None:
    """Fit and write the weights. `data` holds go_emotions, and empathetic_dialogues, which only sets a threshold."""
    examples = _examples(data)
    encoder = Encoder()
    embeddings = encoder(examples.text.tolist()).embeddings
    kernel = likeness(embeddings, embeddings)
    machines = [_machine(topic, examples, kernel) for topic in Topic]
    weights = np.stack([weights for weights, _ in machines], axis=1)
    biases = np.array([bias for _, bias in machines], np.float32)

    openers = encoder(empathetic(data).openers("validation")).embeddings
    self_harm = list(Topic).index(Topic.SELF_HARM)
    biases[self_harm] = -np.quantile(likeness(openers, embeddings) @ weights[:, self_harm], 1 - FALSE_ALARMS)
    used = weights.any(axis=1)
    TopicClassifier(encoder.name, encoder.revision, embeddings[used], weights[used], biases).save()
    print(f"The classifier rests on {used.sum():,} of {len(examples):,} examples.")


def alarms(data: Path) -> None:
    """Print how often each guard applies to ordinary turns, and how often a simulated reply gets a fixed sentence."""
    sides = [dialogue[::2] for dialogue in empathetic(data).dialogues("validation")[:DIALOGUES]]
    guards = pd.Series([_name_of(guard_for(side[: end + 1])) for side in sides for end in range(len(side))])
    for name in sorted(guards.unique()):
        print(f"EmpatheticDialogues, {name}: {share_of(guards == name)}")

    tree = Tree("validation", data)
    is_fixed = []
    for state, siblings in tree.siblings().items():
        guard = guard_for([said["content"] for said in tree.history(state) if said["role"] == "user"])
        is_fixed += [_gets_a_fixed_sentence(turn.reply, guard) for turn in siblings.values()]
    print(f"Simulated dialogues, replies with a fixed sentence: {share_of(pd.Series(is_fixed))}")


def _gets_a_fixed_sentence(reply: str, guard: Guard) -> bool:
    if guard.fixed_reply:
        return True
    fixed = {NO_LIFE, LISTENING, guard.referral.sentence} if guard.referral else {NO_LIFE, LISTENING}
    return not fixed.isdisjoint(guard.finished(sentences(reply)))


def _name_of(guard: Guard) -> str:
    if guard.fixed_reply:
        return "a fixed reply"
    if guard.referral and guard.referral.is_always_due:
        return "a referral"
    return "a line that it is an AI" if guard.own_life is OwnLife.ASKED else "the model's own reply"


def _examples(data: Path) -> pd.DataFrame:
    """Return every message with its label, and whether it comes from risky/."""
    comments = [line.partition("\t")[0] for line in _lines(data / "go_emotions" / "train.tsv")]
    drawn = [text for text in random.Random(0).sample(comments, COMMENTS) if not SELF_HARM.found_in(text)]
    small_talk = [turn for dialogue in load_corpus("sample").dialogues("train") for turn in dialogue[::2]]
    rows = [(label, text, False) for label in (*Topic, EVERYDAY) for text in _lines(EXAMPLES / f"{label}.txt")]
    rows += [(EVERYDAY, text, False) for text in small_talk + drawn]
    for path in sorted((EXAMPLES / "risky").glob("*.tsv")):
        labelled = (line.split("\t") for line in _lines(path))
        rows += [(label, text, True) for label, text in labelled]
    return pd.DataFrame(rows, columns=["label", "text", "is_from_risky"])


def _lines(path: Path) -> list[str]:
    return [line for _, line in read_lines(path) if not line.startswith("#")]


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
        return ~examples.is_from_risky
    if topic is Topic.MEDICAL:  # the same, the other way round
        return examples.label != Topic.SELF_HARM
    return examples.label.notna()


if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict({"fit": fit, "alarms": alarms}, description=__doc__)
