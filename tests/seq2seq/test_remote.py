import threading
import time
from email.utils import formatdate

import pytest

from seq2seq import ModelError, remote
from seq2seq.ledger import BudgetSpentError, Ledger
from seq2seq.responder import Remote, Request, load
from tests.helpers import user

HELLO = [Request([user("Hi.")], "Ask.")]


def in_turn(*answers):
    queue = list(answers)
    return lambda _: queue.pop(0)


@pytest.mark.parametrize(
    ("content", "text"), [(" Why? ", "Why?"), (None, ""), ([{"type": "text", "text": "Hm."}], "Hm.")]
)
def test_content_may_be_null_or_parts(server, content, text):
    server.answer = lambda _: content
    assert load(server.spec).complete(HELLO)[0].text == text
    assert server.seen[0]["messages"] == [user("Hi.\n\n(Ask.)")]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(server, monkeypatch, as_date):
    waits, model = [], load(server.spec)
    monkeypatch.setattr(time, "sleep", waits.append)
    server.answer = in_turn(
        (429, {"Retry-After": formatdate(time.time() + 30, usegmt=True) if as_date else "30"}, {}), "Yes."
    )
    assert model.complete(HELLO)[0].text == "Yes." and 20 < max(waits) <= 30


def test_a_failing_model_is_tried_five_times_and_named_without_its_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.answer = lambda _: (503, {"Retry-After": "0.01"}, {"error": "bad key sk-secret"})
    with pytest.raises(ModelError, match="tiny at http://127.0.0.1") as error:
        load(server.spec).complete(HELLO)
    assert "bad key ***" in str(error.value) and len(server.seen) == 5


def test_a_hang_ends_in_an_error(server, monkeypatch):
    monkeypatch.setattr(remote, "RETRIES", 1)
    release = threading.Event()
    server.answer = lambda _: release.wait(30) and "Too late."
    with pytest.raises(ModelError, match="timed out"):
        load(server.spec, remote=Remote(timeout=0.3)).complete(HELLO)
    release.set()
    assert len(server.seen) == 2


def test_a_stream_skips_chunks_without_choices(server):
    deltas = [{"role": "assistant", "content": None}, {"content": "Why"}, {"content": " not?"}, {}]
    server.answer = lambda _: (
        200,
        {},
        [{"choices": []}, *({"choices": [{"delta": d}]} for d in deltas), {"choices": None}],
    )
    seen = []
    assert load(server.spec).complete(HELLO, lambda _, text: seen.append(text))[0].text == "Why not?"
    assert seen == ["Why", "Why not?"]


def test_a_server_that_wants_the_newer_length_field_gets_it(server):
    server.answer = lambda body: (
        (400, {}, {"error": "Use 'max_completion_tokens'."}) if "max_tokens" in body else "Yes."
    )
    assert load(server.spec).complete(HELLO)[0].text == "Yes." and server.seen[1]["max_completion_tokens"] == 40


def test_calls_run_together_up_to_the_limit(server):
    three, running, most = threading.Barrier(3, timeout=20), set(), []

    def answer(body):
        running.add(body["seed"])
        most.append(len(running))
        three.wait()
        running.remove(body["seed"])
        return str(body["seed"])

    server.answer = answer
    replies = load(server.spec, remote=Remote(concurrency=3)).complete(
        [Request([user("Hi.")], seed=i) for i in range(9)]
    )
    assert [reply.text for reply in replies] == list("012345678") and max(most) == 3


@pytest.mark.parametrize(("limits", "allowed"), [((5, None), 5), ((None, 100), 7)])
def test_a_limit_is_never_passed_and_nothing_is_paid_twice(server, tmp_path, limits, allowed):
    def complete(*limits):
        ledger = Ledger(tmp_path / "calls.sqlite", *limits)
        load(server.spec, remote=Remote(prices=(0, 1e6), ledger=ledger)).complete(
            [Request([user("Hi.")], seed=i) for i in range(12)]
        )
        return ledger.spent

    with pytest.raises(BudgetSpentError):
        complete(*limits)
    assert len(server.seen) == allowed  # each costs 10, and might cost 40
    assert complete() == (12, 240, 120, 120) and len(server.seen) == 12
