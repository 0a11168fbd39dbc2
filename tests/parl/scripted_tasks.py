"""Environments that the GRPO tests name on the command line."""

import asyncio

from parl.envs.messages import Step
from tests.helpers import user


class Relay:
    """Two turns. Only the second is paid, for saying the word that the first message named."""

    def tasks(self, split):
        return ["red", "blue"] * 8

    def start(self, task, seed):
        return Script([Step([user(task)]), Step([user("now")])], lambda reply: float(reply.split()[:1] == [task]))


class Script:
    def __init__(self, steps, score=len):
        self.steps, self.score = list(steps), score

    async def reset(self):
        return await self.step([])

    async def step(self, said):
        if not self.steps:
            reward = self.score(said[-1]["content"])
            return Step([], reward, "done", measures={"correct": reward})
        if isinstance(step := self.steps.pop(0), Exception):
            raise step
        return step or await asyncio.Event().wait()


class Scripts:
    """A task is a script's steps. None waits for ever."""

    def start(self, task, seed):
        return Script(task)
