"""One turn of many dialogues: replies under the given prompts, the user's answers, and the rewards."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from parl.agent import Agent, load_speaker
from parl.envs.users import SimulatedUser, User
from parl.errors import UserError
from parl.history import History, message
from parl.prompts.spaces import Choice
from parl.rewards import RewardFunction
from parl.runs import Run
from parl.seeds import derive
from parl.speech import is_farewell


@dataclass(frozen=True)
class Episode:
    seed: int  # with the turn, the role and the attempt, this decides all of its sampling
    history: History

    @property
    def turn_seed(self) -> int:
        return derive(self.seed, len(self.history))


@dataclass
class Branch:
    """What came of one prompt at one state."""

    prompt: str
    reply: str
    user_turn: str = ""  # empty if the user was not asked, or had nothing to say
    reward: float = 0.0
    parts: dict[str, float] = field(default_factory=dict)

    def after(self, episode: Episode) -> Episode:
        turns = [message("assistant", self.reply)] + [message("user", self.user_turn)] * bool(self.user_turn)
        return Episode(episode.seed, episode.history + turns)


@dataclass
class World:
    agent: Agent
    user: User
    reward: RewardFunction
    utterances: int = 10

    @classmethod
    def from_run(cls, run: Run, device: str = "auto", trained: bool = True) -> "World":
        agent, settings = Agent.from_run(run, device, trained), run.settings
        speaker = agent.speaker if settings.user in (None, settings.responder) else load_speaker(run, "user", device)
        return cls(agent, SimulatedUser(speaker), agent.reward, settings.utterances)

    def start(self, opener: str, seed: int) -> Episode:
        return Episode(seed, [message("user", self.user.open(opener))])

    def is_over(self, episode: Episode) -> bool:
        last = episode.history[-1]
        return len(episode.history) >= self.utterances or last["role"] != "user" or is_farewell(last["content"])

    def play(
        self, episodes: Sequence[Episode], prompts: Sequence[Sequence[Choice]], answer_all: bool = False
    ) -> list[list[Branch]]:
        """Try each episode's prompts. The dialogue goes on from the first, so by default only that gets an answer.

        Siblings share their random numbers, so they differ by the prompt and as little as possible by chance.
        """
        rows = [(episode, choice) for episode, tried in zip(episodes, prompts, strict=True) for choice in tried]
        histories, choices = [episode.history for episode, _ in rows], [choice for _, choice in rows]
        seeds = [episode.turn_seed for episode, _ in rows]
        replies = self.agent.speak(histories, choices, seeds)
        branches = list(map(Branch, (choice.prompt for choice in choices), replies))
        starts = np.cumsum([0, *map(len, prompts)]).tolist()

        if answer_all or self.reward.needs_user_turn:
            asked = list(range(len(rows)))
        else:
            asked = [row for row in starts[:-1] if len(histories[row]) + 2 < self.utterances]
        if asked := [row for row in asked if replies[row]]:
            answers = self.user.answer(
                [branches[row].after(rows[row][0]).history for row in asked], [seeds[r] for r in asked]
            )
            for row, answer in zip(asked, answers, strict=True):
                branches[row].user_turn = answer

        scores = self.reward(histories, replies, [branch.user_turn for branch in branches])
        totals = np.array(scores.total, float)
        if totals.shape != (len(rows),) or not np.isfinite(totals).all():
            raise UserError(
                f"The reward '{self.reward.name}' must give one finite number for each reply. Mend it and resume."
            )
        for row, branch in enumerate(branches):
            branch.reward = float(totals[row])
            branch.parts = {name: float(values[row]) for name, values in scores.parts.items()}
        return [branches[start:end] for start, end in zip(starts, starts[1:], strict=False)]
