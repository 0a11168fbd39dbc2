"""Continuous batching: each pass takes the next token of every live reply, and the inputs of those just let in."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from seq2seq.engine.cache import ROOT, PrefixCache
from seq2seq.engine.network import Network, Work
from seq2seq.formats import Encoded
from seq2seq.responder import Sampling
from seq2seq.sampling import pick

MAX_LIVE_REPLIES = 256


@dataclass
class _Job:
    index: int
    context_length: int
    lane: int  # its row in the table of paths
    length: int = 0
    reply: list[int] = field(default_factory=list)


class Engine:
    def __init__(self, network: Network, sampling: Sampling, stops: set[int]) -> None:
        self.network, self.sampling, self._stops = network, sampling, stops
        self.cache = PrefixCache(network.slots)
        self.tokens_computed = self.tokens_sampled = 0
        self._paths = np.zeros((MAX_LIVE_REPLIES, network.longest), np.int32)
        self._lock = threading.Lock()

    def generate(
        self, inputs: Sequence[Encoded], draws: np.ndarray, on_token: Callable[[int, list[int]], None] | None = None
    ) -> list[list[int]]:
        with self._lock:
            try:
                return self._generate(inputs, draws, on_token)
            except BaseException:
                self.cache.clear()  # it may name slots that were never computed
                raise

    def _generate(
        self, inputs: Sequence[Encoded], draws: np.ndarray, on_token: Callable[[int, list[int]], None] | None
    ) -> list[list[int]]:
        for context in {encoded.context for encoded in inputs}:
            self.cache.keep(self.cache.match(context))  # or early requests would evict what later ones need
        replies: list[list[int]] = [[] for _ in inputs]
        waiting, live = deque(enumerate(inputs)), list[_Job]()
        lanes = list(range(MAX_LIVE_REPLIES))
        work = Work()
        while waiting or live:
            while waiting and lanes and (job := self._admit(*waiting[0], lanes[-1], live, work)):
                waiting.popleft()
                lanes.pop()
                live.append(job)
                replies[job.index] = job.reply
            best = self.network.best_tokens(work, self._paths, self.sampling.top_k if self.sampling.temperature else 1)
            tokens = pick(
                *best, draws[[j.index for j in live], [len(j.reply) for j in live]], self.sampling.temperature
            )
            self.tokens_computed += len(work.steps)
            self.tokens_sampled += len(live)

            work, stepped, live = Work(), live, []
            for job, token in zip(stepped, tokens.tolist(), strict=True):
                if token not in self._stops:
                    job.reply.append(token)
                    if on_token:
                        on_token(job.index, job.reply)
                if token in self._stops or len(job.reply) == self.sampling.max_new_tokens:
                    self.cache.keep(self._paths[job.lane, : job.context_length])
                    lanes.append(job.lane)
                else:
                    self._extend(job, [token], work)
                    live.append(job)
        return replies

    def _admit(self, index: int, encoded: Encoded, lane: int, live: list[_Job], work: Work) -> _Job | None:
        """Start a reply, unless the cache cannot hold it at its longest beside the live ones."""
        ids = encoded.ids
        known = self.cache.match(ids[:-1])  # the last token is always computed, for its logits
        needed = (
            len(ids) - len(known) + self.sampling.max_new_tokens * (len(live) + 1) - sum(len(j.reply) for j in live)
        )
        if self.cache.free < needed:
            in_use: list[Sequence[int] | np.ndarray] = [known, *(self._paths[job.lane, : job.length] for job in live)]
            self.cache.evict(needed - self.cache.free + self.cache.slots // 32, in_use)
            if self.cache.free < needed:
                return None
        job = _Job(index, len(encoded.context), lane, len(known))
        self._paths[lane, : len(known)] = known
        self._extend(job, ids[len(known) :], work)
        return job

    def _extend(self, job: _Job, tokens: Sequence[int], work: Work) -> None:
        slot = int(self._paths[job.lane, job.length - 1]) if job.length else ROOT
        for token in tokens:
            slot = self._paths[job.lane, job.length] = self.cache.child(slot, token)
            work.steps.append((token, job.lane, job.length))
            job.length += 1
        work.sampled.append(len(work.steps) - 1)
