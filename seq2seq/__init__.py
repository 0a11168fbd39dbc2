"""History + prompt -> text. `seq2seq.responder.load` is the way in."""

from typing import Any

# Written beside the weights by fine-tuning: the input format, and for an adapter its base model.
CARD = "responder.json"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class ModelError(ValueError):
    """A model cannot be found, read or used as asked; the message says what to do."""


def is_remote(spec: str) -> bool:
    return spec.startswith("openai:")


def text_of(content: Any) -> str:
    """A message's content: text, a list of parts, or null."""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content or ())
