"""The rehearsal of the large agent: validation dialogues with several prompts at each turn, and every reply rated.

These ratings fit the reward and pick the baselines, so they give no final figure.
"""

import json
import random
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import tyro
from large_judging import SCALE, Block, Sheet, ratings_of, share_of
from large_parts import REFERENCE, SEED, shipped_world
from large_tree import State, Tree, Turn

from parl.cli.command import command
from parl.core import paths
from parl.core.seeds import derive
from parl.prompts.sets import NONE, load_prompts
from parl.tasks.chat.news import BAD_NEWS, GOOD_NEWS, NEWS

PROMPTS = load_prompts(paths.LARGE)
SIBLINGS = 4
FIRST_ROUND = 50  # dialogues, in which all prompts but the reference had earlier texts

_REFERENCE_SAMPLED_ONE_IN = 8
_RATING = (
    f"Rate each of B's replies, as the next turn of its dialogue, from 1 to 5; halves are allowed. {SCALE} Think of "
    "the whole dialogue: asking again what was answered, making the same move turn after turn, a question in place of "
    "an answer, and ending a chat that A wants to go on with all cost."
)
_OBEYED = "B was given the instruction that stands above its reply. Give 1 if the reply does what it asks, and else 0."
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


def sheet(name: str, data: Path) -> None:
    """Print the unrated items of the sheet `rehearsal` or `obedience`."""
    print(_SHEETS[name](Tree("validation", data)).text())


def rate(name: str, data: Path, answers: Path) -> None:
    """Store the judge's answers to a sheet."""
    _SHEETS[name](Tree("validation", data)).store(answers)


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
    """Print each prompt's lead over the reference at the same states, by turn and kind of state, and its obedience."""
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

    obeyed = pd.Series(ratings_of("obedience")) == 1
    print(f"\nObeyed: {share_of(obeyed)}")
    for prompt, of_prompt in obeyed.groupby(lambda item: State.named(item).path[-1]):
        print(f"  {prompt}: {share_of(of_prompt)}")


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


def _rating_sheet(tree: Tree) -> Sheet:
    blocks = [
        Block(tree.history(state), {state.after(prompt).name: [turn.reply] for prompt, turn in siblings.items()})
        for state, siblings in rehearsed(tree).items()
    ]
    return Sheet("rehearsal", _RATING, blocks)


def _obedience_sheet(tree: Tree) -> Sheet:
    """The reference is tried everywhere, so it is sampled. Every other prompt's replies all stand in the sheet."""
    first_round = tree.openers(FIRST_ROUND)
    blocks = [
        Block(tree.history(state), {state.after(prompt).name: [turn.reply]}, PROMPTS[prompt])
        for state, siblings in tree.siblings().items()
        for prompt, turn in siblings.items()
        if state.opener not in first_round and _counts_for_obedience(prompt, state, tree)
    ]
    return Sheet("obedience", _OBEYED, blocks)


def _counts_for_obedience(prompt: str, state: State, tree: Tree) -> bool:
    if prompt == REFERENCE:
        return derive(state.name) % _REFERENCE_SAMPLED_ONE_IN == 0
    return prompt != NONE and _suits(prompt, state, tree)


def _suits(prompt: str, state: State, tree: Tree) -> bool:
    """Nobody can answer where nothing was asked, and a model is right not to congratulate on bad news."""
    news = NEWS.get(tree.dialogues[state.opener].emotion)
    if prompt == "answer":
        return "?" in tree.history(state)[-1]["content"]
    if prompt.startswith("praise"):
        return news != BAD_NEWS
    return news != GOOD_NEWS or not prompt.startswith("comfort")


_SHEETS = {"rehearsal": _rating_sheet, "obedience": _obedience_sheet}

if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict(
            {"play": play, "sheet": sheet, "rate": rate, "groups": groups, "report": report}, description=__doc__
        )
