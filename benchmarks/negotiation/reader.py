"""The deal reader against the deals that people recorded.

python -m benchmarks.negotiation.reader --split test
"""

from pathlib import Path
from typing import Literal

import tyro
from scipy.stats import binomtest

from parl.tasks.negotiation.reading import Act, read_talk

from . import corpus


def main(split: Literal["train", "validation", "test"] = "validation", data: Path = corpus.FOLDER) -> None:
    """Print how often the reader finds people's split, and how often it finds a deal where they had none."""
    talks = {each: read_talk(each.turns, each.pool) for each in corpus.load(split, data)}
    agreed = [each for each in talks if each.deal]
    figures = {
        # People close a dialogue with a button, and often accept the last offer by that alone.
        "Agreed: the split, with the closing button as a last 'Deal.'": [
            talks[each].then("Deal.").deal(0) == each.deal for each in agreed
        ],
        "Agreed: the split and its acceptance, from the words alone": [
            talks[each].deal(0) == each.deal for each in agreed
        ],
        "Agreed, but the last words are an offer that nobody answers": [
            talks[each].moves[-1].act is Act.OFFER and not talks[each].deal(0) for each in agreed
        ],
        "Agreed, and read as a deal from the words alone: the split": [
            talks[each].deal(0) == each.deal for each in agreed if talks[each].deal(0)
        ],
        "Recorded by both as no agreement: read as no deal": [
            talk.deal(0) is None for each, talk in talks.items() if each.gave_up
        ],
    }
    for name, hits in figures.items():
        low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
        print(f"{name}: {sum(hits) / len(hits):.1%} [{low:.1%}, {high:.1%}] of {len(hits)}")


if __name__ == "__main__":
    tyro.cli(main)
