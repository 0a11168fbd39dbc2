"""Turning concurrent requests into batches."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 64


def model_thread() -> Executor:
    """For all of a process's local models, their loading included.

    Each uses every core by itself, and a second thread would bring a second OpenMP pool, which slows every step.
    """
    return ThreadPoolExecutor(1)


class Batcher(Generic[Item, Result]):
    """A batch is whatever waits when the worker comes free.

    The clients of one batch tend to come back together, and the first would then keep the rest waiting. So after large
    batches the worker holds on while requests arrive less than `patience` seconds apart.
    """

    def __init__(
        self, work: Callable[[Sequence[Item]], Sequence[Result]], worker: Executor, patience: float = 0
    ) -> None:
        self._work, self._worker, self._patience, self._usual_size = work, worker, patience, 0
        self._waiting: deque[tuple[Item, Future[Result]]] = deque()

    async def __call__(self, item: Item) -> Result:
        future: Future[Result] = Future()
        self._waiting.append((item, future))
        if len(self._waiting) == 1:
            self._worker.submit(self._drain)
        return await asyncio.wrap_future(future)

    def _drain(self) -> None:
        seen = 0
        while self._patience and seen < len(self._waiting) < self._usual_size:
            seen = len(self._waiting)
            time.sleep(self._patience)
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), MAX_BATCH))]
        self._usual_size = max(len(taken), self._usual_size * 3 // 4)
        if self._waiting:
            self._worker.submit(self._drain)
        self._settle([(item, future) for item, future in taken if future.set_running_or_notify_cancel()])

    def _settle(self, batch: Sequence[tuple[Item, "Future[Result]"]]) -> None:
        try:
            results = self._work([item for item, _ in batch]) if batch else []
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            for one in batch if len(batch) > 1 else ():  # so that one bad request fails alone
                self._settle([one])
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
