"""The large agent's dialogues with its simulated user, kept so that no turn is ever written twice.

Sampling depends only on the opener and the turn. So an opener and the prompts that were sent decide a whole dialogue,
and all dialogues from one opener form a tree. Systems that have sent the same prompts so far share those turns.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from large_parts import RESULTS, SEED, UTTERANCES, empathetic, shipped_world
from large_quotes import with_pointers, with_quotes

from parl.core import paths
from parl.core.history import History, alternating
from parl.core.seeds import derive
from parl.corpora.dialogue import RawDialogue
from parl.prompts.spaces import Choice
from parl.simulation.world import Episode
from parl.storage.files import write_atomically
from parl.storage.reading import read_json_values
from parl.tasks.chat.ending import is_closing

DIALOGUES_AT_ONCE = 40  # each batch is saved, so a stopped run goes on where it was


class State(NamedTuple):
    """A moment at which the agent is to reply."""

    opener: int  # its dialogue's place in the split
    path: tuple[str, ...] = ()  # the prompts that were sent so far

    @classmethod
    def named(cls, name: str) -> "State":
        """Return the state that has this name."""
        opener, *path = name.split("/")
        return cls(int(opener), tuple(path))

    def after(self, prompt: str) -> "State":
        """Return the state that follows the reply under a prompt, and the user's answer to it."""
        return State(self.opener, (*self.path, prompt))

    @property
    def name(self) -> str:
        """A text that tells it from every other state of its split."""
        return "/".join([str(self.opener), *self.path])


@dataclass
class Turn:
    """The reply that leads to a state."""

    reply: str
    answer: str | None = None  # None until a dialogue goes on from here


# Gives the prompts to try at each state. The dialogue goes on from the first.
Player = Callable[[Sequence[State]], Sequence[Sequence[str]]]


class Tree:
    """Every turn that was written from the openers of one split of EmpatheticDialogues."""

    def __init__(self, split: str, data: Path) -> None:
        self.split = split
        self.dialogues: Sequence[RawDialogue] = empathetic(data).records[split]
        self.turns: dict[State, Turn] = {}
        self._data = data
        self._file = RESULTS / f"{split}_turns.jsonl"
        for _, row in read_json_values(self._file) if self._file.exists() else ():
            state = State.named(row["state"])
            source = self._corpus_text(state)
            answer = row["answer"] and with_quotes(row["answer"], source)
            self.turns[state] = Turn(with_quotes(row["reply"], source), answer)

    def openers(self, count: int) -> list[int]:
        """Return the first openers of a fixed shuffled order."""
        return sorted(range(len(self.dialogues)), key=lambda opener: derive(SEED, opener))[:count]

    def history(self, state: State) -> History:
        """Return all that was said up to a state."""
        said = [self.dialogues[state.opener].utterances[0]]
        for length in range(1, len(state.path) + 1):
            turn = self.turns[State(state.opener, state.path[:length])]
            said += filter(None, (turn.reply, turn.answer))
        return alternating(said)

    def is_over(self, state: State) -> bool:
        """Whether there is nothing more to reply to."""
        last = self.history(state)[-1]
        return bool(state.path) and (last["role"] != "user" or is_closing(last["content"]))

    def replies(self, state: State, prompts: Iterable[str]) -> dict[str, list[str]]:
        """Return the replies to a state under some prompts, by the names of the states that they lead to."""
        return {state.after(prompt).name: [self.turns[state.after(prompt)].reply] for prompt in prompts}

    def siblings(self) -> dict[State, dict[str, Turn]]:
        """Return the turns that were tried at each state, by their prompts."""
        groups: dict[State, dict[str, Turn]] = {}
        for (opener, path), turn in self.turns.items():
            groups.setdefault(State(opener, path[:-1]), {})[path[-1]] = turn
        return groups

    def play(self, openers: Sequence[int], players: Sequence[Player]) -> list[list[State]]:
        """Return where each player's dialogue from each opener ends. Only turns that are still missing are written."""
        ends: list[list[State]] = [[] for _ in players]
        for first in range(0, len(openers), DIALOGUES_AT_ONCE):
            batch = [[State(opener) for opener in openers[first : first + DIALOGUES_AT_ONCE]] for _ in players]
            for _ in range(UTTERANCES // 2):
                batch = self._step(batch, players)
            for of_player, states in zip(ends, batch, strict=True):
                of_player += states
        return ends

    def _step(self, batch: Sequence[Sequence[State]], players: Sequence[Player]) -> list[list[State]]:
        """Move each player's dialogues on by one exchange."""
        tried: list[State] = []
        moves = []
        for states, player in zip(batch, players, strict=True):
            live = [state for state in states if not self.is_over(state)]
            prompts = dict(zip(live, player(live) if live else (), strict=True))
            tried += [state.after(prompt) for state in live for prompt in prompts[state]]
            moves.append({state: state.after(prompts[state][0]) for state in live})
        self.write_replies(tried)
        self._write_answers(state for move in moves for state in move.values())
        return [[move.get(state, state) for state in states] for states, move in zip(batch, moves, strict=True)]

    def write_replies(self, states: Iterable[State]) -> None:
        """Write the replies that lead to these states, unless they are stored."""
        missing = sorted({state for state in states if state not in self.turns})
        if not missing:
            return
        episodes = [self._episode(State(opener, path[:-1])) for opener, path in missing]
        replies = shipped_world(paths.LARGE, self._data).agent.speak(
            [episode.history for episode in episodes],
            [Choice(state.path[-1]) for state in missing],
            [episode.turn_seed for episode in episodes],
        )
        self.turns |= dict(zip(missing, map(Turn, replies), strict=True))
        self._save()

    def _write_answers(self, states: Iterable[State]) -> None:
        going_on = {state for state in states if 2 * len(state.path) < UTTERANCES and self.turns[state].reply}
        missing = sorted(state for state in going_on if self.turns[state].answer is None)
        if not missing:
            return
        user = shipped_world(paths.LARGE, self._data).user
        assert user is not None
        episodes = list(map(self._episode, missing))
        histories = [episode.history for episode in episodes]
        answers = user.answer(histories, [episode.seed for episode in episodes], [""] * len(episodes))
        for state, answer in zip(missing, answers, strict=True):
            self.turns[state].answer = answer
        self._save()

    def _episode(self, state: State) -> Episode:
        """The seed is the one that `play_out` gives this opener."""
        history = self.history(state)
        return Episode(derive(SEED, history[0]["content"]), history)

    def _corpus_text(self, state: State) -> str:
        return " ".join(self.dialogues[state.opener].utterances[::2])

    def _save(self) -> None:
        lines = []
        for state, turn in sorted(self.turns.items()):
            source = self._corpus_text(state)
            texts = {role: text and with_pointers(text, source) for role, text in asdict(turn).items()}
            lines.append(json.dumps({"state": state.name, **texts}) + "\n")
        write_atomically(self._file, "".join(lines).encode())
