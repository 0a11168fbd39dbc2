"""Everything that `parl train` can be told. The dataclass is the command line, and is stored with the run."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from parl.errors import UserError
from seq2seq import is_remote


@dataclass(frozen=True)
class Settings:
    preset: Literal["quick", "full", "paper"] = "quick"
    """Sets the defaults shown here. quick takes minutes, full about an hour; paper is the 2022 system."""
    data: tuple[str, ...] = ()
    """Corpora whose openers start the dialogues: folders, or dailydialog, empathetic_dialogues, esconv, sample.
    Default: DailyDialog from data/ or the Hub, else the bundled sample."""
    total_timesteps: int = 12_000
    """Generated, scored replies to train on, counting those before a resume."""
    max_minutes: float | None = None
    """Stop training after this long, save, and evaluate."""
    seed: int = 0

    responder: str = "default"
    """A Hub id, a folder, openai:MODEL@BASE_URL, or default for the shipped one."""
    user: str | None = None
    """The model that plays the user. Default: the responder."""
    IO: bool = False
    """Be the user yourself, in the terminal: one dialogue at a time, no branching, and a save after every turn."""
    prompts: str = "default"
    """A YAML file of `name: text` lines, or a bundled set: default, paper."""
    action_space: Literal["embedding", "soft", "paper"] = "embedding"
    """embedding sends the nearest prompt; soft blends the two nearest, in a local model; paper is the 2022 one."""
    reward: str = "default"
    """default, user-mood, dyme-mse, dyme-weighted-mse, dyme-weighted-rmse, dyme-l1,
    or a sum: '0.7*default + 0.3*user-mood'."""
    reward_models: str = "default"
    """A folder from `parl fit_rewards`, or default for the shipped weights."""
    utterances: int = 10
    """The length of a dialogue, both sides counted."""
    temperature: float = 0.7
    max_new_tokens: int = 40
    repeat_penalty: float = 2.0
    """Against a small local model's loops: taken off the logit of a token that would repeat three in a row.
    Above 0, a question that was already asked is also left out."""
    precision: Literal["auto", "fp32", "int8", "bf16", "fp16"] = "auto"
    """auto is the fastest that the device has. The run records the choice, and is served with it wherever
    the device has it."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""
    cuda: bool = True
    """False keeps everything on the CPU."""

    learner: Literal["sac", "ridge"] = "sac"
    """ridge is a regression per prompt: the yardstick for SAC, and steadier on little data. It needs gamma 0."""
    envs: int = 64
    """Dialogues played at once."""
    branches: int = 4
    """Prompts tried at each state. 1 is stock SAC."""
    hidden: int = 64
    """The width of each network's two layers."""
    batch_size: int = 256
    learning_starts: int = 200
    updates_per_state: float = 0.5
    """Gradient steps for each state visited."""
    buffer_size: int = 200_000
    """Replies kept for replay."""
    gamma: float = 0.0
    tau: float = 0.005
    policy_lr: float = 2e-3
    q_lr: float = 1e-3
    alpha: float = 0.001
    """The entropy coefficient; with --autotune, its starting value."""
    autotune: bool = False

    autosaving_per: int = 2000
    """Timesteps between saves."""
    validation_dialogues: int = 48
    """Dialogues on which the best checkpoint and the best fixed prompt are picked."""
    eval_dialogues: int = 64
    """Held-out dialogues in the closing table; 0 skips it."""
    eval_split: Literal["test", "validation"] = "test"
    """Use validation while you try settings out, and test once at the end."""

    def drops_repeats(self, spec: str) -> bool:
        return self.repeat_penalty > 0 and not is_remote(spec)

    def checked(self) -> "Settings":
        """These settings with their consequences applied, or an error that names the flag."""
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not (low <= value <= high and math.isfinite(value)):
                bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise UserError(f"{flag(name)} must be {bounds}, not {value}.")
        if self.eval_dialogues == 1:
            raise UserError("--eval-dialogues must be 0, or at least 2 for an interval.")
        if self.learner == "ridge" and self.gamma:
            raise UserError("--learner ridge cannot look ahead. Use --gamma 0, or --learner sac.")
        if self.action_space == "soft" and is_remote(self.responder):
            raise UserError("--action-space soft blends logits, which a remote model does not give. Use embedding.")
        settings = self if self.cuda else replace(self, device="cpu")
        if not self.IO:
            return settings
        # A person gives tens of turns, not thousands.
        for_a_person = {"learning_starts": 10, "autosaving_per": 1, "updates_per_state": 20.0}
        untouched: dict[str, Any] = {k: v for k, v in for_a_person.items() if getattr(self, k) == getattr(Settings, k)}
        return replace(settings, envs=1, branches=1, **untouched)


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {},
    "full": {"total_timesteps": 120_000, "autosaving_per": 5000, "validation_dialogues": 200, "eval_dialogues": 300},
    "paper": {
        "total_timesteps": 1_000_000,
        "responder": "Adapting/dialogue_agent_nlplab2022",
        "user": "facebook/blenderbot-1B-distill",
        "prompts": "paper",
        "action_space": "paper",
        "reward": "dyme-mse",
        "envs": 1,
        "branches": 1,
        "hidden": 256,
        "learning_starts": 5000,
        "updates_per_state": 1.0,
        "buffer_size": 1_000_000,
        "gamma": 0.99,
        "policy_lr": 3e-4,
        "alpha": 0.2,
        "autotune": True,
        "autosaving_per": 100,
    },
}

# What a resume may change; anything else would make the stored experience mean something different.
CHANGEABLE = {
    "preset",
    "total_timesteps",
    "max_minutes",
    "autosaving_per",
    "eval_dialogues",
    "eval_split",
    "device",
    "cuda",
}

_POSITIVE = ("total_timesteps", "envs", "branches", "hidden", "batch_size", "buffer_size", "autosaving_per")
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys((*_POSITIVE, "validation_dialogues", "max_new_tokens"), (1, math.inf)),
    **dict.fromkeys(("learning_starts", "eval_dialogues", "temperature", "repeat_penalty"), (0, math.inf)),
    **dict.fromkeys(("tau", "policy_lr", "q_lr"), (1e-9, 1)),
    **dict.fromkeys(("alpha", "max_minutes", "updates_per_state"), (1e-9, math.inf)),
    "gamma": (0, 0.9999),  # dialogues are cut off and never terminate, so with 1 the values would grow for ever
    "utterances": (2, 200),
    "seed": (0, 2**32 - 1),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
