"""Demonstrations as samples, for supervised learning before GRPO."""

from typing import Any

from parl.envs.messages import Environments
from parl.errors import UserError
from parl.rollouts.actor import Actor
from parl.rollouts.clients import Sampled
from parl.rollouts.collector import Collector
from parl.rollouts.trajectory import Trajectory
from seq2seq.continuation import Continuer
from seq2seq.tokens import TokenRequest


class _Script:
    """A model client that says given replies."""

    def __init__(self, replies: list[list[int]]) -> None:
        self._replies = replies

    async def agenerate(self, request: TokenRequest) -> Sampled:
        ids = self._replies.pop(0)
        return Sampled(ids, [0.0] * len(ids), 0, True)


async def demonstration(environments: Environments, tokens: Continuer, task: Any, seed: int) -> Trajectory:
    if not hasattr(environments, "demonstrate"):
        raise UserError("This environment has no demonstrations. Leave out --warm-start.")
    actor = Actor(_Script(list(map(tokens.target, environments.demonstrate(task)))), tokens, seed)
    return await Collector(environments, lambda *_: actor).arun_episode(task, seed)
