"""The forward pass over a flat list of tokens, which may belong to many inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from seq2seq.engine import attention, kernels
from seq2seq.engine.architecture import Architecture
from seq2seq.engine.compiling import follow_torch_threads
from seq2seq.engine.vectors import CACHE_LINE
from seq2seq.engine.weights import Layer, Weights
from seq2seq.sampling import Best
from seq2seq.types import Sampling

CACHE_BYTES = 600 * 2**20  # for keys and values, unless the longest inputs need more
CHUNK_TOKENS = 384  # keeps the activations in the processor's cache

_HEAD_ROWS = 128  # rows of logits that exist at once
_CROWDING_BYTES = 1024  # rows that lie a multiple of this apart would all compete for a few places in the cache
_MAX_SLOTS = 2**16
_BLENDED_INPUTS = 2  # one reply may need this many of the longest inputs at once
# Reading the cache is most of attention's time, so the lossy path keeps it in float16, which a uint16 array holds.
_SLOT_TYPES: dict[str, np.dtype] = {"int8": np.dtype(np.uint16), "fp32": np.dtype(np.float32)}


def bytes_per_token(architecture: Architecture, precision: str) -> int:
    """Return the memory that one token's keys and values take."""
    bands, row_width = _slot_shape(architecture, precision)
    return architecture.layers * bands * row_width * _SLOT_TYPES[precision].itemsize


def _slot_shape(architecture: Architecture, precision: str) -> tuple[int, int]:
    """The rows of a slot in one layer, and the numbers in each: its keys, its values, and any padding."""
    item_bytes = _SLOT_TYPES[precision].itemsize
    bands = attention.band_count(architecture.kv_heads, architecture.head_size)
    width = 2 * architecture.key_width // bands
    if width * item_bytes % _CROWDING_BYTES == 0:
        width += CACHE_LINE // item_bytes
    return bands, width


class Step(NamedTuple):
    """A token to compute."""

    token: int
    lane: int  # its input's row in the table of paths
    position: int


@dataclass
class Work:
    """What one pass computes."""

    steps: list[Step] = field(default_factory=list)  # parents before children
    sampled: list[int] = field(default_factory=list)  # the steps whose logits are wanted, in rising order
    shares: list[float] = field(default_factory=list)  # for each of those, its share in a reply's logits
    starts: list[int] = field(default_factory=list)  # for each reply, its first place in `sampled`


class Network:
    """A model's weights, and a pool of slots that each hold one token's keys and values."""

    def __init__(self, weights: Weights, longest: int) -> None:
        shape = weights.architecture
        self.weights = weights
        self.longest = longest
        affordable = CACHE_BYTES // bytes_per_token(shape, weights.precision)
        self.slots = max(_BLENDED_INPUTS * longest, min(affordable, _MAX_SLOTS))
        bands, row_width = _slot_shape(shape, weights.precision)
        runs = math.ceil(self.slots / attention.RUN)
        # The system gives it memory only as slots are first written.
        pool_shape = (shape.layers, runs * attention.RUN * bands, row_width)
        self._pool = np.zeros(pool_shape, _SLOT_TYPES[weights.precision])
        self._epsilon = np.float32(shape.epsilon)
        angles = torch.arange(longest, dtype=torch.float32)[:, None] * torch.tensor(weights.frequencies)
        self._cos = angles.cos().numpy()
        self._sin = angles.sin().numpy()
        self._store_keys = attention.key_storer(shape.heads, shape.kv_heads, shape.head_size)
        self._attend = attention.attender(shape.heads, shape.kv_heads, shape.head_size)

    def best_tokens(self, work: Work, paths: np.ndarray, sampling: Sampling) -> Best:
        """Compute the work, and return each reply's likeliest next tokens. `paths[lane]` lists an input's slots."""
        states = self._final_states(work, paths)
        if len(work.starts) < len(states):  # the output layer is linear, so this blends the logits
            states = np.add.reduceat(states * np.array(work.shares, np.float32)[:, None], work.starts)
        parts = [self._best(chunk, sampling) for chunk in _chunks(states, _HEAD_ROWS)]
        log_sums = [part.log_sums for part in parts if part.log_sums is not None]
        return Best(
            np.concatenate([part.logits for part in parts]),
            np.concatenate([part.tokens for part in parts]),
            np.concatenate(log_sums) if log_sums else None,
        )

    def log_probabilities(self, tokens: list[int]) -> np.ndarray:
        """Return the log-probability of each token but the first, after those before it.

        This overwrites the first slots, so clear their PrefixCache afterwards.
        """
        steps = [Step(token, 0, position) for position, token in enumerate(tokens)]
        path = np.arange(len(tokens), dtype=np.int32)
        states = self._final_states(Work(steps, sampled=list(range(len(tokens) - 1))), path[None])
        logits = torch.from_numpy(self.weights.head(states))
        return logits.log_softmax(1).numpy()[np.arange(len(states)), tokens[1:]]

    def layer_states(self, steps: np.ndarray, paths: np.ndarray) -> Iterator[np.ndarray]:
        """Store every step's keys and values, and yield the steps' states after each layer."""
        update = self.weights.embed(steps[:, attention.TOKEN])
        hidden = np.zeros_like(update)
        for layer, slots in zip(self.weights.layers, self._pool, strict=True):
            qkv = self._queries_keys_values(layer, hidden, update)
            self._store_keys(qkv, self._cos, self._sin, steps, paths, slots)
            update = self._feed_forward(layer, hidden, self._attend(qkv, steps, paths, slots))
            yield hidden + update

    def final_norm(self, states: np.ndarray) -> np.ndarray:
        """Return what the output layer reads, from the states after the last layer."""
        return self._add_and_norm(np.zeros_like(states), states, self.weights.final_norm)

    def _best(self, states: np.ndarray, sampling: Sampling) -> Best:
        values = self.weights.head(states)
        logits, tokens = kernels.top_k(values, min(sampling.top_k, values.shape[1]))
        if not sampling.log_probs:
            return Best(logits, tokens)
        tempered = values / np.float32(sampling.temperature)
        return Best(logits, tokens, torch.from_numpy(tempered).logsumexp(1).numpy())

    def _final_states(self, work: Work, paths: np.ndarray) -> np.ndarray:
        follow_torch_threads()
        wanted = np.zeros(len(work.steps), bool)
        wanted[work.sampled] = True
        chunks = zip(_chunks(np.array(work.steps, np.int32), CHUNK_TOKENS), _chunks(wanted, CHUNK_TOKENS), strict=True)
        return np.vstack([self._forward(steps, kept, paths) for steps, kept in chunks])

    def _forward(self, steps: np.ndarray, wanted: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """Store every step's keys and values, and return the final states of the wanted steps."""
        update = self.weights.embed(steps[:, attention.TOKEN])
        hidden = np.zeros_like(update)
        for layer, slots in zip(self.weights.layers, self._pool, strict=True):
            qkv = self._queries_keys_values(layer, hidden, update)
            # Every key is stored before any is read: a step may attend to another of the same pass.
            self._store_keys(qkv, self._cos, self._sin, steps, paths, slots)
            if layer is self.weights.layers[-1]:  # nothing reads the other steps' states
                if not wanted.any():
                    return hidden[wanted]
                hidden, qkv, steps = (rows[wanted] for rows in (hidden, qkv, steps))
            update = self._feed_forward(layer, hidden, self._attend(qkv, steps, paths, slots))
        return self._add_and_norm(hidden, update, self.weights.final_norm)

    def _queries_keys_values(self, layer: Layer, hidden: np.ndarray, update: np.ndarray) -> np.ndarray:
        """Add the previous layer's update to `hidden`, and return this layer's queries, keys and values."""
        qkv = layer.qkv(self._add_and_norm(hidden, update, layer.attention_norm))
        if layer.qkv_bias is not None:
            qkv += layer.qkv_bias
        if layer.head_norms is not None:
            attention.norm_heads(qkv, layer.head_norms, self._epsilon)
        return qkv

    def _feed_forward(self, layer: Layer, hidden: np.ndarray, attended: np.ndarray) -> np.ndarray:
        """Add attention's update to `hidden`, and return the next one."""
        gate_up = layer.gate_up(self._add_and_norm(hidden, layer.out(attended), layer.mlp_norm))
        return layer.down(kernels.gated_silu(gate_up))

    def _add_and_norm(self, hidden: np.ndarray, update: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return kernels.add_and_norm(hidden, update, weight, self._epsilon)


def _chunks(rows: np.ndarray, most: int) -> list[np.ndarray]:
    """The fewest chunks of at most `most` rows, of even size."""
    count = (len(rows) + most - 1) // most
    return np.array_split(rows, count) if count > 1 else [rows]
