"""The settings of a server. This module imports no model library, so that `parl serve --help` is quick."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from parl.core.flags import AT_LEAST_ONE, NOT_NEGATIVE, POSITIVE, check_ranges, flag
from parl.errors import UserError
from parl.traffic.estimates.metric import Metric
from parl.traffic.records import pick_metric

_RANGES = {
    "explore": (0, 1),
    "holdout": (0, 1),
    "canary_share": (0.01, 1),
    "keep_days": POSITIVE,
    "log_wait_seconds": POSITIVE,
    "drain_seconds": NOT_NEGATIVE,
    "max_bytes": AT_LEAST_ONE,
    "max_pending": AT_LEAST_ONE,
    "max_tokens": AT_LEAST_ONE,
}
_NEEDING_A_LOG = ("learn", "metric", "minimise", "known_metrics", "wait_hours", "keep_days")


@dataclass
class Options:
    """How a server listens, whom it admits, and what it does with each request."""

    run_dir: Path | None = None
    """A run's folder, or the shipped agent large or small. Default: savedmodels/run if it has a policy, else large."""
    prompts: str | None = None
    """Serve with no run: a YAML file of `name: text` lines. The server starts on `none`, and explores."""
    responder: str | None = None
    """A Hub id, a folder or openai:MODEL@BASE_URL. Default: the run's; with --prompts none, and only /v1/prompt."""
    host: str = "127.0.0.1"
    port: int = 8080
    api_key: str | None = None
    """Clients must send it, and the pages ask for it as the password. Default: PARL_API_KEY, if that is set."""
    admin_key: str | None = None
    """Opens the routes under /admin, which change the policy and delete texts. Default: PARL_ADMIN_KEY."""
    log: str | None = None
    """Store every decision, with the users' words, and accept outcomes: an SQLite file, or a postgresql:// URL."""
    log_wait_seconds: float = 5.0
    """How long a request waits for a log that is out of reach. After that, replies go out without it."""
    keep_days: float | None = None
    """Delete users' words from the log once they are this old. The decisions and outcomes stay."""
    explore: float | None = None
    """The share of turns that get another prompt than the policy's. Default: 0 for a run, 0.4 while on `none`, and
    0.005 for a learnt policy, which also explores by its own uncertainty."""
    holdout: float = 0.0
    """The share of conversations that get no prompt."""
    learn: bool = False
    """Learn from the outcomes while serving. What is learnt starts as a canary."""
    canary_share: float = 0.5
    """The share of new conversations that a learnt policy gets until it is shown better. 1 makes it live at once."""
    metric: str | None = None
    """The outcome to learn from and to judge by. Default: the log's only one, else thumbs."""
    minimise: bool = False
    """Less of the metric is better."""
    known_metrics: tuple[str, ...] = ()
    """Refuse feedback for any metric but these, --metric and thumbs. Default: any name makes a metric."""
    wait_hours: float = 0.0
    """How long an outcome may take to arrive. Younger conversations do not count yet."""
    missing: float | None = None
    """The value of a conversation that has no outcome after --wait-hours. Default: it is left out."""
    play: bool = False
    """Let the page play the run's goal task. This shows the task's test cases to whoever may open the page."""
    help_pointer: bool = True
    """When a message speaks of self-harm, comfort, and add a fixed pointer to human help."""
    quick_choice: bool = True
    """Has no effect: the sentence encoder is always the exact one. Accepted so that older scripts still run."""
    max_tokens: int | None = None
    """The longest reply that a client may ask of a local model. Default: the run's length, and at least 64."""
    max_bytes: int = 1_000_000
    """A larger request gets 413."""
    max_pending: int = 256
    """With this many requests under way, another gets 429."""
    drain_seconds: int = 120
    """After SIGTERM, how long the requests under way may take to finish."""
    trust: bool = False
    """Import the code that the run names."""
    device: str = "auto"

    def check(self) -> None:
        """Refuse values that are out of range, and flags that do not go together."""
        check_ranges(self, _RANGES)
        self.metric_among(known=())  # which checks --wait-hours and --missing
        if self.prompts and self.run_dir:
            raise UserError("A run has its own prompts, so give --run-dir or --prompts, not both.")
        idle = [name for name in _NEEDING_A_LOG if getattr(self, name)]
        if idle and not self.log:
            raise UserError(f"{flag(idle[0])} needs --log FILE.")
        if self.admin_key and self.admin_key == self.api_key:
            raise UserError("The admin key must differ from the API key, which every client has.")

    def metric_named(self, name: str) -> Metric:
        """Return how to read a metric. The flags describe only the one that --metric names, if it names one."""
        if self.metric not in (None, name):
            return Metric(name)
        return Metric(name, self.minimise, self.wait_hours, self.missing)

    def metric_among(self, known: Collection[str]) -> Metric:
        """Return the metric to learn from and to judge by, given the names that the log has."""
        return self.metric_named(self.metric or pick_metric(known))
