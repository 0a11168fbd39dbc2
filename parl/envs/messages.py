"""Environments that deal in messages, for training the responder itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

# Each has a role and a content, and may have lists of `images`, `videos` or `audios`.
Messages = list[dict[str, Any]]


@dataclass
class Step:
    messages: Messages = field(default_factory=list)  # the environment's new ones
    reward: float = 0.0
    stop_reason: str = ""  # set when the episode is over
    prompt: str = ""  # for the next reply alone
    # Its `images`, `videos` or `audios` replace all of that kind in the conversation, from the next reply on.
    rollout_infos: dict[str, Any] = field(default_factory=dict)
    measures: dict[str, float] = field(default_factory=dict)  # logged, and not trained on
    average: bool = False  # on the last step: the episode's reward is its turns' mean, not their sum


class Environment(Protocol):
    """One episode."""

    async def reset(self) -> Step: ...

    async def step(self, said: Messages) -> Step:
        """`said` holds the agent's new messages. The last is its reply."""


class Environments(Protocol):
    """A kind of episode. It may also have `demonstrate(task)`, which gives the replies for a warm start."""

    def tasks(self, split: str) -> Sequence[Any]:
        """For train, validation or test."""

    def start(self, task: Any, seed: int) -> Environment: ...
