import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from seq2seq import ModelError
from seq2seq.devices import pick_device
from seq2seq.responder import Request, Sampling, load
from seq2seq.sampling import Draft, pick
from tests.helpers import user


@pytest.fixture
def server():
    """Gives the queued (status, content) answers, and records the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            httpd.seen.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, content = httpd.answers.pop(0)
            body = {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.seen, httpd.spec = [], f"openai:tiny@http://127.0.0.1:{httpd.server_port}/v1"
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize(
    ("content", "text"), [(" Why? ", "Why?"), (None, ""), ([{"type": "text", "text": "Hm."}], "Hm.")]
)
def test_a_remote_model_gets_the_prompt_and_is_retried(server, content, text):
    server.answers = [(429, ""), (200, content)]
    assert load(server.spec).complete([Request([user("Hi.")], "Ask.")])[0].text == text
    assert server.seen[1]["messages"] == [user("Hi.\n\n(Ask.)")]


def test_a_failing_remote_model_is_named_and_its_key_is_not(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.answers = [(500, "bad key sk-secret")] * 5
    with pytest.raises(ModelError, match="tiny at http://127.0.0.1") as error:
        load(server.spec).complete([Request([user("Hi.")])])
    assert "sk-secret" not in str(error.value)
    assert len(server.seen) == 5


def test_sampling_follows_the_softmax():
    drafts = [SimpleNamespace(draw=draw) for draw in (np.arange(1000) + 0.5) / 1000]
    logits, tokens = np.tile(np.log([0.6, 0.3, 0.1]) * 0.5, (1000, 1)), np.tile([7, 8, 9], (1000, 1))
    assert np.bincount(pick(logits, tokens, drafts, Sampling(0.5)))[7:].tolist() == [600, 300, 100]


@pytest.mark.parametrize(("penalty", "expected"), [(0, [3, 3]), (0.5, [3, 3]), (2, [4, 4])])
def test_a_token_that_would_repeat_three_in_a_row_is_marked_down(penalty, expected):
    sampling = Sampling(temperature=0, repeat_penalty=penalty)
    from_context, from_itself = Draft([1, 2, 3], 0, sampling, {0}), Draft([], 0, sampling, {0})
    for draft, tokens in ((from_context, [1, 2]), (from_itself, [1, 2, 3, 1, 2])):
        assert all(map(draft.add, tokens))
    assert (
        pick(np.array([[1, 0]] * 2), np.array([[3, 4]] * 2), [from_context, from_itself], sampling).tolist() == expected
    )


def test_streamed_text_ends_as_the_whole_reply(tiny_models):
    for name in ("llama", "gpt2"):
        seen = []
        responder = load(tiny_models[name], Sampling(max_new_tokens=5), "cpu")
        (completion,) = responder.complete([Request([user("Hi.")])], lambda _, text, seen=seen: seen.append(text))
        assert len(seen) == 5 and seen[-1] == completion.text.rstrip("\ufffd") and completion.cut_off


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_auto_prefers_a_gpu(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device("auto").type == expected
    with pytest.raises(ModelError, match="'tpu' is not available"):
        pick_device("tpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(tiny_models):
    requests, greedy = [Request([user("Hi.")]), Request([user("How was the trip?")], "Ask.")], Sampling(temperature=0)
    on_cpu, on_gpu = (
        load(tiny_models["llama"], greedy, device, "fp32").complete(requests) for device in ("cpu", "cuda")
    )
    assert on_cpu == on_gpu
    assert load(tiny_models["llama"], greedy, "cuda").precision in ("bf16", "fp16")
