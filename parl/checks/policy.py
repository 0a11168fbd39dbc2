"""Whole held-out dialogues under the policy, no prompt, a random prompt and the best fixed prompt."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from parl import __version__, paths
from parl.comparison import Chooser, PromptTable, follow_chance, follow_policy, play_out, summarise
from parl.envs.world import World
from parl.files import write_json
from parl.prompts.sets import NONE
from parl.runs import Run
from parl.seeds import derive
from parl.settings import CHANGEABLE

log = logging.getLogger(__name__)

BASELINES = "baselines"
FINALISTS = 3


def check_policy(
    run: Run, world: World, validation: Sequence[str], openers: Sequence[str], seed: int
) -> dict[str, Any]:
    cache = (paths.DEFAULT_RUN.parent if run.folder == paths.SHIPPED_AGENT else run.folder) / BASELINES
    settings = {name: value for name, value in asdict(run.settings).items() if name not in CHANGEABLE}
    precision = world.agent.speaker.responder.precision
    conditions = __version__, seed, precision, settings, run.prompts, run.models, run.current_weights()

    def play(name: str, choose: Chooser, openers: Sequence[str] = openers) -> list[dict[str, Any]]:
        log.info("Playing %d dialogues: %s", len(openers), name)
        return [
            {
                "dialogue": number,
                "user": episode.history[-1]["content"],
                "prompt": b.prompt,
                "reply": b.reply,
                "reward": b.reward,
            }
            for number, episode, (b,) in play_out(world, openers, choose, seed)
        ]

    def always(name: str) -> Chooser:
        return lambda episodes: [name] * len(episodes)

    def pick_fixed() -> str:
        """Branching makes the short list. Those then play whole dialogues, where a prompt can tire by repetition."""
        log.info("Picking the best fixed prompt on %d validation dialogues", len(validation))
        table = PromptTable.of(world, play_out(world, validation, follow_chance(world), seed, every_prompt=True))
        finalists = [world.agent.space.names[index] for index in table.ranking()[:FINALISTS]]
        return max(finalists, key=lambda name: _mean_by_dialogue(play(name, always(name), validation)).mean())

    def cached(key: object, compute: Callable[[], Any]) -> Any:
        """Baselines cost the most, and do not change as the policy trains."""
        path = cache / f"{derive(key, conditions):016x}.json"
        try:
            return json.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            value = compute()
        try:
            write_json(path, value)
        except OSError as error:
            log.warning("The baselines are not cached: %s", error)
        return value

    def fixed(name: str) -> Any:
        return cached(("fixed", name, openers), lambda: play(f"always {name}", always(name)))

    best_fixed = cached(("best", validation), pick_fixed)
    turns = {
        "policy": play("the policy", follow_policy(world)),
        "none": fixed(NONE),
        "random": cached(("random", openers), lambda: play("a random prompt", follow_chance(world))),
        "best_fixed": fixed(best_fixed),
    }
    rewards = {name: _mean_by_dialogue(rows) for name, rows in turns.items()}
    used = [turn["prompt"] for turn in turns["policy"]]
    return summarise(rewards, used, world.agent.space.names, best_fixed) | {"comparison": "whole dialogues"}


def _mean_by_dialogue(turns: list[dict[str, Any]]) -> np.ndarray:
    dialogues = [turn["dialogue"] for turn in turns]
    return np.bincount(dialogues, [turn["reward"] for turn in turns]) / np.bincount(dialogues)
