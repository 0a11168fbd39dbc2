"""What a server with a log does in the background: follow the rollout, judge the canary, learn, and expire texts."""

import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from parl.core.batching import ModelThread
from parl.errors import UserError
from parl.serving import learning
from parl.serving.counters import Counters
from parl.serving.journal import Journal
from parl.serving.options import Options
from parl.serving.recognising import Recogniser
from parl.serving.shelf import Shelf
from parl.traffic.database import LogError
from parl.traffic.erasing import SECONDS_IN_A_DAY, expire
from parl.traffic.leases import LEASE_SECONDS, give_up_leases, take_lease
from parl.traffic.outcomes import metric_names
from parl.traffic.trials import settle_canary
from parl.traffic.versions import ChangedMeanwhileError, Rollout, current_rollout

log = logging.getLogger(__name__)

REST_SECONDS = 0.5  # between two rounds of a job, and at least as long as the last round took
RENEWAL_SECONDS = LEASE_SECONDS / 5
EXPIRIES_IN_A_LIFETIME = 24  # of a text, and at least one a day; each one writes the log's files anew

_JUDGING = "judging"
_EXPIRING = "expiring"


class Upkeep:
    """Each job has a thread. Of the servers that share a log, only the one with a job's lease does that job."""

    def __init__(
        self,
        journal: Journal,
        shelf: Shelf,
        recogniser: Recogniser,
        counters: Counters,
        options: Options,
        worker: ModelThread,
    ) -> None:
        self._journal = journal
        self._database = journal.database
        self._shelf = shelf
        self._recogniser = recogniser
        self._counters = counters
        self._options = options
        self._name = uuid.uuid4().hex
        self._learning = learning.Learning(journal.database, shelf, options, worker, self._name)
        self._stopping = threading.Event()
        self._leases: set[str] = set()
        self._announced: Rollout | None = None
        self._renewed_at = -math.inf
        self._expired_at = -math.inf

    @contextmanager
    def running(self) -> Iterator[None]:
        """Do the jobs meanwhile. At the end, write what is left of the backlog, and let another server take over."""
        jobs = [self._journal.recover, self._follow, self._renew_leases, self._judge, self._learn, self._expire]
        threads = [threading.Thread(target=self._repeat, args=[job], daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join()
            with suppress(LogError):
                self._journal.recover()
                give_up_leases(self._database, self._name)

    def _repeat(self, job: Callable[[], None]) -> None:
        reported = None
        while not self._stopping.is_set():
            started = time.monotonic()
            try:
                job()
                reported = None
            except ChangedMeanwhileError:
                pass  # a person or another server was first, and the next round starts from their change
            except Exception as error:  # no fault may end a job for good
                self._counters.count_failure("log" if isinstance(error, LogError) else "upkeep")
                if str(error) != reported:
                    log.error("%s", error, exc_info=not isinstance(error, UserError))
                reported = str(error)
            self._stopping.wait(max(REST_SECONDS, time.monotonic() - started))

    def _follow(self) -> None:
        rollout = current_rollout(self._database)
        self._recogniser.follow(rollout)
        if rollout != self._announced:
            log.info("%s %s", rollout.sentence, rollout.reason)
            self._announced = rollout
        self._shelf.follow([each for each in (rollout.live, rollout.canary) if each])

    def _renew_leases(self) -> None:
        if time.monotonic() - self._renewed_at < RENEWAL_SECONDS:
            return
        wanted = {_JUDGING: True, learning.LEASE: self._options.learn, _EXPIRING: bool(self._options.keep_days)}
        with self._database.writing(flush=False) as connection:
            held = {name for name in wanted if wanted[name] and take_lease(connection, name, self._name)}
        if learning.LEASE in held - self._leases:
            log.info("This server learns from the outcomes.")
        self._leases = held
        self._renewed_at = time.monotonic()

    def _judge(self) -> None:
        if _JUDGING in self._leases and self._announced and self._announced.canary:
            settle_canary(self._database, self._options.metric_among(metric_names(self._database)))

    def _learn(self) -> None:
        if learning.LEASE in self._leases:
            self._learning.step(self._stopping)

    def _expire(self) -> None:
        keep_days = self._options.keep_days
        if _EXPIRING not in self._leases or not keep_days:
            return
        if time.monotonic() - self._expired_at > SECONDS_IN_A_DAY * min(1, keep_days / EXPIRIES_IN_A_LIFETIME):
            expire(self._database, keep_days)
            self._expired_at = time.monotonic()
