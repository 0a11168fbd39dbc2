"""The rehearsal of the large agent: validation dialogues with several prompts at each turn, and every reply rated.

These ratings fit the reward and pick the baselines, so they give no final figure.
"""

import json
import random
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import tyro
from large_judging import SCALE, Block, Sheet, ratings_of
from large_parts import PROMPTS, REFERENCE, SEED, SIBLINGS, shipped_world
from large_tree import State, Tree, Turn

from parl.cli.command import command
from parl.core import paths
from parl.core.seeds import derive
from parl.prompts.sets import NONE

_RATING = (
    f"Rate each of B's replies, as the next turn of its dialogue, from 1 to 5; halves are allowed. {SCALE} Think of "
    "the whole dialogue: asking again what was answered, making the same move turn after turn, a question in place of "
    "an answer, and ending a chat that A wants to go on with all cost."
)
# Questions and thanks are rare, so the prompt that was written for each is always tried on them.
_ALWAYS_TRIED = {"question": ("answer",), "thanks": ("wrap_up",)}


def play(data: Path, dialogues: int, first: int = 0, policy: bool = False) -> None:
    """Play the dialogues from `first` on. They follow the shipped `policy`, or else fixed and random prompts."""
    tree = Tree("validation", data)

    def player(states: Sequence[State]) -> list[list[str]]:
        if policy:
            followed = shipped_world(paths.LARGE, data).agent.decide(list(map(tree.history, states))).names
        else:
            followed = list(map(_untrained_choice, states))
        return [_with_siblings(prompt, state, tree) for prompt, state in zip(followed, states, strict=True)]

    tree.play(tree.openers(dialogues)[first:], [player])


def sheet(data: Path) -> None:
    """Print the unrated items."""
    print(_sheet(Tree("validation", data)).text())


def rate(data: Path, answers: Path) -> None:
    """Store the judge's answers."""
    _sheet(Tree("validation", data)).store(answers)


def groups(data: Path) -> None:
    """Print each rated group of siblings with its history, as a line of JSON."""
    tree = Tree("validation", data)
    ratings = ratings_of("rehearsal")
    for state, siblings in rehearsed(tree).items():
        replies = [
            {"prompt": prompt, "text": turn.reply, "rating": ratings[state.after(prompt).name]}
            for prompt, turn in siblings.items()
            if state.after(prompt).name in ratings
        ]
        history = [said["content"] for said in tree.history(state)]
        if replies:
            print(json.dumps({"id": state.name, "dialogue": state.opener, "history": history, "replies": replies}))


def report(data: Path) -> None:
    """Print each prompt's lead over the reference at the same states, by turn and by kind of state."""
    tree = Tree("validation", data)
    ratings = ratings_of("rehearsal")

    def lead(state: State, prompt: str) -> float:
        return ratings[state.after(prompt).name] - ratings[state.after(REFERENCE).name]

    rows = [
        (prompt, 1 + len(state.path), kind_of(state, tree), lead(state, prompt))
        for state, siblings in rehearsed(tree).items()
        for prompt in siblings
    ]
    leads = pd.DataFrame(rows, columns=["prompt", "turn", "kind", "lead"])
    by_turn = {f"turn {turn}": _even_means(of_turn) for turn, of_turn in leads.groupby("turn")}
    by_kind = leads.pivot_table("lead", "prompt", "kind")
    print(pd.DataFrame({"all": _even_means(leads), **by_turn}).join(by_kind).sort_values("all").round(2).to_string())


def rehearsed(tree: Tree) -> dict[State, dict[str, Turn]]:
    """Return the siblings at each state where both the reference and no prompt were tried."""
    return {state: siblings for state, siblings in tree.siblings().items() if {REFERENCE, NONE} <= siblings.keys()}


def _untrained_choice(state: State) -> str:
    """A third of the dialogues keep to the reference, and a third to no prompt. The others mix these with any other."""
    mixed = random.Random(derive(SEED, state.name, "followed")).choice([REFERENCE, NONE, *PROMPTS])
    return (REFERENCE, NONE, mixed)[derive(SEED, state.opener, "kind") % 3]


def kind_of(state: State, tree: Tree) -> str:
    """Return whether the user has just asked a question, given thanks, or done something other."""
    said = tree.history(state)[-1]["content"]
    if "?" in said:
        return "question"
    return "thanks" if "thank" in said.lower() else "other"


def _even_means(leads: pd.DataFrame) -> pd.Series:
    """Return each prompt's mean lead as if it had been tried on every kind of state equally often."""
    states = leads[leads.prompt == REFERENCE].kind.value_counts()
    means = leads.pivot_table("lead", "prompt", "kind")
    return (means * states).sum(axis=1) / (means.notna() * states).sum(axis=1)


def _with_siblings(followed: str, state: State, tree: Tree) -> list[str]:
    suited = _ALWAYS_TRIED.get(kind_of(state, tree), ())
    drawn = random.Random(derive(SEED, state.name, "siblings")).sample(list(PROMPTS), len(PROMPTS))
    return list(dict.fromkeys([followed, REFERENCE, NONE, *suited, *drawn]))[:SIBLINGS]


def _sheet(tree: Tree) -> Sheet:
    blocks = [Block(tree.history(state), tree.replies(state, prompts)) for state, prompts in rehearsed(tree).items()]
    return Sheet("rehearsal", _RATING, blocks)


if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict(
            {"play": play, "sheet": sheet, "rate": rate, "groups": groups, "report": report}, description=__doc__
        )
