"""From keyword arguments, or the flags that were typed, to settings and to the objects that settings cannot hold."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from parl.core import paths
from parl.core.history import MAX_CHARACTERS, as_text
from parl.core.specs import NEGOTIATION, NEGOTIATOR, function_spec, task_spec
from parl.corpora.readers import SOURCES
from parl.errors import UserError
from parl.prompts.sets import prompts_from
from parl.runs.model_names import folder_first
from parl.runs.settings import DEFAULTS, ROLES, TYPES, Settings
from parl.storage.reading import read_text

PROMPTS_IN_CONFIG = "<dict>"  # what the setting `prompts` holds if they came from no file

_MAY_BE_FUNCTIONS = (*ROLES, "reward", "dialogue_reward")
_CORPUS_NAMES = {"sample", *(name for name, source in SOURCES.items() if source.hub)}
_TEXT_FILE = re.compile(r"\S+\.(?:txt|md)")
_DATA_FILE = re.compile(r"\S+\.(?:jsonl?|ndjson|[ct]sv|xlsx|txt|sqlite)")


class CorpusNames(tuple[str, ...]):
    """Texts that are known to be names or paths of corpora, so that a mistyped one is not taken for an opener."""


@dataclass(frozen=True)
class Given:
    """The Python objects that were handed in. A run never stores a function, so each use of it needs them again."""

    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by the name of their setting
    prompts: dict[str, str] | None = None
    dialogues: object = None  # a list, a DataFrame or a Dataset
    task: object = None  # a `Task`, or its class

    def function(self, setting: str) -> Callable[..., Any]:
        """Return the function for a setting, or say how to pass it."""
        if setting not in self.functions:
            raise UserError(
                f"This run's {setting} is a Python function, and functions are never stored. Pass it again, as "
                f"{setting}=your_function, to parl.load, parl.train_policy or parl.evaluate_policy."
            )
        return self.functions[setting]


@dataclass(frozen=True)
class Arguments:
    """What a caller asked for: checked values of settings, by their flat names, and the objects among them."""

    values: dict[str, Any]
    given: Given

    def trusts(self, settings: Settings) -> bool:
        """Whether all the code that the settings name was named by the caller, and not only by a run's folder."""
        return all(name in self.values for name in settings.naming_code())


def read_arguments(arguments: Mapping[str, object], known: Collection[str] = DEFAULTS) -> Arguments:
    """Check the names and types of keyword arguments, and read the files of text that they name."""
    for name in arguments:
        _check_name(name, known)
    plain = dict(arguments)
    functions = {name: value for name, value in plain.items() if name in _MAY_BE_FUNCTIONS and callable(value)}
    plain |= {name: function_spec(function) for name, function in functions.items()}

    prompts = None
    if isinstance(plain.get("prompts"), Mapping):
        prompts = prompts_from(arguments["prompts"])  # type: ignore[arg-type]
        plain["prompts"] = PROMPTS_IN_CONFIG
    dialogues = None
    if "data" in plain and not _names_corpora(plain["data"]):
        dialogues = plain.pop("data")
    task = None
    if not isinstance(plain.get("task"), str | None):
        task = plain["task"]
        plain["task"] = task_spec(task)

    values = {name: _typed(name, value) for name, value in plain.items()}
    values |= {role: _stored_spec(str(values[role])) for role in ROLES if values.get(role) in paths.SHIPPED_AGENTS}
    return Arguments(_with_texts(values), Given(functions, prompts, dialogues, task))


def text_or_file(given: str) -> str:
    """Return a text as it is, or the content of the file that it names.

    One word that ends like a file's name is taken for one, so that a mistyped name does not become the text.
    Only what a user typed goes through here: a stored text stays a text, whatever file it may come to name.
    """
    if not (_TEXT_FILE.fullmatch(given) or os.path.isfile(given)):  # noqa: PTH113  (Path.is_file raises on long texts)
        return as_text(given)
    text = read_text(Path(given), MAX_CHARACTERS).strip()
    if not text:
        raise UserError(f"{given} is empty. Fill it in, or leave it out.")
    return text


def _stored_spec(name: str) -> str:
    """Return what a run stores for a model with a shipped agent's name, so that no later folder changes its meaning."""
    spec = folder_first(name)
    return {paths.SMALL: "default", NEGOTIATION: NEGOTIATOR}.get(spec, spec)


def _check_name(name: str, known: Collection[str]) -> None:
    if name not in known:
        close = get_close_matches(name, known, n=1)
        remedy = f"Is it '{close[0]}'?" if close else "The names are those of the command's flags, with _ for -."
        raise UserError(f"There is no argument '{name}'. {remedy}")


def _names_corpora(data: object) -> bool:
    """Whether `data` is one or more names and paths. A list of any other texts holds opening messages."""
    if isinstance(data, CorpusNames):
        return True
    if isinstance(data, list | tuple):
        return all(map(_names_a_corpus, data)) and data != []  # an empty list is no data, and not the default's
    return isinstance(data, str | os.PathLike)


def _names_a_corpus(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return item in _CORPUS_NAMES or bool(_DATA_FILE.fullmatch(item)) or os.path.exists(os.path.expanduser(item))  # noqa: PTH110, PTH111


def _typed(name: str, value: object) -> object:
    """Return a value as its setting's type, taking the forms that are natural in Python."""
    if name == "request_options" and isinstance(value, Mapping):
        value = json.dumps(value)
    if name in ("data", "personas") and isinstance(value, str | os.PathLike):
        value = [value]
    value = list(map(_without_path, value)) if isinstance(value, list | tuple) else _without_path(value)
    try:
        return TypeAdapter(TYPES[name]).validate_python(value)
    except ValidationError as error:
        raise UserError(f"{name}={value!r:.80} cannot be used. {error.errors()[0]['msg']}.") from None


def _without_path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _with_texts(values: dict[str, Any]) -> dict[str, Any]:
    texts: dict[str, Any] = {name: text_or_file(values[name]) for name in ("system_prompt", "rubric") if name in values}
    if "personas" in values:
        lines = (line.strip() for each in values["personas"] for line in text_or_file(each).split("\n"))
        texts["personas"] = tuple(line for line in lines if line)
    return values | texts
