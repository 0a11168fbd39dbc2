"""From `--data` to clean train, validation and test dialogues."""

import hashlib
import json
import logging
import random
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import datasets
from huggingface_hub import HfApi

from parl import paths
from parl.corpora.cleaning import clean, words
from parl.corpora.readers import SOURCES, RawDialogue, Source
from parl.errors import UserError

log = logging.getLogger(__name__)

SPLITS = {"train": ("train",), "validation": ("validation", "valid", "dev"), "test": ("test",)}
HUB_TIMEOUT_SECONDS = 4
TELLING_WORDS = 10

_GOOD_NEWS = "excited proud grateful joyful impressed content confident hopeful"
_BAD_NEWS = (
    "sad devastated lonely afraid terrified disappointed angry furious annoyed anxious ashamed guilty "
    "embarrassed disgusted"
)
# EmpatheticDialogues' emotion labels that are plainly good news (1) or bad news (-1).
NEWS = dict.fromkeys(_GOOD_NEWS.split(), 1) | dict.fromkeys(_BAD_NEWS.split(), -1)


@dataclass(frozen=True)
class Corpus:
    name: str
    source: str  # what `load_corpus` takes to find it again
    fingerprint: str
    splits: datasets.DatasetDict  # columns: utterances (alternating, the user's first) and emotion

    def dialogues(self, split: str) -> list[list[str]]:
        return self.splits[split].to_dict()["utterances"]

    def emotions(self, split: str) -> list[str]:
        return self.splits[split].to_dict()["emotion"]

    def openers(self, split: str) -> list[str]:
        return [utterances[0] for utterances in self.dialogues(split)]


class _HubUnreachableError(UserError):
    pass


def load_corpus(data: str | None = None) -> Corpus:
    """`data` is a folder, `sample`, or a corpus name, sought in data/ and then on the Hub.

    Without it: DailyDialog, or the bundled sample when that cannot be had.
    """
    if data is None:
        try:
            return load_corpus("dailydialog")
        except _HubUnreachableError:
            log.warning(
                "DailyDialog is not in data/dailydialog and cannot be had from the Hub: using the bundled sample."
            )
            data = "sample"
    if data == "sample":
        return _build("sample", "sample", _read_folder(paths.SAMPLE)[1])
    folder = Path(data).expanduser()
    if not folder.exists() and data in SOURCES and SOURCES[data].hub_id:
        folder = Path("data", data)
        if not folder.is_dir():
            return _build(data, data, _read_hub(data, SOURCES[data]))
    if not folder.is_dir():
        raise UserError(
            f"--data {data} is not a folder. Give a corpus's folder, or one of: dailydialog, empathetic_dialogues, "
            "esconv, sample."
        )
    name, raw = _read_folder(folder)
    return _build(name, str(folder.resolve()), raw)


def _read_folder(folder: Path) -> tuple[str, dict[str, Iterable[RawDialogue]]]:
    def find(source: Source, split: str) -> Path | None:
        candidates = (folder / pattern.format(split=alias) for pattern in source.files for alias in SPLITS[split])
        return next((path for path in candidates if path.is_file()), None)

    for name, source in SOURCES.items():
        found = {split: path for split in SPLITS if (path := find(source, split))}
        if len(found) == len(SPLITS):
            return name, {split: source.read_file(path) for split, path in found.items()}
        if found:
            missing = next(split for split in SPLITS if split not in found)
            raise UserError(f"{folder} has no {missing} split. Add {source.files[0].format(split=missing)}.")
    layouts = ", ".join(f"{source.files[0].format(split='train')} ({name})" for name, source in SOURCES.items())
    raise UserError(f"{folder} holds no corpus. Expected train, validation and test files such as: {layouts}.")


def _read_hub(name: str, source: Source) -> dict[str, Iterable[RawDialogue]]:
    assert source.read_hub_row
    was_offline = datasets.config.HF_HUB_OFFLINE
    # Offline, `datasets` answers from its cache at once instead of retrying for minutes.
    datasets.config.HF_HUB_OFFLINE = was_offline or not _hub_has(source.hub_id)
    try:
        hub = datasets.load_dataset(source.hub_id, revision=source.hub_revision)
    except (OSError, ValueError) as error:
        raise _HubUnreachableError(
            f"{name} is not in data/{name} and cannot be had from the Hub ({source.hub_id}). "
            "Download it from its publisher and give its folder."
        ) from error
    finally:
        datasets.config.HF_HUB_OFFLINE = was_offline
    return {
        split: map(source.read_hub_row, hub[next(alias for alias in aliases if alias in hub)])
        for split, aliases in SPLITS.items()
    }


def _hub_has(hub_id: str) -> bool:
    answered = threading.Event()

    def ask() -> None:
        try:
            HfApi().dataset_info(hub_id, timeout=HUB_TIMEOUT_SECONDS)
        except Exception as error:  # whatever went wrong, the answer is no
            log.debug("The Hub did not give %s: %s", hub_id, error)
        else:
            answered.set()

    # A thread, because the client's timeout does not cover a name lookup that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(HUB_TIMEOUT_SECONDS)
    return answered.is_set()


def _build(name: str, source: str, raw: Mapping[str, Iterable[RawDialogue]]) -> Corpus:
    """Clean the text, and hold out only dialogues that share neither an opener nor a long turn with an earlier one."""
    splits = {}
    seen: set[str] = set()
    digest = hashlib.sha256()
    for split in SPLITS:
        columns: dict[str, list] = {"utterances": [], "emotion": []}
        for dialogue in raw[split]:
            utterances = [text for text in map(clean, dialogue.utterances) if text]
            if not utterances:
                continue
            # Some dialogues come again under a reworded opener, which their long turns give away.
            keys = {_key(text) for turn, text in enumerate(utterances) if not turn or text.count(" ") >= TELLING_WORDS}
            if split == "train" or not keys & seen:
                columns["utterances"].append(utterances)
                columns["emotion"].append(dialogue.emotion)
            seen |= keys
        if not columns["utterances"]:
            repeats = "" if split == "train" else " whose opener is not in an earlier split"
            raise UserError(f"The {split} split of {source} has no dialogue{repeats}. Add some, or use --data sample.")
        digest.update(json.dumps(columns["utterances"]).encode())
        splits[split] = datasets.Dataset.from_dict(columns)
    return Corpus(name, source, digest.hexdigest()[:16], datasets.DatasetDict(splits))


def mixed_openers(corpora: Sequence[Corpus], split: str) -> list[str]:
    """The corpora's openers in a fixed shuffled order, taking turns, so that any first few are a fair sample."""
    shuffled = [random.Random(0).sample(openers := corpus.openers(split), len(openers)) for corpus in corpora]
    # One corpus may hold out what another trains on; `_build` has already seen to each corpus's own repeats.
    trained = {_key(opener) for corpus in corpora for opener in corpus.openers("train")} if split != "train" else set()
    return [opener for group in zip_longest(*shuffled) for opener in group if opener and _key(opener) not in trained]


def _key(opener: str) -> str:
    return "".join(words(opener)).replace("'", "") or opener
