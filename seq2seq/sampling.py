"""Top-k sampling in which each request has its own stream of random numbers."""

from collections.abc import Sequence

import numpy as np

from seq2seq.responder import Sampling


def uniforms(seeds: Sequence[int], sampling: Sampling) -> np.ndarray:
    """Requests x steps."""
    return np.stack([np.random.default_rng(seed % 2**64).random(sampling.max_new_tokens) for seed in seeds])


def pick(logits: np.ndarray, tokens: np.ndarray, draws: np.ndarray, temperature: float) -> np.ndarray:
    """One token a row, from its best `tokens` and their `logits` in falling order."""
    if temperature == 0:
        return tokens[:, 0]
    cumulative = np.exp((logits - logits[:, :1]).astype(np.float64) / temperature).cumsum(1)
    return tokens[np.arange(len(tokens)), (cumulative < draws[:, None] * cumulative[:, -1:]).sum(1)]
