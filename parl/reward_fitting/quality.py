"""Fitting `quality`: which replies it learns from, reading them, and saving the head."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from parl.corpora.loading import load_corpus
from parl.corpora.rated_sets import read_turn_ratings, read_wrong_replies
from parl.reward_fitting.quality_cache import StoredSummaries
from parl.reward_fitting.quality_data import (
    people_rated,
    read_groups,
    read_model_labels,
    real_turns,
    right_and_adversarial,
)
from parl.rewards.fitted import load_scorer, load_summariser
from parl.storage.files import locked, write_atomically
from reward_models.quality.examples import RatedExample, real_and_wrong, stock_in_other_dialogues
from reward_models.quality.fit import fit_head
from reward_models.quality.model import Analyser, Head
from reward_models.quality.reading import ReaderSpec

log = logging.getLogger(__name__)

MODEL_LABELS = "model_labels.csv"
WRITTEN = "written.jsonl"

# How much one reply counts, by its source; any other source's counts 1. They were chosen on validation data.
SOURCE_WEIGHTS = {"agent": 2.0, "abc-eval": 0.4, "made": 1.5, "written": 0.2}


def gather_examples(data: Path, labels: Path, groups: Sequence[Path] = ()) -> list[RatedExample]:
    """Return all that `quality` learns from.

    `data` holds the public folders `rated` and `empathetic_dialogues`, and `labels` the model labels and the
    model-written replies. Each file in `groups` holds rated siblings, such as an agent's own replies.
    """
    examples = [example for path in groups for example in read_groups(path, "agent")]
    examples += people_rated(read_turn_ratings(data / "rated"), read_model_labels(labels / MODEL_LABELS))
    examples += right_and_adversarial(read_wrong_replies(data / "rated", "dev"), "dailydialog++")
    written = read_groups(labels / WRITTEN, "written")
    made = real_and_wrong(load_scorer(), real_turns(load_corpus(str(data / "empathetic_dialogues"))), "made")
    examples += written + made + stock_in_other_dialogues(written, made)
    return [example._replace(weight=SOURCE_WEIGHTS.get(example.source, 1.0)) for example in examples]


def stored_analyser(reader: ReaderSpec, cache: Path) -> Analyser:
    """Return an analyser that keeps the language model's work in `cache`, and loads that model only if it must."""
    summarise = StoredSummaries(lambda passages: load_summariser(reader)(passages), reader, cache)
    return Analyser(summarise, load_scorer())


def fit_and_save(examples: Sequence[RatedExample], reader: ReaderSpec, cache: Path, out: Path) -> Head:
    """Fit a head to the examples, and write it to `out` in place of any that is there."""
    counts = dict(sorted(Counter(example.source for example in examples).items()))
    log.info("Fitting to %s.", ", ".join(f"{count:,} replies of {source}" for source, count in counts.items()))
    with locked(out):
        analyse = stored_analyser(reader, cache)
        features = analyse([example.history for example in examples], [example.reply for example in examples])
        head = fit_head(reader, examples, features)
        # EmpatheticDialogues and EPITOME, which it rests on, are for non-commercial use.
        for name, content in head.files({"replies": counts, "non_commercial": True}).items():
            write_atomically(out / name, content)
    return head
