"""Top-k sampling in which each request has its own stream of random numbers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from seq2seq.responder import Sampling


class Draft:
    """A reply as it is being sampled."""

    def __init__(self, context: Sequence[int], seed: int, sampling: Sampling, stops: set[int]) -> None:
        self.tokens: list[int] = []  # without the stop
        self.finished = False
        self._limit, self._stops = sampling.max_new_tokens, stops
        self._draws = np.random.default_rng(seed % 2**64).random(sampling.max_new_tokens)
        self._followers: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for *pair, token in zip(context, context[1:], context[2:], strict=False) if sampling.repeat_penalty else ():
            if token not in stops:
                self._followers[tuple(pair)].append(token)

    @property
    def draw(self) -> float:
        return self._draws[min(len(self.tokens), self._limit - 1)]

    @property
    def repeats(self) -> list[int]:
        """The tokens that followed its last two before."""
        return self._followers.get(tuple(self.tokens[-2:]), [])

    def add(self, token: int) -> bool:
        """Whether the reply grew."""
        grows = not self.finished and token not in self._stops
        if grows:
            self._followers[tuple(self.tokens[-2:])].append(token)
            self.tokens.append(token)
        self.finished = not grows or len(self.tokens) == self._limit
        return grows


def pick(logits: np.ndarray, tokens: np.ndarray, drafts: Sequence[Draft], sampling: Sampling) -> np.ndarray:
    """One token a row, from its best `tokens` and their `logits` in falling order."""
    rows, logits = np.arange(len(tokens)), logits.astype(np.float64)
    for row, draft in enumerate(drafts if sampling.repeat_penalty else ()):
        if repeats := draft.repeats:
            logits[row] -= sampling.repeat_penalty * (tokens[row, :, None] == repeats).any(1)
    if sampling.temperature == 0:
        return tokens[rows, logits.argmax(1)]
    cumulative = np.exp((logits - logits.max(1, keepdims=True)) / sampling.temperature).cumsum(1)
    draws = np.array([[draft.draw] for draft in drafts])
    return tokens[rows, (cumulative < draws * cumulative[:, -1:]).sum(1)]
