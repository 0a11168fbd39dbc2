import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from reward_models.rewards import Scores
from seq2seq.responder import Completion

ROOT = Path(__file__).resolve().parents[1]
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the public data set in ../shared/data/{name}")
    return path


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def start_parl(*arguments, **options):
    command = [sys.executable, "-m", "parl", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def refusal(capsys, main, *arguments):
    """The message of a command that must exit with status 2."""
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert stop.value.code == 2
    message = capsys.readouterr().err
    assert "Traceback" not in message
    return message[message.lower().rindex("error: ") :] if "error: " in message.lower() else message


class ScriptedResponder:
    precision, revision = "fp32", None

    def __init__(self, script=None):
        self.script = script or self.plain
        self.requests = []

    @staticmethod
    def plain(request):
        if request.role == "user":
            return f"Then thing {request.seed % 7} happened on day {len(request.history)}."
        return f"You said to {request.prompt or 'go on.'}"

    def complete(self, requests, on_text=None):
        self.requests += requests
        written = map(self.script, requests)
        return [text if isinstance(text, Completion) else Completion(text) for text in written]


class ScriptedReward:
    name, needs_user_turn = "scripted", False

    def __init__(self, score):
        self.score = score

    def __call__(self, histories, replies, user_turns=None):
        return Scores(np.array(list(map(self.score, histories, replies))), {})
