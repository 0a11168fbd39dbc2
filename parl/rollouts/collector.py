"""Running episodes concurrently, each on its own."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from parl.envs.messages import Environments, Messages, Step
from parl.errors import UserError
from parl.rollouts.actor import EpisodeAgent
from parl.rollouts.trajectory import Trajectory
from reward_models import RewardError
from reward_models.rewards import checked_call
from seq2seq import ModelError
from seq2seq.media import KINDS

MakeAgent = Callable[[int, bool], EpisodeAgent]  # from a seed, and whether to be greedy


class AgentStoppedError(Exception):
    """The agent cannot go on. Its text is the stop reason."""


class Collector:
    def __init__(
        self, environments: Environments, make_agent: MakeAgent, concurrency: int = 64, timeout: float = 600
    ) -> None:
        self._environments, self._make_agent = environments, make_agent
        self._slots, self._timeout = asyncio.Semaphore(concurrency), timeout

    async def arun_episode(self, task: Any, seed: int, greedy: bool = False) -> Trajectory:
        """An episode that fails or runs out of time comes back with its `error`.

        Only a fault of the set-up raises, since it would come again in every episode: a broken reward or model.
        """
        trajectory = Trajectory()
        async with self._slots:
            agent = self._make_agent(seed, greedy)
            try:
                async with asyncio.timeout(self._timeout) as clock:
                    await self._play(task, seed, agent, trajectory)
            except (RewardError, ModelError, UserError):
                raise
            except AgentStoppedError as error:
                trajectory.stop_reason, trajectory.error = str(error), repr(error.__cause__)
            except Exception as error:  # the environment's, a tool's or an agent's own code
                trajectory.stop_reason, trajectory.error = "timeout" if clock.expired() else "error", repr(error)
            finally:
                await agent.aclose()
        trajectory.samples = agent.samples
        return trajectory

    async def _play(self, task: Any, seed: int, agent: EpisodeAgent, trajectory: Trajectory) -> None:
        async def timed(part: str, work: Awaitable[Any]) -> Any:
            started = time.monotonic()
            try:
                return await work
            finally:
                trajectory.seconds[part] += time.monotonic() - started

        environment = self._environments.start(task, seed)
        step: Step = await timed("environment", environment.reset())
        while not step.stop_reason:
            trajectory.messages = _with_replaced_media(trajectory.messages + step.messages, step.rollout_infos)
            said = await timed("agent", agent.aact(trajectory.messages, step.prompt))
            trajectory.messages = trajectory.messages + said
            step = await timed("environment", environment.step(said))
            name = f"of {type(environment).__name__}"
            trajectory.rewards += checked_call(name, list, [step.reward]).tolist()
            trajectory.measures |= step.measures
        trajectory.messages += step.messages
        trajectory.stop_reason = step.stop_reason
        trajectory.reward = sum(trajectory.rewards) / (max(1, len(trajectory.rewards)) if step.average else 1)


def _with_replaced_media(messages: Messages, infos: dict[str, Any]) -> Messages:
    for kind in KINDS.keys() & infos.keys():
        if len(infos[kind]) != (held := sum(len(each.get(kind, ())) for each in messages)):
            raise UserError(
                f"rollout_infos gives {len(infos[kind])} {kind}, and the messages hold {held}. Give as many."
            )
        new = iter(infos[kind])
        messages = [each | {kind: [next(new) for _ in each[kind]]} if kind in each else each for each in messages]
    return messages
