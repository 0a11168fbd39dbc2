"""History + prompt -> text. `seq2seq.responder.load` is the way in."""


class ModelError(ValueError):
    """A model cannot be found, read or used as asked; the message says what to do."""


def is_remote(spec: str) -> bool:
    return spec.startswith("openai:")
