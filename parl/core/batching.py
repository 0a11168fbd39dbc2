"""The thread that runs the models, and turning concurrent requests into batches for it."""

import asyncio
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 64
GIVING_WAY_SECONDS = 2.0  # the longest that background work is put off, however busy the models are
_POLL_SECONDS = 0.002  # between looks at a batch that may still grow


class ModelThread(ThreadPoolExecutor):
    """A single thread, to which background work on other threads can give way."""

    def __init__(self) -> None:
        super().__init__(1)
        self._idle = threading.Event()
        self._idle.set()

    def submit(self, job: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        """Queue a job."""

        def run() -> Result:
            self._idle.clear()
            try:
                return job(*args, **kwargs)
            finally:
                self._idle.set()

        return super().submit(run)

    @contextmanager
    def giving_way(self, seconds: float = GIVING_WAY_SECONDS) -> Iterator[None]:
        """Hold the calling thread still whenever a job runs, but only for the first `seconds`, so that it does finish.

        Many small steps of numpy slow a model several times over, since the two compete for the interpreter's lock
        and for the cores. The profiler's hook runs at every call, so the work needs no stopping places of its own.
        """
        deadline = time.monotonic() + seconds

        def wait_while_busy(*_: object) -> None:
            if not self._idle.is_set():
                self._idle.wait(deadline - time.monotonic())

        earlier_hook = sys.getprofile()
        sys.setprofile(wait_while_busy)
        try:
            yield
        finally:
            sys.setprofile(earlier_hook)


def model_thread() -> ModelThread:
    """Return the one thread on which a process loads and runs all of its local models.

    Each uses every core by itself, and a second thread would bring a second OpenMP pool, which slows every step.
    """
    return ModelThread()


@dataclass(frozen=True)
class _Job(Generic[Item, Result]):
    item: Item
    future: Future[Result] = field(default_factory=Future)


class Batcher(Generic[Item, Result]):
    """An async function of one item, made from a function of many. A batch is what waits when the worker comes free.

    The clients of one batch tend to come back together, and the first would then keep the rest waiting. `patience` is
    the share of a batch's time for which the next waits to grow as large. With `fail_alone`, a batch that fails is
    tried again one by one, so that a bad request spoils no other.
    """

    def __init__(
        self,
        work: Callable[[Sequence[Item]], Sequence[Result]],
        worker: Executor,
        patience: float = 0,
        fail_alone: bool = True,
    ) -> None:
        self._work = work
        self._worker = worker
        self._patience = patience
        self._fail_alone = fail_alone
        self._waiting: deque[_Job[Item, Result]] = deque()
        self._last_size = 0
        self._patient_until = 0.0

    async def __call__(self, item: Item) -> Result:
        """Return the item's result, once the batch that it joins is done."""
        job: _Job[Item, Result] = _Job(item)
        self._waiting.append(job)
        if len(self._waiting) == 1:
            self._worker.submit(self._run_next_batch)
        return await asyncio.wrap_future(job.future)

    def _run_next_batch(self) -> None:
        started = time.monotonic()
        if started < self._patient_until and len(self._waiting) < self._last_size:
            time.sleep(_POLL_SECONDS)
            self._worker.submit(self._run_next_batch)  # behind the worker's other work, which may feed this queue
            return

        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), MAX_BATCH))]
        if self._waiting:
            self._worker.submit(self._run_next_batch)
        still_wanted = [job for job in taken if job.future.set_running_or_notify_cancel()]
        if still_wanted:
            self._settle(still_wanted)

        finished = time.monotonic()
        self._last_size = len(taken)
        self._patient_until = finished + self._patience * (finished - started)

    def _settle(self, batch: Sequence[_Job[Item, Result]]) -> None:
        """Do the work, and give each job its result or its error."""
        try:
            results = self._work([job.item for job in batch])
        except Exception as error:
            try_alone = self._fail_alone and len(batch) > 1
            for job in batch:
                if try_alone:
                    self._settle([job])
                else:
                    job.future.set_exception(error)
        else:
            for job, result in zip(batch, results, strict=True):
                job.future.set_result(result)
