"""What a model's name stands for, and what a shipped model brings along beside its weights."""

from dataclasses import dataclass
from pathlib import Path

from parl.core import paths
from parl.storage import layout


@dataclass(frozen=True)
class Profile:
    """What naming a model brings along. Most models bring nothing."""

    settings_from: Path | None = None  # the agent whose prompts and sampling a new run starts with
    is_guarded: bool = False  # whether its replies pass the guards of `parl.safety`
    tells_a_story: bool = False  # whether, as the user in open chat, it is told what the real person went on to say


_PROFILES = {paths.LARGE: Profile(settings_from=paths.LARGE_AGENT, is_guarded=True, tells_a_story=True)}


def profile_of(spec: str) -> Profile:
    """Return what a model brings along."""
    return _PROFILES.get(spec, Profile())


def folder_first(name: str) -> str:
    """Return the spec for a name that the user typed, where a model's folder comes before a shipped model.

    A run's folder holds no model, so `--responder large --run-dir large` means the same when it is resumed.
    """
    folder = Path(name)
    hides_a_shipped_model = name in paths.SHIPPED_AGENTS and folder.is_dir() and not (folder / layout.POLICY).exists()
    return str(folder.resolve()) if hides_a_shipped_model else name
