"""The GRPO loop: collect groups, update, validate, save; and at the end compare with where it started."""

import asyncio
import json
import logging
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from parl import runs
from parl.console import progress_bar
from parl.errors import UserError
from parl.files import locked, write_atomically, write_json
from parl.licence import rests_on_non_commercial
from parl.optimizers import optimizer_state, restore_optimizer
from parl.rollouts.closing import closing_table
from parl.rollouts.settings import CHANGEABLE, GrpoSettings
from parl.rollouts.source import LocalSource, Source, load_adapted, load_environments, model_spec
from parl.rollouts.trajectory import Trajectory
from parl.rollouts.update import Example, Updater, examples_of
from parl.rollouts.warm_start import demonstration
from parl.runs import Tensors
from parl.seeds import derive
from parl.settings import flag
from seq2seq import CARD
from seq2seq.continuation import Continuer

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
EPISODES, SAVE_SECONDS, WARM_START_RATE = "episodes.jsonl", 60, 1e-3


@dataclass
class Progress:
    warm_steps: int = 0
    step: int = 0  # also the version of the weights
    groups_started: int = 0
    validated_step: int | None = None
    best_step: int = 0
    best_reward: float | None = None
    counts: dict[str, int] = field(default_factory=dict)  # of stop reasons, and of stale episodes


def train(folder: Path, settings: GrpoSettings) -> dict[str, Any]:
    """Train or resume the adapter in `folder`."""
    with locked(folder), ExitStack() as stack:
        return asyncio.run(Trainer(folder, settings.checked(), stack).run())


class Trainer:
    def __init__(self, folder: Path, settings: GrpoSettings, stack: ExitStack) -> None:
        self._folder, self._settings, self.progress = folder, settings, Progress()
        self._worker = ThreadPoolExecutor(1)  # all local models take turns, since each uses every core
        stack.callback(self._worker.shutdown, cancel_futures=True)
        self._environments = load_environments(settings, self._worker)
        self._tasks = {split: self._environments.tasks(split) for split in ("train", "validation", "test")}
        self._identity = json.loads(json.dumps({k: v for k, v in asdict(settings).items() if k not in CHANGEABLE}))
        self._identity["data"] = getattr(self._environments, "fingerprint", None)
        for name in ("model", "policy", "user", "grader"):
            if (spec := getattr(settings, name)) and Path(spec).is_dir():
                self._identity[name] = f"weights {runs.fingerprint(Path(spec))}"
        stored = self._read_checkpoint()
        self._model = load_adapted(settings)
        self._updater = Updater(
            self._model, settings.learning_rate, settings.temperature, settings.chunk_tokens, settings.device
        )
        self._kept = {"start": self._model.tensors(), "best": self._model.tensors()}
        if stored:
            self._restore(*stored)
        self._source: Source
        if settings.workers:
            from parl.rollouts.cluster import connected
            from parl.rollouts.workers import RaySource

            self._source = RaySource(stack.enter_context(connected(settings.ray_address)), settings, folder)
        else:
            self._source = LocalSource(settings, folder, self._worker, self._environments)
        self._writer = stack.enter_context(SummaryWriter(str(folder / runs.LOGS), purge_step=self.progress.step + 1))
        self._saved_at = time.monotonic()
        self._under_way: list[asyncio.Future[list[Trajectory]]] = []

    async def run(self) -> dict[str, Any]:
        settings, progress = self._settings, self.progress
        try:
            await self._warm_start()
            await self._source.set_weights(self._model.tensors(), progress.step)
            if progress.validated_step is None:
                await self._validate()
            await self._steps()
            if progress.validated_step != progress.step:
                await self._validate()
        finally:
            for group in self._under_way:
                group.cancel()
            await asyncio.wrap_future(self._worker.submit(self._save))  # after any update that is under way
            log.info("Saved %s at step %d. The same command resumes it.", self._folder, progress.step)
        result = {"steps": progress.step, "best_step": progress.best_step, "counts": progress.counts}
        if tasks := self._tasks["test"][: settings.test_episodes]:
            played: dict[str, list[Trajectory]] = {}
            for name, kept in (("start", "start"), ("trained", "best")):
                await self._source.set_weights(self._kept[kept], progress.step + len(played) + 1)
                played[name] = await self._held_out(tasks)
            result |= closing_table(played, tasks, self._environments, self._tasks["validation"])
        write_json(self._folder / runs.RESULTS, result)
        return result

    async def _steps(self) -> None:
        settings, progress = self._settings, self.progress
        deadline = time.monotonic() + 60 * (settings.max_minutes or np.inf)
        with progress_bar("GRPO", settings.steps, progress.step) as show:
            while progress.step < settings.steps and time.monotonic() < deadline:
                groups = await self._collect()
                figures = await asyncio.wrap_future(self._worker.submit(self._update, groups)) | _summary(groups)
                await self._source.set_weights(self._model.tensors(), progress.step)
                self._log(figures, "train")
                show(progress.step, f"reward {figures['reward']:.3f}")
                if progress.step % settings.validate_every == 0:
                    await self._validate()
                self._save_if_due()

    def _update(self, groups: Sequence[Sequence[Trajectory]]) -> dict[str, float]:
        figures = self._updater.step(examples_of(groups))
        self.progress.step += 1
        return figures

    async def _collect(self) -> list[list[Trajectory]]:
        """The first groups to finish. Others run on, and are used later unless they are stale by then."""
        settings, progress, counts = self._settings, self.progress, Counter(self.progress.counts)
        while len(self._under_way) < settings.groups * (1 + bool(settings.staleness)):
            seed, tasks = derive(settings.seed, "group", progress.groups_started), self._tasks["train"]
            self._under_way.append(
                asyncio.ensure_future(self._source.group(tasks[seed % len(tasks)], seed, settings.group_size))
            )
            progress.groups_started += 1
        while len(done := [group for group in self._under_way if group.done()]) < settings.groups:
            await asyncio.wait(set(self._under_way) - set(done), return_when=asyncio.FIRST_COMPLETED)
        taken = done[: settings.groups]
        self._under_way = [group for group in self._under_way if group not in taken]
        played = [trajectory for group in taken for trajectory in group.result()]
        self._note(played)
        counts.update(trajectory.stop_reason for trajectory in played)
        counts["stale"] += sum(each.staleness(progress.step) > settings.staleness for each in played)
        progress.counts = dict(counts)
        return [
            [each for each in group.result() if not each.error and each.staleness(progress.step) <= settings.staleness]
            for group in taken
        ]

    async def _warm_start(self) -> None:
        settings, progress = self._settings, self.progress
        if progress.warm_steps >= settings.warm_start:
            return
        tokens, tasks = Continuer(self._model.local, settings.max_new_tokens or 0), self._tasks["train"]
        with progress_bar("Warm start", settings.warm_start, progress.warm_steps) as show:
            while progress.warm_steps < settings.warm_start:
                seeds = (derive(settings.seed, "warm", progress.warm_steps, n) for n in range(settings.groups))
                shown = [await demonstration(self._environments, tokens, tasks[s % len(tasks)], s) for s in seeds]
                self._updater.optimizer.param_groups[0]["lr"] = WARM_START_RATE * (
                    1 - progress.warm_steps / settings.warm_start
                )
                self._updater.step([Example(sample, 1) for each in shown for sample in each.samples], imitate=True)
                progress.warm_steps += 1
                show(progress.warm_steps, "")
                if progress.warm_steps < settings.warm_start:
                    self._save_if_due()
                    await asyncio.sleep(0)  # where Ctrl-C can land
        self._updater.optimizer.param_groups[0]["lr"] = settings.learning_rate
        self._updater.optimizer.state.clear()
        self._kept["start"] = self._model.tensors()

    async def _held_out(self, tasks: Sequence[Any]) -> list[Trajectory]:
        groups = (self._source.group(task, derive("held out", n), 1, greedy=True) for n, task in enumerate(tasks))
        _report_failures(played := [trajectory for (trajectory,) in await asyncio.gather(*groups)])
        lowest = min(0, *(each.reward for each in played))
        return [replace(each, reward=lowest) if each.error else each for each in played]  # failing must not pay

    async def _validate(self) -> None:
        played, progress = (
            await self._held_out(self._tasks["validation"][: self._settings.validation_episodes]),
            self.progress,
        )
        self._log(figures := _summary([played], training=False), "validation")
        if progress.best_reward is None or figures["reward"] >= progress.best_reward:
            self._kept["best"], progress.best_step, progress.best_reward = (
                self._model.tensors(),
                progress.step,
                figures["reward"],
            )
        progress.validated_step = progress.step
        self._save()

    def _note(self, played: Sequence[Trajectory]) -> None:
        """The latest step's episodes, to be read."""
        shown = ("stop_reason", "error", "reward", "rewards", "seconds")
        lines = (
            {name: getattr(each, name) for name in shown}
            | {"messages": [[m["role"], m["content"]] for m in each.messages]}
            for each in played
        )
        write_atomically(self._folder / EPISODES, "".join(json.dumps(line) + "\n" for line in lines).encode())
        _report_failures(played)

    def _log(self, figures: dict[str, float], section: str) -> None:
        counts = {f"episodes/{name}": count for name, count in self.progress.counts.items()}
        for name, value in ({f"{section}/{name}": value for name, value in figures.items()} | counts).items():
            self._writer.add_scalar(name, value, self.progress.step)

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self._save()

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        parts = self._kept | {"latest": self._model.tensors(), "optimizer": optimizer_state(self._updater.optimizer)}
        state = {"format_version": FORMAT_VERSION, "settings": self._identity, "progress": asdict(self.progress)}
        runs.write_tensors(self._folder / runs.CHECKPOINT, runs.joined(parts), state)
        restricted = getattr(self._environments, "non_commercial", False)
        restricted |= rests_on_non_commercial(cards=[Path(model_spec(self._settings), CARD)])
        self._model.save(self._folder, self._kept["best"], settings=self._identity, non_commercial=restricted)
        self._writer.flush()

    def _read_checkpoint(self) -> tuple[Tensors, Any] | None:
        if not (path := self._folder / runs.CHECKPOINT).exists():
            if any(self._folder.glob("*.safetensors")):
                raise UserError(f"{self._folder} holds weights, and no checkpoint to resume from. Give another --out.")
            return None
        tensors, state = runs.read_tensors(path)
        if not isinstance(state, dict) or "progress" not in state or state["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} is of another command, or of a newer PARL. Give another --out, or upgrade.")
        stored = state["settings"]
        if changed := [
            f"{flag(k)} is {v}, and was {stored[k]}" for k, v in self._identity.items() if stored.get(k, v) != v
        ]:
            raise UserError(f"Cannot resume {self._folder}: {'; '.join(changed)}. To start anew, give another --out.")
        return tensors, state

    def _restore(self, tensors: Tensors, state: dict[str, Any]) -> None:
        self._kept = {name: runs.part(tensors, name) for name in self._kept}
        self._model.load(runs.part(tensors, "latest"))
        restore_optimizer(self._updater.optimizer, runs.part(tensors, "optimizer"))
        self.progress = Progress(**state["progress"])
        log.info("Resuming %s at step %d.", self._folder, self.progress.step)


def _report_failures(played: Sequence[Trajectory]) -> None:
    if errors := [each.error for each in played if each.error]:
        if len(errors) == len(played):
            raise UserError(f"All {len(played)} episodes failed, the first with {errors[0]}. Mend that and resume.")
        log.warning("%d of %d episodes failed, the first with %s.", len(errors), len(played), errors[0])


def _summary(groups: Sequence[Sequence[Trajectory]], training: bool = True) -> dict[str, float]:
    """An episode that lacks a measure has 0 for it."""
    episodes = [trajectory for group in groups for trajectory in group] or [Trajectory()]
    figures: dict[str, Any] = {
        "reward": [each.reward for each in episodes],
        "turns": [len(each.rewards) for each in episodes],
    }
    figures |= {name: [each.measures.get(name, 0) for each in episodes] for one in episodes for name in one.measures}
    if training:
        figures["groups_with_equal_rewards"] = [len({each.reward for each in group}) < 2 for group in groups]
    return {name: float(np.mean(values)) for name, values in figures.items()}
