"""Sheets for a blind judge, and its ratings. Each sheet's ratings are one file in large_results/ratings."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from large_parts import RESULTS, SEED

from evaluation.stats import share
from parl.core.history import History
from parl.core.intervals import Interval
from parl.core.seeds import derive
from parl.storage.files import read_json, write_json

SCALE = (
    "5: fits exactly; a pleasure to answer. 4: sensible and specific. 3: generic, or slightly off. 2: misunderstands, "
    "mixes up the roles, asks what was just said, or is tactless. 1: nonsense."
)
NEXT_TURN = f"Rate each of B's replies, as the next turn of its dialogue, from 1 to 5. {SCALE}"
POOR = 2  # the highest rating that counts as poor

_LABEL_DIGITS = 7


@dataclass(frozen=True)
class Block:
    """A history, and the ways in which it went on, by their names. The judge never sees a name."""

    history: History
    continuations: Mapping[str, Sequence[str]]  # turns, of which the first is the agent's
    instruction: str = ""


@dataclass(frozen=True)
class Sheet:
    """A question, and the items about which it is asked."""

    name: str
    question: str
    blocks: Sequence[Block]

    def text(self) -> str:
        """Return the question and the items that have no rating yet, shuffled."""
        rated = ratings_of(self.name)
        rng = random.Random(SEED)
        lines = [self.question, "Answer with one line for each item: its label, a space and your number."]
        for block in rng.sample(self.blocks, len(self.blocks)):
            names = sorted((name for name in block.continuations if name not in rated), key=_label)
            if not names:
                continue
            lines += ["", *_spoken([said["content"] for said in block.history], "AB")]
            if block.instruction:
                lines.append(f"Instruction: {block.instruction}")
            lines += [f"  [{_label(name)}] " + " | ".join(_spoken(block.continuations[name], "BA")) for name in names]
        return "\n".join(lines)

    def store(self, answers: Path) -> None:
        """Add a judge's answers to the sheet's ratings."""
        names = {_label(name): name for block in self.blocks for name in block.continuations}
        rows = map(str.split, answers.read_text(encoding="utf-8").strip().splitlines())
        new = {names[label]: float(rating) for label, rating in rows}
        write_json(_file(self.name), dict(sorted((ratings_of(self.name) | new).items())))


def ratings_of(sheet: str) -> dict[str, float]:
    """Return a sheet's ratings, by the names of its items."""
    return read_json(_file(sheet)) if _file(sheet).exists() else {}


def share_of(hits: pd.Series) -> str:
    """Return a count and its share, with Wilson's interval."""
    return f"{hits.sum()} of {len(hits)}, {Interval(*share(hits)):.1%}"


def mean_of(values: pd.Series) -> Interval:
    """Return the mean of the values that are there, with its interval."""
    return Interval.of(values.dropna().to_numpy())


def _file(sheet: str) -> Path:
    return RESULTS / "ratings" / f"{sheet}.json"


def _label(name: str) -> str:
    return f"{derive(name):016x}"[-_LABEL_DIGITS:]


def _spoken(turns: Sequence[str], speakers: str) -> list[str]:
    return [f"{speakers[number % 2]}: {' '.join(turn.split())}" for number, turn in enumerate(turns)]
