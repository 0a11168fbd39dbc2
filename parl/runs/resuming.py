"""Which settings a command starts from, and whether a stored run may go on with those that it ends up with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from parl.core.flags import flag
from parl.errors import UserError
from parl.runs.arguments import Arguments
from parl.runs.checking import checked
from parl.runs.folder import Run
from parl.runs.model_names import profile_of
from parl.runs.settings import CHANGEABLE, DEFAULTS, PRESETS, Settings
from parl.runs.task_choice import task_defaults
from parl.storage import layout

_SUITED_TO_A_MODEL = ("prompts", "system_prompt", "temperature", "max_new_tokens")


def starting_settings(folder: Path | None, preset: str | None) -> Settings:
    """Return the values of whatever is left out: the defaults, or the run's in `folder`, and then the preset's."""
    if folder and _has_begun(folder):
        settings = Run.open(folder).settings.changed(max_minutes=None)
        if preset == settings.preset:
            return settings
    else:
        settings = Settings()
    if preset is None:
        return settings
    undone = {name: DEFAULTS[name] for name in PRESETS[settings.preset]}  # what the stored preset had set
    return settings.changed(**undone | PRESETS[preset])


def settings_for(folder: Path | None, arguments: Arguments) -> Settings:
    """Return the checked settings of a command that trains in `folder`."""
    preset = arguments.values.get("preset")
    start = starting_settings(folder, preset)
    if not (folder and _has_begun(folder)):
        start = start.changed(**task_defaults(arguments) | PRESETS.get(preset or "", {}))
        start = _suited_to(arguments.values.get("responder", ""), start)
    elif start.has_goal != start.changed(**arguments.values).has_goal:
        raise _refusal(Run.open(folder), [f"--task is {arguments.values['task']}, and the run has {start.task}"])
    return checked(start.changed(**arguments.values))


def _suited_to(responder: str, settings: Settings) -> Settings:
    """Return the settings with any prompts and sampling that the responder brings, where they have the defaults."""
    agent = profile_of(responder).settings_from
    if agent is None:
        return settings
    values = settings.flat()
    brought = Run.open(agent).settings.flat()
    return settings.changed(**{name: brought[name] for name in _SUITED_TO_A_MODEL if values[name] == DEFAULTS[name]})


def _has_begun(folder: Path) -> bool:
    has_paid = (folder / layout.CALLS).exists()  # a budget may end before the first save
    return Run.exists(folder) and (Run.has_weights(folder) or has_paid)


def check_settings(run: Run, settings: Settings, prompts: dict[str, str]) -> None:
    """Refuse to resume a run with settings, weights or prompts other than its own."""
    differences = [*_other_values(run, settings), *_other_weights(run, settings)]
    if prompts != run.prompts:
        differences.append(f"--prompts {settings.models.prompts} differs from the run's prompts")
    if differences:
        raise _refusal(run, differences)


def check_data(run: Run, data: Sequence[Mapping[str, str]]) -> None:
    """Refuse to resume a run with other dialogues or cases than its own. `data` is in the form of `Run.data`."""
    if [each["fingerprint"] for each in data] != [stored["fingerprint"] for stored in run.data]:
        names = ", ".join(stored["name"] for stored in run.data)
        others = "--task has other cases or briefs" if run.settings.has_goal else "--data holds other dialogues"
        raise _refusal(run, [f"{others} than the run's ({names})"])


def _other_values(run: Run, settings: Settings) -> Iterator[str]:
    values = settings.flat()
    # These are compared by their content, since they may have moved.
    by_content = {"task", "data", "prompts"} | {
        role for role in ("responder", "user") if role in run.weights and values[role]
    }
    for name, stored in run.settings.flat().items():
        if name not in CHANGEABLE | by_content and values[name] != stored:
            yield f"{flag(name)} is {values[name]!s:.60}, and the run has {stored!s:.60}"


def _other_weights(run: Run, settings: Settings) -> Iterator[str]:
    current = replace(run, settings=settings).current_weights()
    for name, stored in run.weights.items():
        if current.get(name) != stored:
            yield f"the weights of {flag(name)} have changed"


def _refusal(run: Run, differences: Sequence[str]) -> UserError:
    return UserError(
        f"Cannot resume {run.folder}: {'; '.join(differences)}. To start a new run, give another --run-dir."
    )
