"""The training loop: step, log, save, and at the end compare with the baselines."""

import logging
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from parl import runs
from parl.checks.policy import check_policy
from parl.comparison import (
    Chooser,
    PromptTable,
    Turn,
    first_dialogues,
    follow_chance,
    follow_policy,
    held_out,
    paired_by_opener,
    play_out,
    rewards_per_turn,
    summarise,
    transcripts,
    turn_record,
)
from parl.console import progress_bar
from parl.corpora.loading import mixed_openers
from parl.envs.dialogue import DialogueVecEnv
from parl.envs.users import Person
from parl.envs.world import Branch, World
from parl.errors import UserError
from parl.files import locked, write_atomically, write_json
from parl.history import Opener
from parl.policy import Policy
from parl.runs import Run
from parl.sac.branching import BranchingSAC
from parl.sac.learner import PromptSAC
from parl.sac.notes import note_time_left, note_usage
from parl.sac.preparing import prepare
from parl.sac.ridge import RidgeLearner
from parl.settings import Settings
from seq2seq.ledger import BudgetSpentError

log = logging.getLogger(__name__)

SLOW_SAVE_SECONDS, FORECAST_AFTER_SECONDS = 1, 20


def train(folder: Path, settings: Settings, trust: bool = True) -> dict[str, Any] | None:
    """Train or resume the run in `folder`. Returns the closing comparison, unless `eval_dialogues` is 0."""
    with locked(folder):
        run, world, corpora = prepare(folder, settings, trust)
        openers = {
            split: mixed_openers(corpora, split, settings.from_logs) for split in ("train", "validation", "test")
        }
        if not openers["validation"] or (settings.eval_dialogues and len(openers[settings.eval_split]) < 2):
            raise UserError(
                f"This needs 1 validation dialogue, and 2 {settings.eval_split} dialogues for an interval, that open "
                "unlike any training dialogue. Add some, or use --from-logs, or --eval-dialogues 0."
            )
        trainer = Trainer(run, world, openers)
        try:
            trainer.train()
            return trainer.evaluate() if settings.eval_dialogues else None
        except BudgetSpentError as stop:
            log.warning("Stopped. %s", stop)
            return None
        finally:
            note_usage(world)


class Trainer:
    def __init__(self, run: Run, world: World, openers: Mapping[str, Sequence[Opener]]) -> None:
        self.run, self.world, self.openers = run, world, openers
        self.settings = settings = run.settings
        training_world = replace(world, user=Person()) if settings.IO else world
        # A person answers every reply, the last one too; otherwise only a learner that looks ahead needs that.
        lookahead = settings.gamma > 0 or settings.IO
        self.env = DialogueVecEnv(
            training_world, openers["train"], settings.envs, settings.seed, settings.branches, lookahead
        )
        sac = BranchingSAC if self.env.branches > 1 else PromptSAC
        self.learner = RidgeLearner(self.env, settings) if settings.learner == "ridge" else sac(self.env, settings)
        self.validation: PromptTable | None = None
        self.best, self.best_score = self.learner.export(), -np.inf
        self.seconds = 0.0
        self.worker_states: dict[str, Any] = {}  # each worker's dialogues under way
        if (run.folder / runs.CHECKPOINT).exists():
            self._restore()
            log.info("Resuming %s at timestep %d.", run.folder, self.learner.num_timesteps)
        elif (run.folder / runs.POLICY).exists():
            raise UserError(f"{run.folder} has a policy but no checkpoint to resume from. Train in another --run-dir.")
        run.write_config()

    def train(self) -> None:
        settings, learner = self.settings, self.learner
        if learner.num_timesteps < settings.total_timesteps:
            (self.run.folder / runs.RESULTS).unlink(missing_ok=True)  # it describes the policy about to be replaced
        with ExitStack() as stack:
            if settings.IO:  # a bar would draw over the typing, and Ctrl-C must end the wait for input at once
                show, interrupted = None, threading.Event()
            else:
                if not settings.whole_dialogues:
                    self._validation_table()
                show = stack.enter_context(
                    progress_bar("Training", 1, learner.num_timesteps / settings.total_timesteps)
                )
                interrupted = stack.enter_context(_deferred_interrupt())
            writer = stack.enter_context(
                SummaryWriter(str(self.run.folder / runs.LOGS), purge_step=learner.num_timesteps + 1)
            )
            try:
                for done, reward in self._steps(writer, self._stepper(stack)):
                    if interrupted.is_set():
                        raise KeyboardInterrupt
                    if show:
                        show(done, f"{learner.num_timesteps:,} replies, reward {reward:.3f}")
            except (KeyboardInterrupt, ValueError):
                # Also when a model or a reward fails: those raise before the step has touched the learner.
                if learner.num_timesteps:
                    self.save(writer)
                    log.info("Saved at timestep %d. Run the same command to resume.", learner.num_timesteps)
                raise
            self.save(writer)
        log.info(
            "Trained %s to timestep %d in %.1f minutes.", self.run.folder, learner.num_timesteps, self.seconds / 60
        )
        if learner.num_timesteps <= settings.learning_starts:
            log.warning("The policy is still untrained: learning starts after timestep %d.", settings.learning_starts)

    def _stepper(self, stack: ExitStack) -> Callable[[], list[Branch]]:
        """It gives the learner one more turn of a batch of dialogues, and returns the branches that were followed."""
        learner = self.learner

        def here() -> list[Branch]:
            learner.step()
            return [group[0] for group in self.env.latest]

        def from_a_worker() -> list[Branch]:
            learner.absorb(experience := workers.collect(learner.behaviour(), learner.num_timesteps))
            return experience.followed

        if not self.settings.workers or learner.num_timesteps >= self.settings.total_timesteps:
            return here
        from parl.rollouts.cluster import connected
        from parl.sac.workers import Workers

        ray = stack.enter_context(connected(self.settings.ray_address))
        workers = stack.enter_context(closing(Workers(ray, self.run, list(self.openers["train"]), self.worker_states)))
        return from_a_worker

    def _steps(self, writer: SummaryWriter, step: Callable[[], list[Branch]]) -> Iterator[tuple[float, float]]:
        """Step and autosave until a limit is reached. Yields the share done and the step's mean reward."""
        settings, learner = self.settings, self.learner
        began, limit = time.monotonic(), 60 * (settings.max_minutes or np.inf)
        saved_at, next_save_allowed = learner.num_timesteps, began
        done = first = learner.num_timesteps / settings.total_timesteps
        durations, forecast = deque[float](maxlen=50), not settings.IO  # the first also loads and compiles
        while done < 1:
            started = time.monotonic()
            followed = step()
            now, reward = time.monotonic(), self._log(writer, followed)
            self.seconds += now - started
            if learner.num_timesteps - saved_at >= settings.autosaving_per and now >= next_save_allowed:
                self.save(writer)
                saved_at, took = learner.num_timesteps, time.monotonic() - now
                # A large replay buffer at a short interval would otherwise spend the run on saving.
                next_save_allowed = now + 20 * took * (took > SLOW_SAVE_SECONDS)
            durations.append(now - started)
            if forecast and len(durations) > 2 and now - began > FORECAST_AFTER_SECONDS:
                forecast = False
                note_time_left(
                    settings,
                    learner.num_timesteps,
                    settings.envs * self.env.branches / float(np.mean(list(durations)[1:])),
                )
            done = min(
                1, max(learner.num_timesteps / settings.total_timesteps, first + (1 - first) * (now - began) / limit)
            )
            yield done, reward

    def evaluate(self) -> dict[str, Any]:
        settings, world, split = self.settings, self.world, self.settings.eval_split
        world.agent.policy, names = self.best, world.agent.space.names
        openers = held_out(self.openers[split], split, settings.validation_dialogues, settings.eval_dialogues)
        if settings.whole_dialogues:
            summary = check_policy(
                self.run, world, self.openers["validation"][: settings.validation_dialogues], openers, 0
            )
            samples = summary.pop("samples")
        else:
            best_fixed = names[self._validation_table().ranking()[0]]
            turns = list(self._play("Evaluating", openers, follow_policy(world)))
            rewards, used = rewards_per_turn(world, turns, best_fixed), [turn.branches[0].prompt for turn in turns]
            summary = summarise(rewards, used, names, best_fixed) | {"comparison": "per-turn", "gamma": settings.gamma}
            summary["by_dialogue"], samples = (
                paired_by_opener(openers, rewards),
                first_dialogues(map(turn_record, turns)),
            )
        summary |= {"split": split, "timesteps": self.learner.num_timesteps}
        write_json(self.run.folder / runs.RESULTS, summary)
        write_atomically(self.run.folder / runs.SAMPLES, transcripts(samples).encode())
        del summary["by_dialogue"]
        return summary

    def save(self, writer: SummaryWriter | None = None) -> None:
        """The checkpoint holds the latest state; policy.safetensors holds the best policy so far."""
        policy, score = self.learner.export(), -np.inf
        if self.validation is not None and self.learner.num_timesteps > self.settings.learning_starts:
            score = self.validation.score(policy, self.world.agent.space)
            if writer:
                writer.add_scalar("validation/reward", score, self.learner.num_timesteps)
        # The table scores single turns, so it cannot judge a policy that gives up reward now for more later.
        if score >= self.best_score or self.settings.gamma > 0 or self.settings.IO:
            self.best, self.best_score = policy, float(score)
        parts = {"learner": self.learner.state(), "best": self.best.tensors}
        parts["validation"] = asdict(self.validation) if self.validation else {}
        state = {
            "env": self.env.state(),
            "best_score": self.best_score,
            "seconds": self.seconds,
            "workers": self.worker_states,
        }
        runs.write_tensors(self.run.folder / runs.CHECKPOINT, runs.joined(parts), state)
        runs.write_tensors(self.run.folder / runs.POLICY, self.best.tensors)
        if writer:
            shown = (f"{m['role']}: {m['content']}" for episode in self.env.episodes[:1] for m in episode.history)
            writer.add_text("dialogue", "\n\n".join(shown), self.learner.num_timesteps)
            writer.flush()

    def _restore(self) -> None:
        path = self.run.folder / runs.CHECKPOINT
        tensors, state = runs.read_tensors(path)
        part = partial(runs.part, tensors)
        try:
            self.learner.restore(part("learner"))
            self.env.restore(state["env"])
            self.best, self.best_score = Policy(part("best"), self.world.agent.space), state["best_score"]
            self.validation = PromptTable(**part("validation")) if part("validation") else None
            self.seconds, self.worker_states = state["seconds"], state["workers"]
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise runs.damaged(path, f"it does not belong to this run: {error!r}") from error
        if self.settings.IO:
            self.env.episodes = []  # the person cannot be expected to pick up mid-dialogue

    def _validation_table(self) -> PromptTable:
        if self.validation is None:
            openers = self.openers["validation"][: self.settings.validation_dialogues]
            self.validation = PromptTable.of(self.world, self._play("Validation", openers, follow_chance(self.world)))
        return self.validation

    def _play(self, title: str, openers: Sequence[Opener], choose: Chooser) -> Iterator[Turn]:
        logged = sum(1 if isinstance(each, str) else (len(each) + 1) // 2 for each in openers)
        with progress_bar(title, len(openers) * (self.settings.utterances // 2) if self.world.user else logged) as show:
            for count, turn in enumerate(play_out(self.world, openers, choose, every_prompt=True), 1):
                show(count, f"every prompt at each turn of {len(openers)} dialogues")
                yield turn

    def _log(self, writer: SummaryWriter, followed: list[Branch]) -> float:
        use = Counter(branch.prompt for branch in followed)
        figures: dict[str, Any] = {"reward/total": np.mean([branch.reward for branch in followed])}
        figures |= {
            f"reward/{name}": np.mean([branch.parts[name] for branch in followed]) for name in followed[0].parts
        }
        figures |= {f"prompt_use/{name}": use[name] / len(followed) for name in self.world.agent.space.names}
        figures |= {f"sampling/{name}": count for name, count in self.world.counts().items()}
        for name, value in (figures | self.learner.figures()).items():
            writer.add_scalar(name, value, self.learner.num_timesteps)
        return float(figures["reward/total"])


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C lets the step finish, so that what is saved is whole. The second stops at once, unsaved."""
    interrupted = threading.Event()

    def note(*_: object) -> None:
        if interrupted.is_set():
            raise SystemExit(130)
        interrupted.set()

    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return
    previous: Callable | int | None = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
