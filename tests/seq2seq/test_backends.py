from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import T5Config, T5ForConditionalGeneration

from seq2seq import ModelError
from seq2seq.devices import pick_device
from seq2seq.responder import Request, Sampling, load
from seq2seq.sampling import Draft, pick
from tests.helpers import user


def test_sampling_follows_the_softmax():
    drafts = [SimpleNamespace(draw=draw, sampling=Sampling(0.5)) for draw in (np.arange(1000) + 0.5) / 1000]
    logits, tokens = np.tile(np.log([0.6, 0.3, 0.1]) * 0.5, (1000, 1)), np.tile([7, 8, 9], (1000, 1))
    assert np.bincount(pick(logits, tokens, drafts))[7:].tolist() == [600, 300, 100]


@pytest.mark.parametrize(("penalty", "expected"), [(0, [3, 3]), (0.5, [3, 3]), (2, [4, 4])])
def test_a_token_that_would_repeat_three_in_a_row_is_marked_down(penalty, expected):
    sampling = Sampling(temperature=0, repeat_penalty=penalty)
    from_context, from_itself = Draft([1, 2, 3], 0, sampling, {0}), Draft([], 0, sampling, {0})
    for draft, tokens in ((from_context, [1, 2]), (from_itself, [1, 2, 3, 1, 2])):
        assert all(map(draft.add, tokens))
    assert pick(np.array([[1, 0]] * 2), np.array([[3, 4]] * 2), [from_context, from_itself]).tolist() == expected


@pytest.mark.parametrize(("presence", "frequency", "expected"), [(0.6, 0, 3), (0, 0.6, 4), (1.2, 0, 4)])
def test_presence_counts_once_and_frequency_each_time(presence, frequency, expected):
    draft = Draft([], 0, Sampling(0, presence_penalty=presence, frequency_penalty=frequency), {0})
    assert draft.add(3) and draft.add(3) and pick(np.array([[1, 0]]), np.array([[3, 4]]), [draft]) == expected


def test_top_p_keeps_the_likeliest_tokens_that_reach_it():
    drafts = [SimpleNamespace(draw=draw, sampling=Sampling(1, top_p=0.7)) for draw in (np.arange(900) + 0.5) / 900]
    logits, tokens = np.tile(np.log([0.6, 0.3, 0.1]), (900, 1)), np.tile([0, 1, 2], (900, 1))
    assert np.bincount(pick(logits, tokens, drafts)).tolist() == [600, 300]


def test_a_completion_carries_the_ids_as_sampled_not_as_its_text_encodes(tiny_models):
    responder = load(tiny_models["llama"], Sampling(max_new_tokens=20), "cpu")
    completions = responder.complete([Request([user("Hi.")], seed=seed) for seed in range(8)])
    assert all(responder.tokenizer.decode(c.token_ids, skip_special_tokens=True).strip() == c.text for c in completions)
    assert any(len(responder.tokenizer.encode(responder.tokenizer.decode(c.token_ids))) != 20 for c in completions)


def test_a_tokenizer_without_its_files_is_not_taken_for_one(tmp_path):
    T5ForConditionalGeneration(T5Config(vocab_size=9, d_model=8, d_ff=8, num_layers=1)).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="tokenizer's files are missing"):
        load(str(tmp_path))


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


def test_a_folder_without_a_model_is_named_as_such(tmp_path):
    for folder, cause in ((tmp_path, "holds no model"), (tmp_path / "gone", "no such folder")):
        with pytest.raises(ModelError, match=cause):
            load(str(folder))
