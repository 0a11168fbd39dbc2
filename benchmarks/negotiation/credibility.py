"""Whether an imitator bargains like people, on the corpus's validation dialogues. No policy has a part in this.

python -m benchmarks.negotiation.credibility savedmodels/negotiation-study
"""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import tyro

from parl.core.seeds import derive
from parl.tasks.negotiation.game import Share, points, worth
from parl.tasks.negotiation.reading import Act, Talk, read_talk
from parl.tasks.negotiation.strategies import TURNS

from . import corpus, imitator
from .compare import POOR_POINTS
from .corpus import Dialogue
from .partners import Partner, View

GOOD_POINTS = 7  # or more

# How far each figure may lie from people's. These were set before the informed imitator was first trained.
TOLERANCES = {"accepts poor offers": 0.1, "accepts good offers": 0.2, "deals": 0.1, "points": 1.0}

Answer = tuple[View, str]


def peoples_answers(dialogues: Sequence[Dialogue]) -> list[Answer]:
    """Return each of people's turns that follows an offer, with what its speaker saw."""
    answers = []
    for number, each in enumerate(dialogues):
        for turn, move in enumerate(read_talk(each.turns, each.pool).moves[:-1], 1):
            if move.act is Act.OFFER:
                view = View(each.pool, each.values(turn % 2), each.turns[:turn], derive(number, turn))
                answers.append((view, each.turns[turn]))
    return answers


def deal_with_itself(partner: Partner, dialogue: Dialogue) -> Share | None:
    """Return the opener's share when a partner plays both sides of a dialogue's scenario."""
    turns: list[str] = []
    talk = Talk(dialogue.pool)
    for turn in range(2 * TURNS):
        turns += partner([View(dialogue.pool, dialogue.values(turn % 2), turns, derive(dialogue.scenario, turn))])
        talk = talk.then(turns[-1])
        if talk.moves[-1].act in (Act.ACCEPT, Act.WALK):
            break
    return talk.deal(0)


def figures(answers: Sequence[Answer], dialogues: Sequence[Dialogue], deals: Sequence[Share | None]) -> list[float]:
    """Return the figures that `TOLERANCES` names."""
    offers = []
    accepted = []
    for view, text in answers:
        talk = read_talk(view.turns, view.pool)
        offers.append(worth(talk.offered_to(len(view.turns) % 2) or (0, 0, 0), view.values))
        accepted.append(talk.then(text).moves[-1].act is Act.ACCEPT)
    scores = [points(each.scenario, deal) if deal else (0, 0) for each, deal in zip(dialogues, deals, strict=True)]
    return [
        float(np.mean(accepted, where=np.array(offers) <= POOR_POINTS)),
        float(np.mean(accepted, where=np.array(offers) >= GOOD_POINTS)),
        float(np.mean([deal is not None for deal in deals])),
        float(np.mean(scores)),
    ]


def main(folder: Path, /, data: Path = corpus.FOLDER) -> None:
    """Print how each imitator answers the offers that people got, and how it fares against itself."""
    dialogues = corpus.load("validation", data)
    answers = peoples_answers(dialogues)
    views = [view for view, _ in answers]
    rows = {"people": figures(answers, dialogues, [each.deal for each in dialogues])}
    for kind in get_args(imitator.Kind):
        speak = imitator.load(folder, kind).speak
        deals = [deal_with_itself(speak, each) for each in dialogues]
        rows[kind] = figures(list(zip(views, speak(views), strict=True)), dialogues, deals)
    table = pd.DataFrame(rows, index=list(TOLERANCES)).T
    table["credible"] = ((table - table.loc["people"]).abs() <= pd.Series(TOLERANCES)).all(axis=1)
    print(table.round(2).to_string())


if __name__ == "__main__":
    tyro.cli(main)
