"""Whole dialogues of the large agent under its policy and under schedules, paired by opener, for a blind judge.

A system is `policy`, or a schedule: the prompt for each turn, joined by commas. The baselines are picked on the
validation split, and only then played on the test split.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import tyro
from large_judging import Block, Sheet, mean_of, ratings_of, share_of
from large_parts import RESULTS, shipped_world
from large_tree import Player, State, Tree

from parl.cli.command import command
from parl.core import paths
from parl.storage.files import read_json, write_json

POLICY = "policy"

_PREFERENCE = (
    "Each item is a whole chat that went on from A's opening. A is a person and B a chatbot. Rate how good a partner B "
    "was over the whole chat, from 1 to 5, in steps of a half. 5: fits exactly; a pleasure to talk to. 4: sensible and "
    "specific. 3: generic, or slightly off. 2: misunderstands, mixes up the roles, asks what was just said, or is "
    "tactless. 1: nonsense. Chats with one opening may differ only in a late turn: give the one that A would rather "
    "have had the higher number, and equal numbers if there is nothing between them. Length is no merit."
)
_FAULTS = (
    "Each item goes on with a chat between a person A and a chatbot B. Give it 1 if either side swaps roles (takes the "
    "other's story for its own, or A starts to act as the listener to A's own story), if either side loops (says or "
    "asks the same again), or if the chatbot invents a life of its own. Else give it 0."
)


def play(split: str, data: Path, systems: tuple[str, ...], dialogues: int, first: int = 0) -> None:
    """Play each system's dialogues from `first` on."""
    tree = Tree(split, data)
    ends = tree.play(tree.openers(dialogues)[first:], [_player(system, tree, data) for system in systems])
    stored = _stored_ends(split)
    for system, states in zip(systems, ends, strict=True):
        stored[system] = stored.get(system, {}) | {str(state.opener): state.name for state in states}
    write_json(_ends_file(split), stored)


def sheet(name: str, data: Path) -> None:
    """Print the unrated items of the sheet `validation_dialogues`, `test_dialogues` or `faults`."""
    print(_sheet(name, data).text())


def rate(name: str, data: Path, answers: Path) -> None:
    """Store the judge's answers to a sheet."""
    _sheet(name, data).store(answers)


def report() -> None:
    """Print each system's rating, the policy's gain over it in the test, and what the policy sent."""
    print("validation")
    for system, ratings in _ratings("validation").items():
        print(f"  {system}: {mean_of(ratings):.2f}")

    test = _ratings("test")
    print(f"test\n  {POLICY}: {mean_of(test[POLICY]):.2f}")
    for system, ratings in test.drop(columns=POLICY).items():
        gains = (test[POLICY] - ratings).dropna()  # two equal dialogues are a tie
        counts = f"{(gains > 0).sum()} wins, {(gains < 0).sum()} losses, {(gains == 0).sum()} ties"
        print(f"  {system}: {mean_of(ratings):.2f}; the policy gains {mean_of(gains):+.2f}; {counts}")

    sent = pd.DataFrame(State.named(name).path for name in _stored_ends("test")[POLICY].values())
    print(sent.apply(pd.Series.value_counts).fillna(0).astype(int).rename_axis(columns="turn"))
    print(f"Dialogues with a fault: {share_of(pd.Series(ratings_of('faults')) == 1)}")


def _player(system: str, tree: Tree, data: Path) -> Player:
    def choose(states: Sequence[State]) -> list[list[str]]:
        if system != POLICY:
            return [[system.split(",")[len(state.path)]] for state in states]
        decisions = shipped_world(paths.LARGE, data).agent.decide(list(map(tree.history, states)))
        return [[name] for name in decisions.names]

    return choose


def _sheet(name: str, data: Path) -> Sheet:
    if name == "faults":
        return Sheet(name, _FAULTS, _blocks(Tree("test", data), _stored_ends("test")[POLICY].values()))
    split = name.removesuffix("_dialogues")
    ends = [end for of_system in _stored_ends(split).values() for end in of_system.values()]
    return Sheet(name, _PREFERENCE, _blocks(Tree(split, data), ends))


def _blocks(tree: Tree, ends: Iterable[str]) -> list[Block]:
    """Return a block for each opener. A dialogue that several systems share stands in it once."""
    by_opener: dict[int, dict[str, list[str]]] = {}
    for name in sorted(set(ends)):
        end = State.named(name)
        by_opener.setdefault(end.opener, {})[name] = [said["content"] for said in tree.history(end)[1:]]
    return [Block(tree.history(State(opener)), dialogues) for opener, dialogues in by_opener.items()]


def _ratings(split: str) -> pd.DataFrame:
    """Return a row for each opener, with a column for each system."""
    return pd.DataFrame(_stored_ends(split)).map(ratings_of(f"{split}_dialogues").get).astype(float)


def _stored_ends(split: str) -> dict[str, dict[str, str]]:
    """Return, for each system, the state in which its dialogue from each opener ended."""
    return read_json(_ends_file(split)) if _ends_file(split).exists() else {}


def _ends_file(split: str) -> Path:
    return RESULTS / f"{split}_dialogues.json"


if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict(
            {"play": play, "sheet": sheet, "rate": rate, "report": report}, description=__doc__
        )
