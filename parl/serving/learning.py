"""`--learn`: from the log's outcomes to a learnt version, which starts as a canary and is then kept up to date."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

from parl.core.batching import ModelThread
from parl.learners.bandit import Bandit
from parl.learners.logged import WINDOW, BanditLearner, Examples
from parl.prompts.sets import NONE
from parl.serving.options import Options
from parl.serving.packing import bandit_bytes, learnt_version
from parl.serving.policies import FixedPolicy
from parl.serving.shelf import Shelf
from parl.traffic.database import Database, in_batches
from parl.traffic.estimates.credit import Credit, credits_of
from parl.traffic.estimates.metric import Metric
from parl.traffic.leases import take_lease
from parl.traffic.log import traffic_of
from parl.traffic.news import News, without_texts
from parl.traffic.outcomes import metric_names
from parl.traffic.records import Decision, Traffic
from parl.traffic.versions import Rollout, current_rollout, deploy, revise

log = logging.getLogger(__name__)

LEASE = "learning"
EMBEDDED_AT_ONCE = 8  # examples; requests share the models' thread, and wait for no more than these
EXAMPLES_AFTER_A_ROLLBACK = 500  # newer ones, before a learnt policy is offered again
FORGETTING_SECONDS = 30  # between two searches for examples whose texts have been deleted


class _Taught(NamedTuple):
    """What the learner was last told of a decision."""

    time: float
    value: float
    weight: float


class _Course:
    """A learner for one starting policy and one metric. All that it knows comes from the log, so nothing is stored."""

    def __init__(
        self, parent_id: str, parent: FixedPolicy, metric: Metric, database: Database, worker: Executor
    ) -> None:
        self.parent_id = parent_id
        self.parent = parent
        self.metric = metric
        self.learner = BanditLearner(len(parent.space.names), metric.minimise)
        self._database = database
        self._worker = worker
        self._news = News(metric, WINDOW)
        self._unread: list[Sequence[str]] = []  # batches of conversations, kept in case the log fails meanwhile
        self._taught: dict[str, _Taught] = {}
        self._forgot_at = time.monotonic()

    def count_since(self, moment: float) -> int:
        """Return the number of examples whose decision came after this time."""
        return sum(each.time > moment for each in self._taught.values())

    def catch_up(self, stopping: threading.Event) -> None:
        """Tell the learner of every outcome that is new or corrected, and of every text that was deleted."""
        self._unread += in_batches(self._news.since_last_time(self._database, time.time()))
        while self._unread and not stopping.is_set():
            with self._database.reading() as connection:
                traffic = traffic_of(connection, self._unread[-1])
            self._teach(traffic)
            self._unread.pop()
        if time.monotonic() - self._forgot_at > FORGETTING_SECONDS:
            self._forget()

    def _teach(self, traffic: Traffic) -> None:
        credited = [
            each
            for each in credits_of(traffic, self.metric, time.time())
            if self._has_our_prompt(each.decision, traffic) and self._taught.get(each.decision.id) != _taught(each)
        ]
        parent = self.parent
        for start in range(0, len(credited), EMBEDDED_AT_ONCE):
            some = credited[start : start + EMBEDDED_AT_ONCE]
            examples = self._worker.submit(Examples.of, some, parent.space.names, parent.embed, parent.prefer)
            self.learner.record(examples.result())
            self._taught |= {each.decision.id: _taught(each) for each in some}

    def _has_our_prompt(self, decision: Decision, traffic: Traffic) -> bool:
        """A prompt whose text was edited is another prompt. Format 1 stored no texts, so there the name must do."""
        ours = self.parent.prompts.get(decision.prompt)
        sent = traffic.prompts.get(decision.version or "", {}).get(decision.prompt, ours)
        return ours is not None and (sent == ours or decision.prompt == NONE)

    def _forget(self) -> None:
        newest = sorted(self._taught, key=lambda each: self._taught[each].time)[-WINDOW:]
        deleted = without_texts(self._database, newest)
        self.learner.forget(deleted)
        self._taught = {each: self._taught[each] for each in newest if each not in deleted}
        self._forgot_at = time.monotonic()


def _taught(credit: Credit) -> _Taught:
    return _Taught(credit.decision.time, credit.value, credit.weight)


class Learning:
    """One server's learning. `holder` is its name on the lease, without which it publishes nothing."""

    def __init__(self, database: Database, shelf: Shelf, options: Options, worker: ModelThread, holder: str) -> None:
        self._database = database
        self._shelf = shelf
        self._options = options
        self._worker = worker
        self._holder = holder
        self._course: _Course | None = None

    def step(self, stopping: threading.Event) -> None:
        """Learn from what is new in the log, and publish the result if a fit was due."""
        rollout = current_rollout(self._database)
        serving = [self._shelf.load(each) for each in (rollout.canary, rollout.live) if each]
        learnt = next((each for each in serving if each.parent), None)
        course = self._course_from(learnt.parent if learnt and learnt.parent else rollout.live)
        course.catch_up(stopping)
        may_publish = learnt is not None or self._may_offer(course, rollout)
        if stopping.is_set() or not (may_publish and course.learner.is_due):
            return
        with self._worker.giving_way():
            bandit = course.learner.fit()
        if bandit.is_trained:
            self._publish(bandit, course, rollout, learnt.id if learnt else None)

    def _course_from(self, parent_id: str) -> _Course:
        metric = self._options.metric_among(metric_names(self._database))
        if self._course is None or (self._course.parent_id, self._course.metric) != (parent_id, metric):
            parent = self._shelf.load(parent_id).policy
            assert isinstance(parent, FixedPolicy)
            log.info("Learning from the outcomes named '%s', starting from the version %s.", metric.name, parent_id)
            self._course = _Course(parent_id, parent, metric, self._database, self._worker)
        return self._course

    def _may_offer(self, course: _Course, rollout: Rollout) -> bool:
        """Another's canary is left to its trial, and what was just rolled back is not offered again at once."""
        if rollout.action == "roll back":
            return course.count_since(rollout.time) >= EXAMPLES_AFTER_A_ROLLBACK
        return rollout.canary is None

    def _publish(self, bandit: Bandit, course: _Course, rollout: Rollout, learnt_id: str | None) -> None:
        with self._database.writing() as connection:
            if not take_lease(connection, LEASE, self._holder):
                return
            if learnt_id:
                revise(connection, learnt_id, bandit_bytes(bandit))
                return
        version = learnt_version(course.parent_id, course.parent.prompts, bandit)
        reason = f"It was learnt from the {course.metric.name} of {course.count_since(0):,} decisions."
        deploy(self._database, version, self._options.canary_share, reason, after=rollout)
