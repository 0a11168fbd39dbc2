"""The JSON file beside fitted weights: its format, and the encoder that they were fitted on."""

import json
from pathlib import Path
from typing import Any

from reward_models import RewardError
from reward_models.encoder import Encoder

FORMAT_VERSION = 1


def card_of(encoder: Encoder, notes: dict[str, Any]) -> bytes:
    card = {"format_version": FORMAT_VERSION, "encoder": encoder.name, "encoder_revision": encoder.revision}
    return (json.dumps(card | notes, indent=2) + "\n").encode()


def encoder_named_in(path: Path) -> tuple[str, str | None]:
    """Its name and revision."""
    card = json.loads(path.read_text(encoding="utf-8"))
    if (version := card["format_version"]) > FORMAT_VERSION:
        raise RewardError(f"{path} has format {version}, and this PARL reads up to {FORMAT_VERSION}. Upgrade PARL.")
    return card["encoder"], card["encoder_revision"]
