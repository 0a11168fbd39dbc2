"""How often the large agent does what a prompt asks, at moments of its test dialogues that suit the prompt."""

from pathlib import Path

import pandas as pd
import tyro
from large_judging import Block, Sheet, ratings_of, share_of
from large_parts import PROMPTS, REFERENCE, SEED
from large_tree import State, Tree

from parl.cli.command import command
from parl.core.seeds import derive
from parl.prompts.sets import NONE
from parl.tasks.chat.news import BAD_NEWS, GOOD_NEWS, NEWS

REPLIES = 30  # under each prompt
OPENERS = 200

_OBEYED = "B was given the instruction that stands above its reply. Give 1 if the reply does what it asks, and else 0."


def write(data: Path) -> None:
    """Write the replies that are missing. The test dialogues that keep to the reference must have been played."""
    tree = Tree("test", data)
    tree.write_replies(state.after(prompt) for state, prompt in _trials(tree))


def sheet(data: Path) -> None:
    """Print the unrated items."""
    print(_sheet(Tree("test", data)).text())


def rate(data: Path, answers: Path) -> None:
    """Store the judge's answers."""
    _sheet(Tree("test", data)).store(answers)


def report() -> None:
    """Print the share of replies that obey, for all prompts and for each."""
    obeyed = pd.Series(ratings_of("obedience")) == 1
    print(f"Obeyed: {share_of(obeyed)}")
    for prompt, of_prompt in obeyed.groupby(lambda item: State.named(item).path[-1]):
        print(f"  {prompt}: {share_of(of_prompt)}")


def _trials(tree: Tree) -> list[tuple[State, str]]:
    """Return the states at which each prompt is tried: one of each dialogue, at any of its turns."""
    states = []
    for opener in tree.openers(OPENERS):
        reached = [State(opener)]
        while not tree.is_over(following := reached[-1].after(REFERENCE)):
            reached.append(following)
        states.append(reached[derive(SEED, opener, "obedience") % len(reached)])

    trials = []
    for prompt in PROMPTS:
        suited = [state for state in states if _suits(prompt, state, tree)]
        trials += [(state, prompt) for state in suited[:REPLIES]]
    return trials


def _suits(prompt: str, state: State, tree: Tree) -> bool:
    """Nobody can answer where nothing was asked, and a model is right not to congratulate on bad news."""
    news = NEWS.get(tree.dialogues[state.opener].emotion)
    if prompt == "answer":
        return "?" in tree.history(state)[-1]["content"]
    if prompt.startswith("praise"):
        return news == GOOD_NEWS
    if prompt.startswith("comfort"):
        return news == BAD_NEWS
    return prompt != NONE


def _sheet(tree: Tree) -> Sheet:
    blocks = []
    for state, prompt in _trials(tree):
        end = state.after(prompt)
        blocks.append(Block(tree.history(state), {end.name: [tree.turns[end].reply]}, PROMPTS[prompt]))
    return Sheet("obedience", _OBEYED, blocks)


if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict(
            {"write": write, "sheet": sheet, "rate": rate, "report": report}, description=__doc__
        )
