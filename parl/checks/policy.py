"""Whole held-out dialogues under the policy, no prompt, a random prompt and the best fixed prompt."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl.checks.cache import RunCache
from parl.comparison import Chooser, PromptTable, follow_chance, follow_policy, follow_prompt, play_out, summarise
from parl.envs.world import World
from parl.prompts.sets import NONE
from parl.runs import Run

log = logging.getLogger(__name__)

FINALISTS, SAMPLE_DIALOGUES = 3, 30


def check_policy(
    run: Run, world: World, validation: Sequence[str], openers: Sequence[str], seed: int
) -> dict[str, Any]:
    cached = RunCache(run, seed, world.agent.speaker.responder.precision)  # baselines outlast further training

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

    def pick_fixed() -> str:
        """Branching makes the short list. Those then play whole dialogues, where a prompt can tire by repetition."""
        log.info("Picking the best fixed prompt on %d validation dialogues", len(validation))
        table = PromptTable.of(world, play_out(world, validation, follow_chance(world), seed, every_prompt=True))
        finalists = [world.agent.space.names[index] for index in table.ranking()[:FINALISTS]]
        return max(finalists, key=lambda name: _mean_by_dialogue(play(name, follow_prompt(name), validation)).mean())

    def fixed(name: str) -> Any:
        return cached(("fixed", name, openers), lambda: play(f"always {name}", follow_prompt(name)))

    best_fixed = cached(("best", validation), pick_fixed)
    turns = {
        "policy": play("the policy", follow_policy(world)),
        "none": fixed(NONE),
        "random": cached(("random", openers), lambda: play("a random prompt", follow_chance(world))),
        "best_fixed": fixed(best_fixed),
    }
    rewards = {name: _mean_by_dialogue(rows) for name, rows in turns.items()}
    used = [turn["prompt"] for turn in turns["policy"]]
    samples = [turn for turn in turns["policy"] if turn["dialogue"] < SAMPLE_DIALOGUES]
    return summarise(rewards, used, world.agent.space.names, best_fixed) | {
        "comparison": "whole dialogues",
        "samples": sorted(samples, key=lambda turn: turn["dialogue"]),
    }


def _mean_by_dialogue(turns: list[dict[str, Any]]) -> np.ndarray:
    dialogues = [turn["dialogue"] for turn in turns]
    return np.bincount(dialogues, [turn["reward"] for turn in turns]) / np.bincount(dialogues)
