"""The hidden states of given tokens, part of the way through a model. Nothing is generated."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from seq2seq.engine.compiling import follow_torch_threads
from seq2seq.engine.network import CHUNK_TOKENS, Network, Step
from seq2seq.engine.prefixes import ROOT, PrefixCache
from seq2seq.engine.weights import Weights

Ids = Sequence[int]

_BATCH_TOKENS = 4096  # of the inputs that are computed together, shared beginnings counted each time


class StateNetwork(Network):
    """A model's first layers. `depths` counts the layers after which states are wanted, in rising order."""

    def __init__(self, weights: Weights, depths: Sequence[int], longest: int) -> None:
        layers = weights.layers[: depths[-1]]
        architecture = replace(weights.architecture, layers=len(layers))
        super().__init__(replace(weights, architecture=architecture, layers=layers), longest)
        self.tokens_computed = 0
        self._depths = depths
        self._lock = threading.Lock()

    def states(self, inputs: Sequence[Ids]) -> Iterator[np.ndarray]:
        """Yield each input's states, as tokens x depths x channels. Neighbours' shared beginnings are computed once."""
        room = min(_BATCH_TOKENS, self.slots)
        batch: list[Ids] = []
        for ids in inputs:
            if batch and sum(map(len, batch)) + len(ids) > room:
                yield from self._batch_states(batch)
                batch = []
            batch.append(ids)
        if batch:
            yield from self._batch_states(batch)

    def _batch_states(self, inputs: Sequence[Ids]) -> Iterator[np.ndarray]:
        steps, paths = self._lay_out(inputs)
        with self._lock:
            follow_torch_threads()
            chunks = np.array_split(np.array(steps, np.int32), (len(steps) - 1) // CHUNK_TOKENS + 1)
            by_slot = np.concatenate([self._chunk_states(chunk, paths) for chunk in chunks])
            self.tokens_computed += len(steps)
        return (by_slot[path[: len(ids)]] for ids, path in zip(inputs, paths, strict=True))

    def _lay_out(self, inputs: Sequence[Ids]) -> tuple[list[Step], np.ndarray]:
        """Return a step for each distinct token, and each input's slots. A new cache hands those out in order."""
        cache = PrefixCache(sum(map(len, inputs)))
        steps: list[Step] = []
        paths = np.zeros((len(inputs), self.longest), np.int32)
        for lane, ids in enumerate(inputs):
            slot = ROOT
            for position, token in enumerate(ids):
                slot = cache.child(slot, token)
                paths[lane, position] = slot
                if slot == len(steps):
                    steps.append(Step(token, lane, position))
        return steps, paths

    def _chunk_states(self, steps: np.ndarray, paths: np.ndarray) -> np.ndarray:
        by_depth = enumerate(self.layer_states(steps, paths), 1)
        return np.stack([states for depth, states in by_depth if depth in self._depths], axis=1)
