"""The agent that talks when none is named: the large one, or the small one where that cannot run."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from parl.core import paths
from parl.runs.folder import Run, has_default_run, open_run
from seq2seq import ModelError

log = logging.getLogger(__name__)

Started = TypeVar("Started")


def start_agent(run_dir: Path | None, start: Callable[[Run], Started], responder: str | None = None) -> Started:
    """Call `start` with the run that was named, else the user's default run, else the best shipped agent."""
    if run_dir or has_default_run():
        return start(open_run(run_dir))
    return start(open_run(shipped_agent_for(responder))) if responder else start_best_shipped(start)


def shipped_agent_for(responder: str) -> Path:
    """Return the shipped agent to use with a responder that was named. The small one knows only its own prompts."""
    return paths.SHIPPED_AGENT if responder in ("default", paths.SMALL) else paths.LARGE_AGENT


def start_best_shipped(start: Callable[[Run], Started]) -> Started:
    """Call `start`, which must load the responder, with the large agent. If that fails, call it with the small one."""
    try:
        return start(open_run(paths.LARGE_AGENT))
    except ModelError as error:
        _note_fallback(str(error))
    return start(Run.open(paths.SHIPPED_AGENT))


@cache  # so that it is said once
def _note_fallback(cause: str) -> None:
    log.warning(
        "The large agent cannot run here, so the small one answers, and its replies are much poorer. Name `small` to "
        "skip this attempt. %s",
        cause,
    )
