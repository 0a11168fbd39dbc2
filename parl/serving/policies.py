"""The policies that a server can hold: a run's, the one that always picks `none`, and one that it has learnt."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from parl.agent.agent import Agent, Decisions
from parl.core.history import Facts, History, as_history, spoken
from parl.errors import UserError
from parl.learners.bandit import DEFAULT_EXPLORE, Bandit
from parl.prompts.sets import NONE, text_to_send
from parl.prompts.spaces import ActionSpace, Choice
from parl.serving.long_texts import shortened
from parl.traffic.records import Arm
from reward_models.encoder import Encoder, Memory

EXPLORE_FROM_NOTHING = 0.4  # with no policy to lose, the first outcomes are worth more than the first replies
_RADIUS = 0.8  # of the circle on which prompts lie that have no run to give them points
WARM_UP = [as_history("Hello.")]


class Situation(NamedTuple):
    """What a request gives a policy to go by. Only a goal task's policy reads the case."""

    history: History
    case: Facts


@dataclass(frozen=True)
class Pick:
    """The prompt for one history, who chose it, and the chance that each prompt had."""

    arm: Arm
    choice: Choice
    action: list[float]
    probabilities: dict[str, float]

    @property
    def probability(self) -> float:
        """The chance that this prompt had."""
        return self.probabilities[self.choice.prompt]


class ServedPolicy(ABC):
    """One version of the policy. Call its methods on the thread of the models."""

    def __init__(self, prompts: Mapping[str, str], space: ActionSpace) -> None:
        self.prompts = dict(prompts)
        self.space = space

    @abstractmethod
    def pick(self, situations: Sequence[Situation], explore: float | None = None) -> list[Pick]:
        """Draw a prompt for each situation. Without `explore`, the policy explores as much as suits its kind."""

    def warm_up(self) -> None:
        """Load what picking needs, so that a fault shows now and the first request does not wait."""
        self.pick([Situation(history, {}) for history in WARM_UP])

    def check_case(self, situation: Situation) -> None:  # noqa: B027 (most policies take any)
        """Raise a `UserError` if the policy cannot be used with this case."""

    def text(self, name: str, situation: Situation) -> str:
        """Return what the responder is told under a prompt."""
        return text_to_send(self.prompts, name)

    def brief(self, case: Facts) -> str:
        """Return the system prompt of a goal task's case, or nothing."""
        return ""

    def pick_by_name(self, arm: Arm, name: str, probabilities: dict[str, float] | None = None) -> Pick:
        """Return the pick of a given prompt, which by default was certain. Its action is the prompt's own point."""
        point = self.space.points[self.space.names.index(name)]
        return Pick(arm, Choice(name), point.tolist(), probabilities or {name: 1.0})


class FixedPolicy(ServedPolicy):
    """A policy that has one prompt for each history, and explores by the toss of a coin. Learning starts from one."""

    usual_explore = 0.0

    @abstractmethod
    def decide(self, histories: Sequence[History], cases: Sequence[Facts] | None = None) -> Decisions:
        """Return the policy's own choices."""

    @abstractmethod
    def embed(self, histories: Sequence[History]) -> np.ndarray:
        """Return the embedding of each history's last message."""

    def prefer(self, histories: Sequence[History]) -> list[str]:
        """Return the names of the policy's own choices."""
        return self.decide(histories).names

    def pick(self, situations: Sequence[Situation], explore: float | None = None) -> list[Pick]:
        """Return the policy's own choices, with a share of them replaced by one of the other prompts."""
        explore = self.usual_explore if explore is None else explore
        choices, actions = self.decide([each.history for each in situations], [each.case for each in situations])
        return [self._toss(choice, action, explore) for choice, action in zip(choices, actions.tolist(), strict=True)]

    def _toss(self, own: Choice, action: list[float], explore: float) -> Pick:
        others = [name for name in self.space.names if name != own.prompt]
        chances = {own.prompt: 1 - explore} | dict.fromkeys(others, explore / len(others))
        probabilities = {name: chance for name, chance in chances.items() if chance}
        if random.random() < explore:
            return self.pick_by_name("explore", random.choice(others), probabilities)
        return Pick("policy", own, action, probabilities)


class RunPolicy(FixedPolicy):
    """The policy of a trained run."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent.prompts, agent.space)
        self._agent = agent

    def decide(self, histories: Sequence[History], cases: Sequence[Facts] | None = None) -> Decisions:
        """Return the agent's choices."""
        return self._agent.decide([shortened(history) for history in histories], cases=cases)

    def warm_up(self) -> None:
        """Load what picking needs. A goal task's policy cannot pick without a case, so only its encoder is tried."""
        if self._agent.task:
            self._agent.observe.features.describe(WARM_UP)
        else:
            super().warm_up()

    def check_case(self, situation: Situation) -> None:
        """Try each piece of a goal task, so that a faulty case is refused whichever prompt would be picked."""
        if self._agent.task:
            self._agent.task.features(situation.case, spoken(shortened(situation.history)))
            self.brief(situation.case)
            for name in self.prompts:
                self.text(name, situation)

    def text(self, name: str, situation: Situation) -> str:
        """Return a prompt's text, which a goal task fills in."""
        return self._agent.prompt_text(name, shortened(situation.history), situation.case)

    def brief(self, case: Facts) -> str:
        """Return the system prompt of a goal task's case, or nothing."""
        return self._agent.brief(case) if self._agent.task else ""

    def embed(self, histories: Sequence[History]) -> np.ndarray:
        """Return the embeddings that the agent's observation starts from, so that no text is encoded twice."""
        if self._agent.task:
            raise UserError(
                "--learn sees only the last message and no case, so it cannot improve a goal task's policy."
            )
        last_turns, _, _ = self._agent.observe.features.describe([shortened(history) for history in histories])
        return last_turns


class NonePolicy(FixedPolicy):
    """Where a server with no run starts. It loads no model until something is learnt."""

    usual_explore = EXPLORE_FROM_NOTHING

    def __init__(self, prompts: Mapping[str, str], load_encoder: Callable[[], Encoder]) -> None:
        angles = np.linspace(0, 2 * np.pi, len(prompts), endpoint=False)
        points = _RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
        super().__init__(prompts, ActionSpace("embedding", list(prompts), points, bounds=(1, 1)))
        self._memory = cache(lambda: Memory(load_encoder()))

    def decide(self, histories: Sequence[History], cases: Sequence[Facts] | None = None) -> Decisions:
        """Return `none` for each history."""
        rows = [self.space.names.index(NONE)] * len(histories)
        return Decisions([Choice(NONE)] * len(histories), self.space.points[rows])

    def embed(self, histories: Sequence[History]) -> np.ndarray:
        """Return the default sentence encoder's embeddings."""
        return self._memory()([history[-1]["content"] for history in histories])


class LearntPolicy(ServedPolicy):
    """A bandit that starts from a fixed policy's choices. Its weights are replaced as more is learnt."""

    def __init__(self, parent: FixedPolicy, bandit: Bandit) -> None:
        super().__init__(parent.prompts, parent.space)
        self.parent = parent
        self.bandit = bandit

    def pick(self, situations: Sequence[Situation], explore: float | None = None) -> list[Pick]:
        """Draw each prompt by the bandit's probabilities. `explore` is the share that is spread over all of them."""
        names = self.space.names
        histories = [each.history for each in situations]
        preferred = np.array([names.index(name) for name in self.parent.prefer(histories)])
        floor = DEFAULT_EXPLORE if explore is None else explore
        picks = []
        for chances in self.bandit.probabilities(self.parent.embed(histories), preferred, floor).tolist():
            (drawn,) = random.choices(names, chances)
            probabilities = {name: chance for name, chance in zip(names, chances, strict=True) if chance}
            picks.append(self.pick_by_name("policy", drawn, probabilities))
        return picks
