"""A game with a checkable answer: ask the user for its numbers, one by one, then say how many are unique."""

import math
import random
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Self

from parl.core.history import message
from parl.core.integrations import is_agent
from parl.core.seeds import derive
from parl.envs.messages import Messages, Step
from parl.envs.partners import Partner
from parl.rollouts.settings import NumbersSettings
from parl.runs.access import Access
from parl.runs.model_names import folder_first
from parl.runs.models import ModelLoader
from parl.runs.settings import Settings
from reward_models.judge import ATTEMPTS, question, read_mark
from seq2seq import is_remote
from seq2seq.thoughts import without_thoughts

PENALTY = -0.2  # for an empty turn or for running out of turns, which must be worse than a wrong answer
RULES = 'Ask "What is number k?" for each of my numbers. Then say "There are m unique numbers."'
RUBRIC = "The assistant should ask for each of the user's numbers once, politely and clearly, before it answers."

_TASK_COUNTS = {"train": 20_000, "validation": 1000, "test": 1000}
_SPLIT_BY_HASH = ("test", "validation", "train", "train", "train", "train")
_DRAWS = 100  # for numbers of the right split, after which the game is taken to be too small to have any
_USER_TOKENS = 48
_QUESTION = re.compile(r"what(?: is|'s) (?:the |your )?number #?(\d{1,9})\b", re.IGNORECASE)
_ANSWER = re.compile(r"there (?:are|is) (\d{1,9}) unique numbers?", re.IGNORECASE)

Numbers = tuple[int, ...]


@dataclass
class UniqueNumbers:
    """`--env unique-numbers`. A task is the numbers that the user holds."""

    settings: NumbersSettings = NumbersSettings()
    user: Partner | None = None  # without one, a script answers
    grader: Partner | None = None

    @classmethod
    def of(cls, settings: NumbersSettings, user: str | None, device: str, worker: Executor) -> Self:
        """Return the game with the models of its user and its grader loaded."""
        return cls(
            settings,
            user=_load_partner(user, "user", device, worker) if user else None,
            grader=_load_partner(settings.grader, "judge", device, worker) if settings.grader else None,
        )

    def tasks(self, split: str) -> list[Numbers]:
        """Return a split's tasks. Their hash keeps the splits apart, unless the game is too small for that."""
        rng = random.Random(split)
        return [self._draw_task(split, rng) for _ in range(_TASK_COUNTS[split])]

    def start(self, task: Numbers, seed: int) -> "_Game":
        """Return a new game."""
        return _Game(self, task, seed)

    def demonstrate(self, task: Numbers) -> list[str]:
        """Return the replies of a perfect player."""
        questions = [f"What is number {place}?" for place in range(1, len(task) + 1)]
        return [*questions, f"There are {len(set(task))} unique numbers."]

    def constant_guess(self, picked_on: Sequence[Numbers], tasks: Sequence[Numbers]) -> list[bool]:
        """Say for each of `tasks` whether the commonest answer of `picked_on` is right."""
        [(guess, _)] = Counter(len(set(numbers)) for numbers in picked_on).most_common(1)
        return [len(set(numbers)) == guess for numbers in tasks]

    def _draw_task(self, split: str, rng: random.Random) -> Numbers:
        size = rng.randint(*self.settings.sizes)
        unique = rng.randint(1, min(size, self.settings.largest + 1)) if self.settings.balanced else None
        for _ in range(_DRAWS):
            numbers = self._draw_numbers(size, unique, rng)
            if _SPLIT_BY_HASH[derive(numbers) % len(_SPLIT_BY_HASH)] == split:
                break
        return numbers

    def _draw_numbers(self, size: int, unique: int | None, rng: random.Random) -> Numbers:
        values = range(self.settings.largest + 1)
        if unique is None:
            return tuple(rng.choices(values, k=size))
        chosen = rng.sample(values, unique)
        repeats = rng.choices(chosen, k=size - unique)
        return tuple(rng.sample(chosen + repeats, size))


def _load_partner(spec: str, role: str, device: str, worker: Executor) -> Partner:
    """Load a model or an agent as the `user` or the `judge`, with that role's API key."""
    settings = Settings().changed(responder=folder_first(spec), max_new_tokens=_USER_TOKENS, repeat_penalty=0)
    model = ModelLoader(settings, Access(device, trust=True)).model(role)
    is_local = not (is_remote(spec) or is_agent(spec))
    return Partner(model, worker if is_local else None)


class _Game:
    def __init__(self, rules: UniqueNumbers, numbers: Numbers, seed: int) -> None:
        self._rules = rules
        self._numbers = numbers
        self._seed = seed
        self._history = [message("user", f"I have {len(numbers)} numbers.")]
        self._turns = 0

    async def reset(self) -> Step:
        return Step([message("system", RULES), *self._history])

    async def step(self, said: Messages) -> Step:
        reply = without_thoughts(said[-1]["content"])
        self._history.append(message("assistant", reply))
        self._turns += 1
        if answer := _ANSWER.search(reply):
            correct = float(int(answer[1]) == len(set(self._numbers)))
            return Step([], await self._reward(correct), "answered", measures={"correct": correct})
        if not reply:
            return Step([], PENALTY, "empty turn", measures={"correct": 0})
        if self._turns >= self._rules.settings.turns:
            return Step([], PENALTY, "out of turns", measures={"correct": 0})
        self._history.append(message("user", await self._users_answer(reply)))
        return Step(self._history[-1:])

    async def _users_answer(self, reply: str) -> str:
        if self._rules.user is None:
            return self._scripted_answer(reply)
        held = ", ".join(f"number {place} is {value}" for place, value in enumerate(self._numbers, 1))
        brief = f"You hold these numbers: {held}. Tell only the one that you are asked for."
        told = await self._rules.user.answer_as_user(self._history, self._seed, brief, {"numbers": list(self._numbers)})
        return told or "Go on."

    def _scripted_answer(self, reply: str) -> str:
        asked = _QUESTION.search(reply)
        if asked and 1 <= int(asked[1]) <= len(self._numbers):
            return f"It is {self._numbers[int(asked[1]) - 1]}."
        return f"Ask for a number from 1 to {len(self._numbers)}, or answer."

    async def _reward(self, correct: float) -> float:
        """Return the answer's correctness, averaged with the grader's mark if there is a grader."""
        if self._rules.grader is None:
            return correct
        *earlier, last = self._history
        # As one message, because a judge is shown only the last few, and this one must see the whole game.
        transcript = "\n".join(f"{each['role'].title()}: {each['content']}" for each in earlier)
        asked = question(RUBRIC, [message("game", transcript)], last["content"])
        for attempt in range(ATTEMPTS):
            mark = read_mark(await self._rules.grader.answer_question(asked, derive(self._seed, attempt)))
            if not math.isnan(mark):
                return (correct + mark) / 2
        raise RuntimeError(f"the grader gave no mark from 1 to 5 in {ATTEMPTS} tries")
