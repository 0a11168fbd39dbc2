"""The search for the best fixed schedule: one prompt for each turn, whatever the case and whatever is said."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

Schedule = tuple[str, ...]

SWEEPS = 2  # through the turns, at most
COPIED = 3  # of the policy's own sequences of prompts, which the search also starts from


@dataclass(frozen=True)
class Trial:
    """How a schedule did on the validation dialogues."""

    reward: float
    turns: int  # of its longest dialogue; later prompts were never sent


class BestFixed(NamedTuple):
    """The best single prompt, and the best schedule that was found, which is at least as good."""

    prompt: str
    schedule: Schedule  # its last prompt is repeated in any later turns


def search(
    play: Callable[[Schedule], Trial], names: Sequence[str], turns: int, of_policy: Sequence[Sequence[str]]
) -> BestFixed:
    """Try every single prompt and the policy's habits, and then improve the best of them one turn at a time.

    There are too many schedules to try all. Where an outcome needs several right steps, no one change shows a gain, and
    so the search also starts from the sequences of prompts that the policy sent.
    """
    trial = cache(play)

    def reward(schedule: Schedule) -> float:
        return trial(schedule).reward

    constant = max(((name,) * turns for name in names), key=reward)
    best = max([constant, *_habits(of_policy, turns)], key=reward)
    for _ in range(SWEEPS):
        for turn in range(turns):
            if turn < trial(best).turns:
                best = max([best, *_changes(best, turn, names)], key=reward)
    return BestFixed(constant[0], _without_repeated_end(best))


def most_plays(prompts: int, turns: int) -> int:
    """Return how often a search plays the validation dialogues at most, counting the policy's own turn at them."""
    starts = prompts + 1 + COPIED
    return 1 + starts + SWEEPS * turns * prompts


def _changes(schedule: Schedule, turn: int, names: Sequence[str]) -> list[Schedule]:
    """Return the schedules with another prompt at a turn, and the one that stays there for a turn longer.

    Without the last, a prompt that ends the dialogue could never be moved later.
    """
    before = schedule[:turn]
    delayed = (*before, schedule[turn], *schedule[turn:-1])
    return [*((*before, name, *schedule[turn + 1 :]) for name in names), delayed]


def _habits(sequences: Sequence[Sequence[str]], turns: int) -> list[Schedule]:
    """Return the commonest prompt at each turn, and the commonest whole sequences."""
    reached = range(max(map(len, sequences)))
    by_turn = [Counter(each[turn] for each in sequences if turn < len(each)).most_common(1)[0][0] for turn in reached]
    commonest = [sequence for sequence, _ in Counter(map(tuple, sequences)).most_common(COPIED)]
    return [(*habit, *[habit[-1]] * (turns - len(habit))) for habit in (by_turn, *commonest)]


def _without_repeated_end(schedule: Schedule) -> Schedule:
    while len(schedule) > 1 and schedule[-1] == schedule[-2]:
        schedule = schedule[:-1]
    return schedule
