"""What a run has paid for: each finished remote call with its answer, so that none is paid twice, and the limits."""

import json
import math
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from seq2seq import ModelError

FORMAT_VERSION = 1
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS calls (key, answer, input_tokens, output_tokens, cost);
    CREATE INDEX IF NOT EXISTS by_key ON calls (key);
    PRAGMA user_version = {FORMAT_VERSION};
"""


class BudgetSpentError(ModelError):
    """The next call could pass a limit."""


class Usage(NamedTuple):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0

    @classmethod
    def priced(cls, requests: int, input_tokens: int, output_tokens: int, prices: tuple[float, float]) -> "Usage":
        """Prices are per million input and output tokens."""
        return cls(requests, input_tokens, output_tokens, (input_tokens * prices[0] + output_tokens * prices[1]) / 1e6)

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        return Usage._make(mine + sign * theirs for mine, theirs in zip(self, other, strict=True))


class Ledger:
    """The file is made by the first call. Limits count all that it holds, so they hold across resumes."""

    def __init__(self, path: Path, max_requests: int | None = None, max_cost: float | None = None) -> None:
        self._path, self._lock = path, threading.Condition()
        self._limits = [math.inf if limit is None else limit for limit in (max_requests, max_cost)]
        self.spent, self._under_way = Usage(), Usage()
        if path.exists():
            with self._database() as database:
                totals = "SELECT count(*), total(input_tokens), total(output_tokens), total(cost) FROM calls"
                requests, read, written, cost = database.execute(totals).fetchone()
            self.spent = Usage(requests, int(read), int(written), cost)

    def once(self, key: str, at_most: Usage, call: Callable[[], tuple[Any, Usage]]) -> Any:
        """The stored answer for `key`, or else that of `call`, if the limits leave room for `at_most`."""
        with self._lock:
            with self._database() as database:
                if stored := database.execute("SELECT answer FROM calls WHERE key = ?", (key,)).fetchone():
                    return json.loads(stored[0])
            # Calls under way are counted at their worst, and may leave room when they end.
            self._lock.wait_for(lambda: self._fits(at_most) or not self._under_way.requests)
            if not self._fits(at_most):
                raise BudgetSpentError(
                    f"The budget is spent: {self.spent.requests:,} requests, at a cost of {self.spent.cost:.4g}. "
                    "Raise --max-requests or --max-cost and run again: no finished call is paid for twice."
                )
            self._under_way = self._under_way.plus(at_most)
        try:
            answer, usage = call()
            with self._lock, self._database() as database:
                self.spent = self.spent.plus(usage)
                database.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?)", (key, json.dumps(answer), *usage[1:]))
            return answer
        finally:
            with self._lock:
                self._under_way = self._under_way.plus(at_most, -1)
                self._lock.notify_all()

    def _fits(self, more: Usage) -> bool:
        total = self.spent.plus(self._under_way).plus(more)
        return total.requests <= self._limits[0] and total.cost <= self._limits[1]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
                if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                    raise ModelError(f"{self._path} has a newer format than this PARL reads. Upgrade PARL.")
                if not version:
                    database.executescript(_SCHEMA)
                yield database
        except sqlite3.Error as error:
            raise ModelError(
                f"Cannot use {self._path} ({error}). Check the free space; if the file is damaged, move it away, "
                "which forgets what was spent."
            ) from error
