"""Who speaks after the agent. An empty turn means that the user has nothing more to say."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from parl.console import err
from parl.history import History, as_history
from parl.speech import Speaker
from seq2seq.responder import Request


class User(Protocol):
    counts: Counter[str]  # of attempts and faults, for the logs

    def open(self, opener: str) -> str:
        """The first turn, given one from the corpus."""

    def answer(self, histories: Sequence[History], seeds: Sequence[int]) -> list[str]: ...


class SimulatedUser:
    def __init__(self, speaker: Speaker) -> None:
        self.speaker, self.counts = speaker, speaker.counts

    def open(self, opener: str) -> str:
        return opener

    def answer(self, histories: Sequence[History], seeds: Sequence[int]) -> list[str]:
        return self.speaker.say([Request(h, role="user", seed=seed) for h, seed in zip(histories, seeds, strict=True)])


class Person:
    """You, in the terminal. /quit or the end of input interrupts training, which then saves."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def open(self, opener: str) -> str:
        err.print(f"\nA new dialogue. Type its opening, or press Enter for: {opener}", style="dim")
        return self._read() or opener

    def answer(self, histories: Sequence[History], seeds: Sequence[int]) -> list[str]:
        answers = []
        for history in histories:
            err.print(f"bot> {history[-1]['content']}")
            answers.append(self._read())
        return answers

    @staticmethod
    def _read() -> str:
        try:
            text = err.input("you> ").strip()
        except EOFError:
            raise KeyboardInterrupt from None
        if text == "/quit":
            raise KeyboardInterrupt
        return text and as_history(text)[0]["content"]
