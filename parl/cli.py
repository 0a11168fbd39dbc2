"""The `parl` command, and what every entry point shares."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from parl import __version__, paths
from parl.errors import UserError
from reward_models import RewardError
from seq2seq import ModelError

COMMANDS = {
    "demo": "watch the shipped agent talk, then train a policy for a few minutes",
    "infer": "chat with an agent",
    "train": "train a prompt policy, or resume one",
    "evaluate": "measure a policy, a reward, a responder or a table of replies; run a rating study",
    "serve": "serve an agent behind the OpenAI protocol, with a web page",
    "export": "copy just the agent out of a run",
    "prompts": "check a prompt set cheaply before training",
    "finetune": "tune a responder to follow prompts and to play the user",
    "grpo": "improve the responder itself, on dialogues or on tasks that can be checked",
    "fit_rewards": "fit the reward models",
}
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
    """Notes go to stderr; a user's mistake becomes one message and exit status 2."""
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if sys.path[0] == str(Path.cwd()) != str(paths.PACKAGE.parent):
        sys.path.append(sys.path.pop(0))  # `python -m` puts it first, where a user's evaluation.py would shadow ours
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console in an old code page cannot show every reply
    handler = logging.StreamHandler()
    loggers = [logging.getLogger(package) for package in ("parl", "seq2seq", "reward_models")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    except (UserError, ModelError, RewardError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except BrokenPipeError:
        raise SystemExit(141) from None
    except OSError as error:
        print(f"Error: {error}. Check the path, its permissions and the free space, then run again.", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def main(argv: Sequence[str] | None = None) -> None:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name.replace("-", "_") in COMMANDS:
        module = "prompts.__main__" if name == "prompts" else name.replace("-", "_")
        run: Callable[[Sequence[str]], None] = importlib.import_module(f"parl.{module}").main
        run(arguments)
        return
    if name == "--version":
        print(f"parl {__version__}")
        return
    usage = "usage: parl COMMAND [--help], or parl --version\n\n" + "\n".join(
        f"  {key:12} {text}" for key, text in COMMANDS.items()
    )
    if name not in ("-h", "--help"):
        print(f"Error: there is no command '{name}'.\n{usage}", file=sys.stderr)
        raise SystemExit(2)
    print(usage)
