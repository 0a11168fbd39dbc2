"""Loading a local model, with its tokenizer and its input format, from a Hub id or a folder."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMultimodalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from seq2seq import CARD, ModelError
from seq2seq.formats import FORMATS, Format

MAX_INPUT_TOKENS = {"transcript": 256, "chat": 3072, "markers": 128}
REPLY_ROOM = 64
FORMAT_VERSION = 1  # of the card


@dataclass
class LocalModel:
    model: Any
    tokenizer: Any
    format_name: str
    revision: str | None

    def make_format(self, reply_room: int = REPLY_ROOM) -> Format:
        limit = MAX_INPUT_TOKENS[self.format_name]
        if positions := getattr(self.model.config.get_text_config(), "max_position_embeddings", None):
            limit = min(limit, positions - (0 if self.model.config.is_encoder_decoder else max(reply_room, REPLY_ROOM)))
            if limit < REPLY_ROOM or reply_room >= positions:
                raise ModelError(
                    f"This model holds {positions} tokens, too few for {reply_room} new ones. Ask for fewer."
                )
        return FORMATS[self.format_name](self.tokenizer, limit)

    def write_card(self, folder: Path, **notes: Any) -> None:
        card = {"format_version": FORMAT_VERSION, "format": self.format_name, "base_revision": self.revision}
        (folder / CARD).write_text(json.dumps(card | notes, indent=2) + "\n", encoding="utf-8")


def load_model(spec: str, revision: str | None = None, merge: bool = True) -> LocalModel:
    """The model in float32 on the CPU, with its adapter (if `spec` holds one) merged in, or else left trainable."""
    try:
        return _load(spec, revision, merge)
    except ModelError:
        raise
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        if Path(spec).is_dir() and not any(Path(spec).glob("*config.json")):
            cause = "that folder holds no model. If its training was broken off, run that command again."
        elif not Path(spec).exists() and Path(spec).parent.name and Path(spec).parent.is_dir():
            cause = "there is no such folder."
        raise ModelError(
            f"Cannot load the model '{spec}'. Give the id of a text-generation model on the Hugging Face Hub "
            f"(its first use needs a network), or a folder that holds one. Cause: {cause}"
        ) from error


def _load(spec: str, revision: str | None, merge: bool) -> LocalModel:
    folder = Path(spec)
    card = json.loads((folder / CARD).read_text(encoding="utf-8")) if (folder / CARD).is_file() else {}
    if (version := card.get("format_version", 1)) > FORMAT_VERSION:
        raise ModelError(f"{folder} has format {version}, and this PARL reads up to {FORMAT_VERSION}. Upgrade PARL.")
    adapter = folder / "adapter_config.json"
    source = spec
    if adapter.is_file():
        source = json.loads(adapter.read_text(encoding="utf-8"))["base_model_name_or_path"]
        revision = card.get("base_revision")
    if Path(source).is_dir():  # an adapter that is saved later must find it from any working directory
        source = str(Path(source).resolve())

    config = _cached_first(partial(AutoConfig.from_pretrained, source, revision=revision))
    tokenizer = _load_tokenizer(source, revision)
    kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    if any(hasattr(config, f"{sense}_config") for sense in ("vision", "audio")):
        kind = AutoModelForMultimodalLM

    def weights(local_files_only: bool) -> Any:
        # The look for an adapter takes its own copy of the option. Without it, it retries for 23 s when offline.
        where = {"revision": revision, "local_files_only": local_files_only}
        return kind.from_pretrained(source, dtype=torch.float32, adapter_kwargs=where, **where)

    model = _cached_first(weights)
    if adapter.is_file():
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, spec, torch_device="cpu", is_trainable=not merge)
        model = model.merge_and_unload() if merge else model

    untuned_format = "markers" if config.is_encoder_decoder else "chat" if tokenizer.chat_template else "transcript"
    return LocalModel(model.eval(), tokenizer, card.get("format", untuned_format), cached_commit(source, revision))


def base_model(spec: str) -> str | None:
    """The model that a tuned one was made from; None for any other."""
    for file, keys in (("adapter_config.json", ["base_model_name_or_path"]), (CARD, ["settings", "model"])):
        if (Path(spec) / file).is_file():
            return str(reduce(getitem, keys, json.loads((Path(spec) / file).read_text(encoding="utf-8"))))
    return None


def _load_tokenizer(source: str, revision: str | None) -> Any:
    """Where its files are missing, transformers may give a tokenizer with no vocabulary, and no error."""
    for cached in (True, False):
        with suppress(*(OSError, ValueError) if cached else ()):
            tokenizer = AutoTokenizer.from_pretrained(source, revision=revision, local_files_only=cached)
            if len(set(tokenizer.get_vocab()) - set(tokenizer.get_added_vocab())) > 1:
                return tokenizer
    raise ValueError("its tokenizer's files are missing")


def _cached_first(load: Callable[..., Any]) -> Any:
    """Asking the Hub about files already on disk costs seconds, and minutes without a network."""
    try:
        return load(local_files_only=True)
    except (OSError, ValueError):
        return load(local_files_only=False)


def cached_commit(source: str, revision: str | None = None) -> str | None:
    """The Hub commit that a loaded model came from; None for a folder."""
    if Path(source).is_dir():
        return None
    cached = try_to_load_from_cache(source, "config.json", revision=revision)
    return Path(cached).parent.name if isinstance(cached, str) else revision
