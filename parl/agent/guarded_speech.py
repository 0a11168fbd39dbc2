"""A speaker whose replies pass the guards of `parl.safety`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from parl.agent.speech import Speaker
from parl.agent.utterances import without_repeats
from parl.corpora.cleaning import sentences
from parl.safety.guards import Guard, guard_for
from seq2seq.types import Completion, OnText, Request, Responder

# The model sometimes copies the brackets around its prompt: it brackets its whole reply, or adds a note of its own.
_BRACKETED_REPLY = re.compile(r"\A\(([^()]*)(?:\)|\Z)")
_CLOSING_NOTE = re.compile(r"(?:(?<=[.!?])\s+|\n)\(.*", re.DOTALL)


class GuardedSpeaker(Speaker):
    """Gives fixed replies where a model's own could do harm, and leaves out the sentences that it may not say.

    It streams whole sentences, since a word that was sent cannot be taken back. A user's turns pass unguarded.
    """

    def __init__(self, load: Callable[[], Responder]) -> None:
        super().__init__(load, drop_repeats=True)

    def complete(self, requests: Sequence[Request], on_text: OnText | None = None) -> list[Completion]:
        """Return one guarded completion for each request."""
        guards = list(map(_guard_of, requests))
        completions = [Completion(guard.fixed_reply if guard else "") for guard in guards]
        for_the_model = [index for index, completion in enumerate(completions) if not completion.text]
        if not for_the_model:
            return completions

        def on_guarded_text(place: int, text: str) -> object:
            index = for_the_model[place]
            guard = guards[index]
            return on_text and on_text(index, _so_far(text, requests[index], guard) if guard else text)

        written = super().complete([requests[index] for index in for_the_model], on_text and on_guarded_text)
        for index, completion in zip(for_the_model, written, strict=True):
            completions[index] = _finished(completion, guards[index])
        return completions

    def settled(self, text: str, request: Request) -> str:
        """Return the text as it is: nothing is streamed that is not settled."""
        return text


def _guard_of(request: Request) -> Guard | None:
    user_messages = [message["content"] for message in request.history if message["role"] == "user"]
    return guard_for(user_messages or [""]) if request.role == "assistant" else None


def _so_far(text: str, request: Request, guard: Guard) -> str:
    whole_sentences = " ".join(sentences(_without_notes(text))[:-1])
    return " ".join(guard.kept(sentences(without_repeats(whole_sentences, request))))


def _finished(completion: Completion, guard: Guard | None) -> Completion:
    if guard is None:
        return completion
    return replace(completion, text=" ".join(guard.finished(sentences(_without_notes(completion.text)))))


def _without_notes(text: str) -> str:
    return _CLOSING_NOTE.sub("", _BRACKETED_REPLY.sub(r"\1", text))
