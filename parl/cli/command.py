"""What every command shares: where notes go, and how a mistake is reported."""

import gc
import io
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from parl.core import paths
from parl.core.results import dump
from parl.errors import UserError
from reward_models import RewardError
from seq2seq import ModelError

# Exit statuses. The last two are what a shell reports for SIGINT and SIGPIPE.
MISTAKE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141

# New objects between two garbage collections. With Python's 700, collecting takes a fifth of the time of our imports.
_COLLECTION_THRESHOLD = 20_000

_QUIET_LIBRARIES = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_VERBOSITY": "error",
    "DATASETS_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
    "TQDM_DELAY": "3",  # downloads keep their bars, and loading weights from disk has none
}


@contextmanager
def command() -> Iterator[None]:
    """Run a command's work: notes go to stderr, and a user's mistake becomes one message and exit status 2."""
    _prepare_process()
    try:
        with _notes_on_stderr():
            yield
    except (UserError, ModelError, RewardError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(MISTAKE) from None
    except BrokenPipeError:
        raise SystemExit(PIPE_CLOSED) from None
    except OSError as error:
        print(f"Error: {error}. Check the path, its permissions and the free space, then run again.", file=sys.stderr)
        raise SystemExit(MISTAKE) from None
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None


def print_json(result: object) -> None:
    """Print a typed result as the one JSON object of `--json`."""
    print(json.dumps(dump(result)))


def _prepare_process() -> None:
    gc.set_threshold(_COLLECTION_THRESHOLD)
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    here = Path.cwd()
    if sys.path[0] == str(here) and here != paths.PACKAGE.parent:
        sys.path.append(sys.path.pop(0))  # `python -m` puts it first, where a user's evaluation.py would shadow ours
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console in an old code page cannot show every reply


class _CurrentStderr:
    """Whatever `sys.stderr` is at the moment. A progress bar replaces it, to print notes above itself."""

    def write(self, text: str) -> int:
        return sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    handler = logging.StreamHandler(_CurrentStderr())
    loggers = [logging.getLogger(package) for package in ("parl", "seq2seq", "reward_models")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
