"""Whole held-out dialogues under the policy, no prompt, a random prompt and the best fixed prompt."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parl.comparison import Chooser, PromptTable, follow_chance, follow_policy, play_out, summarise
from parl.envs.world import World
from parl.files import write_json
from parl.prompts.sets import NONE
from parl.runs import Run
from parl.seeds import derive

log = logging.getLogger(__name__)

BASELINES = "baselines"


def check_policy(
    run: Run, world: World, validation: Sequence[str], openers: Sequence[str], seed: int
) -> dict[str, Any]:
    def play(name: str, choose: Chooser) -> list[dict[str, Any]]:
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

    def pick_fixed() -> str:
        log.info("Picking the best fixed prompt on %d validation dialogues", len(validation))
        table = PromptTable.of(world, play_out(world, validation, follow_chance(world), seed, every_prompt=True))
        return world.agent.space.names[table.best_fixed()]

    def cached(key: object, compute: Callable[[], Any]) -> Any:
        """Baselines cost the most, and do not change as the policy trains."""
        precision = world.agent.speaker.responder.precision
        path = run.folder / BASELINES / f"{derive(key, seed, precision, run.models, run.observation):016x}.json"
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
        return cached(("fixed", name, openers), lambda: play(f"always {name}", lambda episodes: [name] * len(episodes)))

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
