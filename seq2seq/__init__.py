"""History + prompt -> text. `seq2seq.responder.load` is the way in."""

# Written beside the weights by fine-tuning: the input format, and for an adapter its base model.
CARD = "responder.json"


class ModelError(ValueError):
    """A model cannot be found, read or used as asked; the message says what to do."""


def is_remote(spec: str) -> bool:
    return spec.startswith("openai:")
