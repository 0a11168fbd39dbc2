"""The one place where messages and a prompt become token ids.

Every format keeps three promises: what people wrote stays text and never becomes a control token; the oldest turns go
first when the input is too long; and the prompt and the end of the newest turn always stay.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import Any, NamedTuple, Protocol

from jinja2 import TemplateError

from seq2seq import ModelError

Message = dict[str, str]
History = Sequence[Message]

# Room kept for the prompt, so that every prompt sees the same history and can share its cache.
PROMPT_ROOM = 24
_CHARACTERS_PER_TOKEN = 16  # far more than any real text has
_NO_ROOM = "The prompt and the system prompt leave no room for the dialogue in the model's input. Shorten them."


class Encoded(NamedTuple):
    """A model input. `context` does not depend on the prompt; `cue` carries it and opens the reply."""

    context: tuple[int, ...]
    cue: tuple[int, ...]

    @property
    def ids(self) -> tuple[int, ...]:
        return self.context + self.cue


Blend = Sequence[tuple[Encoded, float]]  # inputs that write one reply together, each with its share of the logits


class Format(Protocol):
    max_tokens: int

    def encode(self, history: History, prompt: str, role: str) -> Encoded:
        """The input after which the model speaks as `role`. An empty prompt sends nothing."""

    def target(self, reply: str) -> tuple[int, ...]:
        """The tokens to learn for a reply, with its stop."""


def _text_encoder(tokenizer: Any) -> Callable[[str], tuple[int, ...]]:
    @lru_cache(maxsize=4096)
    def encode(text: str) -> tuple[int, ...]:
        return tuple(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False))

    return encode


def _endings(history: History, max_tokens: int) -> History:
    """Of a message that is far too long to fit, only the end is worth tokenising."""
    return [{**each, "content": each["content"][-_CHARACTERS_PER_TOKEN * max_tokens :]} for each in history]


def _newest_that_fit(turns: Iterable[tuple[tuple[int, ...], tuple[int, ...]]], room: int) -> tuple[int, ...]:
    """Join (marker, body) turns, given newest first. If that one alone is too long, its body loses its beginning."""
    kept: tuple[int, ...] = ()
    for marker, body in turns:
        if len(kept) + len(marker) + len(body) > room:
            if kept:
                break
            if room <= len(marker):
                raise ModelError(_NO_ROOM)
            return marker + body[len(marker) - room :]
        kept = marker + body + kept
    return kept


class TranscriptFormat:
    """`User: …<eos>Bot (prompt): …<eos>`, for tuned models and for base models that have no chat template."""

    SPEAKERS = {"system": "System", "user": "User", "assistant": "Bot"}

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self._text = _text_encoder(tokenizer)
        self._start: tuple[int, ...] = () if tokenizer.bos_token_id is None else (tokenizer.bos_token_id,)
        self._stop = (tokenizer.eos_token_id,)
        self.max_tokens = max_tokens

    def encode(self, history: History, prompt: str, role: str) -> Encoded:
        history, cue, start = _endings(history, self.max_tokens), self._marker(role, prompt), self._start
        for message in history:
            if message["role"] == "system" and role == "assistant":
                start += self._marker("system") + self.target(message["content"])
        turns = (
            (self._marker(m["role"]), self.target(m["content"])) for m in reversed(history) if m["role"] != "system"
        )
        room = self.max_tokens - len(start) - max(len(cue), PROMPT_ROOM)
        return Encoded(start + _newest_that_fit(turns, room), cue)

    def target(self, reply: str) -> tuple[int, ...]:
        return self._text(" " + reply) + self._stop

    def _marker(self, role: str, prompt: str = "") -> tuple[int, ...]:
        speaker = self.SPEAKERS[role]
        return self._text(f"{speaker} ({prompt}):" if prompt else f"{speaker}:")


class BareFormat(TranscriptFormat):
    """DialoGPT's input: the turns alone, each ended by the stop token. It has no place for a prompt."""

    def _marker(self, role: str, prompt: str = "") -> tuple[int, ...]:
        return ()


class MarkerFormat:
    """The 2022 input for encoder-decoders: `[usr] … [sys] … [qst] QUESTION [bhv] BEHAVIOUR`.

    A model that has not been given the markers (a stock BlenderBot as the user) reads the bare turns.
    """

    MARKERS = ("[usr]", "[sys]", "[qst]", "[bhv]", "[None]")
    QUESTION = "ask me for further details."

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        added = tokenizer.get_added_vocab()
        self._markers = {marker: (added[marker],) for marker in self.MARKERS if marker in added}
        if self._markers:
            # The published responder added them as ordinary tokens, which anyone's text could then forge.
            self.add_markers(tokenizer)
        self._text = _text_encoder(tokenizer)
        self._stop = (tokenizer.eos_token_id,)
        self.max_tokens = max_tokens

    @classmethod
    def add_markers(cls, tokenizer: Any) -> None:
        from tokenizers import AddedToken

        tokenizer.add_tokens([AddedToken(m, special=True, normalized=False) for m in cls.MARKERS], special_tokens=True)

    def encode(self, history: History, prompt: str, role: str) -> Encoded:
        behaviour = prompt.replace(self.QUESTION, "").strip()
        question = self.QUESTION if self.QUESTION in prompt else ""
        cue = self._slot("[qst]", question) + self._slot("[bhv]", behaviour) + self._stop
        turns = (
            (self._marker("[sys]" if message["role"] == role else "[usr]"), self._text(" " + message["content"]))
            for message in reversed(_endings(history, self.max_tokens))
        )
        return Encoded(_newest_that_fit(turns, self.max_tokens - len(cue)), cue)

    def target(self, reply: str) -> tuple[int, ...]:
        return self._text(" " + reply) + self._stop

    def _marker(self, marker: str) -> tuple[int, ...]:
        return self._markers.get(marker, ())

    def _slot(self, marker: str, text: str) -> tuple[int, ...]:
        return self._marker(marker) + (self._text(" " + text) if text else self._marker("[None]"))


USER_INSTRUCTION = "You are a person in an everyday chat. Write only your own next message, in one or two sentences."


def with_prompt(user_text: str, prompt: str) -> str:
    return f"{user_text}\n\n({prompt})" if user_text else f"({prompt})"


def chat_messages(history: History, prompt: str, role: str, system_role: bool = True) -> list[Message]:
    """Strictly alternating messages in which `role` is the assistant and the prompt closes the last user turn.

    The user does not see the assistant's system messages, and has its persona as the prompt.
    """
    system = [m["content"] for m in history if m["role"] == "system"]
    if role == "user":
        system, prompt = [f"{USER_INSTRUCTION} {prompt}".strip()], ""
    turns = [("assistant" if m["role"] == role else "user", m["content"]) for m in history if m["role"] != "system"]
    if system and not system_role:
        turns.insert(0, ("user", "\n\n".join(system)))
    if not turns or turns[0][0] == "assistant":
        turns.insert(0, ("user", "Hello."))
    if prompt:
        turns.append(("user", with_prompt(turns.pop()[1] if turns[-1][0] == "user" else "", prompt)))
    messages = [{"role": "system", "content": "\n\n".join(system)}] if system and system_role else []
    for speaker, text in turns:
        if messages and messages[-1]["role"] == speaker:
            messages[-1]["content"] += "\n\n" + text
        else:
            messages.append({"role": speaker, "content": text})
    return messages


class ChatFormat:
    """The model's own chat template, with the prompt as an instruction at the end of the last user turn."""

    # Templates render this slot in place of each text, so that their control tokens can be told from look-alikes.
    _SLOT = re.compile("\ue000(\\d+)\ue001")

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self._tokenizer = tokenizer
        self._text = _text_encoder(tokenizer)
        self._control = {token.content: i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
        longest_first = sorted(self._control, key=len, reverse=True)
        self._control_pattern = re.compile("(" + "|".join(map(re.escape, longest_first)) + ")")
        self._system_role = self._takes_system_role()
        self.max_tokens = max_tokens

    def encode(self, history: History, prompt: str, role: str) -> Encoded:
        history = _endings(history, self.max_tokens)
        system = [message for message in history if message["role"] == "system"]
        turns = [message for message in history if message["role"] != "system"]
        lengths = accumulate(len(self._text(turn["content"])) + 1 for turn in reversed(turns))
        fitting = sum(1 for _ in takewhile(lambda length: length <= self.max_tokens, lengths))
        # Turns go in pairs, and the last alone stays in any case. Those before `first` could never fit.
        first = max(0, len(turns) - fitting - 1) // 2 * 2
        starts = [*range(first, len(turns) - 1, 2), max(0, len(turns) - 1)]

        def fits(start: int) -> bool:
            return len(self._ids(system + turns[start:], prompt, role)) <= self.max_tokens

        turns = turns[first if fits(first) else starts[bisect_left(starts, True, hi=len(starts) - 1, key=fits)] :]
        while (excess := len(ids := self._ids(system + turns, prompt, role)) - self.max_tokens) > 0:
            if not turns or len(body := self._text(turns[0]["content"])) <= excess + 1:
                raise ModelError(_NO_ROOM)
            turns = [{**turns[0], "content": self._tokenizer.decode(body[excess + 1 :])}]
        bare = self._ids(system + turns, "", role) if prompt else ids
        closing = len(self._ids([{"role": "user", "content": "x"}], "", "assistant")) - self._opening()
        shared = common_prefix(ids, bare[: len(bare) - closing])
        return Encoded(ids[:shared], ids[shared:])

    def target(self, reply: str) -> tuple[int, ...]:
        return (*self._text(reply), self._tokenizer.eos_token_id)

    def _opening(self) -> int:
        """Tokens before the text of a lone user turn."""
        one, other = (self._ids([{"role": "user", "content": text}], "", "assistant") for text in "xy")
        return common_prefix(one, other)

    def _ids(self, history: History, prompt: str, role: str) -> tuple[int, ...]:
        messages = chat_messages(history, prompt, role, self._system_role)
        slots = [{"role": m["role"], "content": f"\ue000{i}\ue001"} for i, m in enumerate(messages)]
        ids: list[int] = []
        for piece in self._control_pattern.split(self._render(slots)):
            if piece in self._control:
                ids.append(self._control[piece])
            elif piece:
                ids += self._text(self._SLOT.sub(lambda slot: messages[int(slot[1])]["content"], piece))
        return tuple(ids)

    def _render(self, messages: History) -> str:
        return self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def _takes_system_role(self) -> bool:
        try:
            return "\ue000" in self._render([{"role": "system", "content": "\ue000"}, {"role": "user", "content": "x"}])
        except TemplateError:
            return False


def common_prefix(one: Sequence[int], other: Sequence[int]) -> int:
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


FORMATS: dict[str, Callable[[Any, int], Format]] = {
    "transcript": TranscriptFormat,
    "chat": ChatFormat,
    "markers": MarkerFormat,
}
