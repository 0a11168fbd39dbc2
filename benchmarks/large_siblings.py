"""Four replies to one moment of each test dialogue, each under another prompt.

One judge rates them, which shows whether a reward picks the best. Another says whether each obeys its prompt.
"""

import random
from pathlib import Path

import pandas as pd
import tyro
from large_judging import NEXT_TURN, Block, Sheet, ratings_of, share_of
from large_parts import PROMPTS, SEED, SIBLINGS, TEST_DIALOGUES
from large_rehearsal import kind_of
from large_tree import State, Tree

from parl.cli.command import command
from parl.core.seeds import derive
from parl.prompts.sets import NONE
from parl.tasks.chat.news import BAD_NEWS, GOOD_NEWS, NEWS

_OBEYED = "B was given the instruction that stands above its reply. Give 1 if the reply does what it asks, and else 0."

# Nobody can answer where nothing was asked, and a model is right not to congratulate on bad news.
_FOR_A_QUESTION = "answer"
_FOR_NEWS = {GOOD_NEWS: ("praise", "praise_ask"), BAD_NEWS: ("comfort", "comfort_ask")}
_NARROW = {_FOR_A_QUESTION, *_FOR_NEWS[GOOD_NEWS], *_FOR_NEWS[BAD_NEWS]}


def write(data: Path, dialogues: int = TEST_DIALOGUES) -> None:
    """Write the replies that are missing. The test dialogues with no prompt must have been played."""
    tree = Tree("test", data)
    tree.write_replies(state.after(prompt) for state, prompts in trials(tree, dialogues).items() for prompt in prompts)


def sheet(name: str, data: Path) -> None:
    """Print the unrated items of the sheet `siblings` or `obedience`."""
    print(_SHEETS[name](Tree("test", data)).text())


def rate(name: str, data: Path, answers: Path) -> None:
    """Store the judge's answers to a sheet."""
    _SHEETS[name](Tree("test", data)).store(answers)


def report() -> None:
    """Print the share of each prompt's replies that obey it."""
    obeyed = pd.Series(ratings_of("obedience")) == 1
    for prompt, of_prompt in obeyed.groupby(lambda item: State.named(item).path[-1]):
        print(f"{prompt}: {share_of(of_prompt)}")


def trials(tree: Tree, dialogues: int = TEST_DIALOGUES) -> dict[State, list[str]]:
    """Return one state of each dialogue, at any of its turns, with the prompts that are tried there."""
    states = []
    for opener in tree.openers(dialogues):
        reached = [State(opener)]
        while not tree.is_over(following := reached[-1].after(NONE)):
            reached.append(following)
        states.append(random.Random(derive(SEED, opener, "turn")).choice(reached))
    return {state: _prompts_at(state, tree) for state in states}


def _prompts_at(state: State, tree: Tree) -> list[str]:
    """A prompt that suits only some states is tried wherever it does."""
    rng = random.Random(derive(SEED, state.name, "siblings"))
    prompts = [NONE]
    if kind_of(state, tree) == "question":
        prompts.append(_FOR_A_QUESTION)
    news = NEWS.get(tree.dialogues[state.opener].emotion)
    if news in _FOR_NEWS:
        prompts.append(rng.choice(_FOR_NEWS[news]))
    others = [prompt for prompt in PROMPTS if prompt not in {NONE, *_NARROW}]
    return prompts + rng.sample(others, SIBLINGS - len(prompts))


def _rating_sheet(tree: Tree) -> Sheet:
    blocks = [Block(tree.history(state), tree.replies(state, prompts)) for state, prompts in trials(tree).items()]
    return Sheet("siblings", NEXT_TURN, blocks)


def _obedience_sheet(tree: Tree) -> Sheet:
    blocks = [
        Block(tree.history(state), tree.replies(state, [prompt]), PROMPTS[prompt])
        for state, prompts in trials(tree).items()
        for prompt in prompts
        if prompt != NONE
    ]
    return Sheet("obedience", _OBEYED, blocks)


_SHEETS = {"siblings": _rating_sheet, "obedience": _obedience_sheet}

if __name__ == "__main__":
    with command():
        tyro.extras.subcommand_cli_from_dict(
            {"write": write, "sheet": sheet, "rate": rate, "report": report}, description=__doc__
        )
