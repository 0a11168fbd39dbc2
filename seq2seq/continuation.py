"""Growing a model's input turn by turn without encoding again what it sampled."""

from collections.abc import Sequence
from typing import Any

from seq2seq.formats import common_prefix
from seq2seq.media import MediaEncoder, media_of
from seq2seq.models import LocalModel

Messages = Sequence[dict[str, Any]]


class Continuer:
    def __init__(self, local: LocalModel, reply_room: int) -> None:
        self._format, self._tokenizer = local.make_format(reply_room), local.tokenizer
        self.media, self.max_tokens = MediaEncoder(local.model.config), self._format.max_tokens

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=True)

    def target(self, reply: str) -> list[int]:
        return list(self._format.target(reply))

    def encode(self, messages: Messages, prompt: str = "") -> list[int]:
        """A message's media stand where its text begins."""
        ids = self._text_ids(messages, prompt)
        for place in reversed(range(len(messages))):
            if media := media_of(messages[place : place + 1]):
                one, other = (self._text_ids(_reworded(messages, place, text), prompt) for text in "xy")
                start, placeholders = common_prefix(one, other), self.media.placeholders(media)
                ids[start:start] = placeholders if one != other else []
        return ids

    def suffix(
        self, messages: Messages, reply_at: int, old_prompt: str, prompt: str, stop: int | None
    ) -> list[int] | None:
        """The tokens that follow the reply at `reply_at`, which the model ended with `stop`, up to its next turn.

        None if the new input does not start with the old: a prompt has left it, it was cut to fit, or the template
        rewrites earlier turns. The reply's own extent is found by rendering two stand-ins in its place.
        """
        before = self.encode(messages[:reply_at], old_prompt)
        one, other = (self.encode(_reworded(messages, reply_at, text), prompt) for text in "xy")
        if one == other or common_prefix(one, other) < len(before) or one[: len(before)] != before:
            return None
        suffix = one[len(one) - common_prefix(one[::-1], other[::-1]) :]
        return suffix[1:] if suffix[:1] == [stop] else suffix

    def _text_ids(self, messages: Messages, prompt: str) -> list[int]:
        return list(self._format.encode(messages, prompt, "assistant").ids)


def _reworded(messages: Messages, place: int, text: str) -> Messages:
    return [*messages[:place], {**messages[place], "content": text}, *messages[place + 1 :]]
