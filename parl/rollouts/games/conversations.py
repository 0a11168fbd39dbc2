"""Games that start from a corpus: PARL's own dialogues, and single messages for a whole agent."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from parl.core import paths
from parl.core.flags import flag
from parl.core.history import Opener, as_history
from parl.core.plugins import import_named
from parl.corpora.loading import load_corpora
from parl.corpora.openers import mixed_openers
from parl.envs.conversation import Conversation, ConversationView
from parl.envs.messages import Messages, Step
from parl.errors import UserError
from parl.rewards.checking import checked_call
from parl.rewards.spec import NO_REWARD
from parl.rollouts.settings import GameSettings
from parl.runs.access import Access
from parl.runs.assembly import assemble_with
from parl.runs.folder import Run
from parl.runs.licence import rests_on_non_commercial
from parl.runs.model_names import folder_first
from parl.runs.models import ModelLoader
from parl.runs.scoring import RewardLoader
from parl.simulation.world import World
from parl.storage import layout
from seq2seq.thoughts import without_thoughts

_OVERRIDING = ("user", "reward", "dialogue_reward")  # GRPO's settings that replace those of the policy's run


class _FromCorpora:
    """Environments whose tasks are a corpus's opening messages."""

    def __init__(self, data: Sequence[str], split_seed: int) -> None:
        self._corpora = load_corpora(data, split_seed)
        self.fingerprint = [corpus.fingerprint for corpus in self._corpora]
        self.non_commercial = rests_on_non_commercial(corpus.name for corpus in self._corpora)

    def tasks(self, split: str) -> list[Opener]:
        """Return the openers of a split."""
        return mixed_openers(self._corpora, split)


class Dialogues(_FromCorpora):
    """`--env dialogue`: the simulation of `parl train`. By default its user is a frozen copy of the first model."""

    def __init__(self, settings: GameSettings, model: str, device: str, worker: Executor) -> None:
        run = Run.open(paths.SHIPPED_AGENT if settings.policy in (None, "default") else Path(str(settings.policy)))
        runs_data = () if run.is_shipped else run.settings.data.data
        split_seed = run.settings.data.split_seed if settings.split_seed is None else settings.split_seed
        super().__init__(settings.data or runs_data, split_seed)
        self.non_commercial |= bool(run.non_commercial)
        self._view = ConversationView(_world(run, settings, model, device), worker)

    def start(self, task: Opener, seed: int) -> Conversation:
        """Return a new dialogue."""
        return self._view.start(task, seed)


def _world(run: Run, game: GameSettings, model: str, device: str) -> World:
    """Return the simulation of the policy's run, with GRPO's model in place of its responder."""
    if run.settings.has_goal:
        raise UserError("GRPO's dialogues are open chat, and this policy was trained on a task with a goal.")
    given = {name: getattr(game, name) for name in _OVERRIDING if getattr(game, name)}
    if game.user:
        given["user"] = folder_first(game.user)
    settings = run.settings.changed(responder=folder_first(model), utterances=game.utterances, from_logs=False, **given)
    if settings.reward.reward == NO_REWARD and not settings.reward.dialogue_reward:
        raise UserError("--reward none needs a --dialogue-reward.")
    untrusted = [name for name in settings.naming_code() if name not in given]
    if untrusted:
        raise UserError(f"The policy's run names code, which opening a run never imports. Give {flag(untrusted[0])}.")
    unstored = [name for name in settings.naming_functions() if name in _OVERRIDING]
    if unstored:
        raise UserError(
            f"The policy was trained with a Python function, which is not stored. Give {flag(unstored[0])}."
        )

    models = ModelLoader(settings, Access(device, trust=True))  # so `default` is GRPO's, and not the run's own copy
    rewards = RewardLoader(models, run.folder / layout.REWARD_MODELS)
    world = assemble_with(replace(run, settings=settings), models, rewards, trained=bool(game.policy)).world
    world.reward  # noqa: B018  (a wrong one should fail now)
    return world


class SingleMessages(_FromCorpora):
    """`--env task`: one message. Whatever the agent then does, tools and all, is scored as one conversation."""

    def __init__(self, settings: GameSettings) -> None:
        spec = settings.dialogue_reward
        if not (settings.data and spec):
            raise UserError("--env task needs opening messages as --data, and a --dialogue-reward.")
        super().__init__(settings.data, settings.split_seed or 0)
        self._score = partial(checked_call, spec, import_named(spec, trust=True))

    def start(self, task: Opener, seed: int) -> "_SingleMessage":
        """Return a new episode."""
        return _SingleMessage(as_history(task), self._score)


@dataclass(frozen=True)
class _SingleMessage:
    opening: Messages
    score: Callable[[Sequence[Messages]], np.ndarray]

    async def reset(self) -> Step:
        return Step(self.opening)

    async def step(self, said: Messages) -> Step:
        said = [
            each | {"content": without_thoughts(each["content"])} if each["role"] == "assistant" else each
            for each in said
        ]
        (reward,) = await asyncio.to_thread(self.score, [self.opening + said])
        return Step([], float(reward), "finished")
