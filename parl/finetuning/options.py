"""The options of `parl finetune`. This module loads no torch, so that `--help` is quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from parl.core import paths
from parl.core.flags import AT_LEAST_ONE, POSITIVE, SEED, check_ranges
from parl.errors import UserError
from parl.runs.model_names import folder_first
from seq2seq import SMALL_MODEL

LORA_LEARNING_RATE = 1e-3
FULL_LEARNING_RATE = 5e-5


@dataclass(frozen=True)
class Preset:
    """What a `--preset` stands for. The flags overrule all but the prompts."""

    model: str
    lora_rank: int
    data: str
    prompts: str  # the name of a bundled set


PRESETS = {
    "default": Preset(SMALL_MODEL, lora_rank=16, data="dailydialog", prompts="default"),
    "paper": Preset("facebook/blenderbot-400M-distill", lora_rank=0, data="empathetic_dialogues", prompts="paper"),
}
_RANGES = {
    "per_prompt": AT_LEAST_ONE,
    "epochs": AT_LEAST_ONE,
    "max_minutes": POSITIVE,
    "learning_rate": POSITIVE,
    "sharpen": SEED,
    "lora_rank": SEED,
    "seed": SEED,
}


@dataclass(frozen=True)
class Options:
    """Each field is a flag, and the text below it is its help."""

    preset: Literal["default", "paper"] = "default"
    """`paper` tunes all of BlenderBot on EmpatheticDialogues, with the 2022 prompts and labels."""
    data: tuple[str, ...] = ()
    """One or more corpora, by name or folder, or files of your own dialogues. Default: dailydialog."""
    split_seed: int = 0
    """Splits a file of dialogues. Give `parl train` the same."""
    out: Path = Path("savedmodels/responder")
    """Where the model, the augmented data and the checkpoint go. A run found there is resumed."""
    model: str | None = None
    """The model to start from: a Hub id, a folder, or default for the shipped one. Default: SmolLM2-135M-Instruct."""
    per_prompt: int = 1500
    """Human replies to take for each prompt, at most."""
    sharpen: int = 0
    """A second stage for a --model that is already tuned: learn from its own obedient replies to this many contexts."""
    lora_rank: int | None = None
    """0 tunes every weight. Default: 16."""
    learning_rate: float | None = None
    """Default: 1e-3 with LoRA, else 5e-5."""
    epochs: int = 1
    """Passes over the augmented data."""
    max_minutes: float | None = None
    """Fit the learning-rate schedule into this much training time."""
    seed: int = 0
    """Seeds the choice of examples, their order and the adapter's first weights."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""

    def check(self) -> None:
        """Refuse values that are out of range, and options that do not go together."""
        check_ranges(self, _RANGES)
        if self.sharpen and (not self.model or self.is_paper):
            raise UserError("--sharpen needs a --model tuned with the default preset.")

    def idle_flags(self) -> list[str]:
        """Return a warning for each flag that was given and can have no effect."""
        warnings = []
        if self.sharpen and self.per_prompt != Options.per_prompt:
            warnings.append("--per-prompt has no effect with --sharpen, which takes no human replies under prompts.")
        if self.split_seed and not any(Path(data).expanduser().is_file() for data in self.data):
            warnings.append("--split-seed has no effect here: it splits a file, and this --data has its own splits.")
        return warnings

    @property
    def is_paper(self) -> bool:
        """Whether the 2022 prompts and labels are used."""
        return self.preset == "paper"

    @property
    def prompt_set(self) -> str:
        """The name of the prompts that the model learns to follow."""
        return PRESETS[self.preset].prompts

    @property
    def chosen_data(self) -> tuple[str, ...]:
        """`data`, or else the preset's corpus."""
        return self.data or (PRESETS[self.preset].data,)

    @property
    def chosen_model(self) -> str:
        """The Hub id or the absolute path of `model`, or else the preset's model."""
        spec = paths.responder_spec(folder_first(self.model or PRESETS[self.preset].model))
        return str(Path(spec).resolve()) if Path(spec).is_dir() else spec

    @property
    def chosen_lora_rank(self) -> int:
        """`lora_rank`, or else the preset's."""
        return PRESETS[self.preset].lora_rank if self.lora_rank is None else self.lora_rank

    @property
    def chosen_learning_rate(self) -> float:
        """`learning_rate`, or else the one that suits the kind of tuning."""
        return self.learning_rate or (LORA_LEARNING_RATE if self.chosen_lora_rank else FULL_LEARNING_RATE)
