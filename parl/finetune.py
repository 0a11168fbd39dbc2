"""Label each human reply with its prompt, and tune one model to play both the assistant and the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from parl.cli import command
from parl.errors import UserError

_PRESETS = {  # the model and its LoRA rank
    "default": ("HuggingFaceTB/SmolLM2-135M-Instruct", 16),
    "paper": ("facebook/blenderbot-400M-distill", 0),
}


@dataclass
class Options:
    preset: Literal["default", "paper"] = "default"
    """`paper` tunes all of BlenderBot on EmpatheticDialogues, with the 2022 prompts and labels."""
    data: tuple[str, ...] = ()
    """One or more corpora, by name or folder. Default: dailydialog."""
    out: Path = Path("savedmodels/responder")
    """Where the model, the augmented data and the checkpoint go. A run found there is resumed."""
    model: str | None = None
    """The model to start from: a Hub id or a folder. Default: SmolLM2-135M-Instruct."""
    per_prompt: int = 1500
    """Human replies to take for each prompt, at most."""
    sharpen: int = 0
    """A second stage for a --model that is already tuned: learn from its own obedient replies to this many contexts."""
    lora_rank: int | None = None
    """0 tunes every weight. Default: 16."""
    learning_rate: float | None = None
    """Default: 1e-3 with LoRA, else 5e-5."""
    epochs: int = 1
    max_minutes: float | None = None
    """Fit the learning-rate schedule into this much training time."""
    seed: int = 0
    device: str = "auto"
    """auto, cpu, cuda or mps."""


@command()
def main(argv: Sequence[str] | None = None) -> None:
    options = tyro.cli(Options, args=argv, prog="parl finetune", description=__doc__)
    for name in ("per_prompt", "epochs", "max_minutes", "learning_rate"):
        if (value := getattr(options, name)) is not None and value <= 0:
            raise UserError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
    if options.sharpen and (options.sharpen < 0 or not options.model or options.preset == "paper"):
        raise UserError("--sharpen takes a number of contexts, and needs a --model tuned with the default preset.")
    from parl.tuning import tune
    from seq2seq.finetune import Settings

    model, rank = _PRESETS[options.preset]
    rank = rank if options.lora_rank is None else options.lora_rank
    if rank < 0:
        raise UserError(f"--lora-rank must be 0 or more, not {rank}.")
    settings = Settings(
        model=options.model or model,
        lora_rank=rank,
        learning_rate=options.learning_rate or (1e-3 if rank else 5e-5),
        epochs=options.epochs,
        seed=options.seed,
        max_minutes=options.max_minutes,
    )
    done = tune(options, settings)
    print(
        f"Tuned for {done.seconds / 60:.1f} minutes on {done.tokens:,} tokens ({done.dropped_rows} rows were "
        f"empty or too long). Validation loss {done.first_validation_loss:.3f} -> {done.validation_loss:.3f}.\n"
        f"Use it with: parl train --responder {options.out}"
    )


if __name__ == "__main__":
    main()
