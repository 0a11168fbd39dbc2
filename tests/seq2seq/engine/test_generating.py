import numpy as np
import pytest
import torch

from parl.core import paths
from seq2seq.engine import network, scheduler
from seq2seq.engine.int8 import available_kernels
from seq2seq.engine.loading import load_weights
from seq2seq.local import LocalResponder
from seq2seq.models import load_model
from seq2seq.responder import Request, Sampling, load
from seq2seq.tokens import TokenRequest, TokenSampler
from tests.helpers import assistant, user

CPU = torch.device("cpu")
GREEDY = Sampling(temperature=0, max_new_tokens=10)
SHORT = [user("I lost my job today.")]
LONGER = [*SHORT, assistant("Oh no. What happened?"), user("The shop closed, and they told us this morning.")]
TRUNCATED = LONGER[:2] * 30 + LONGER[2:]
REQUESTS = [
    *(
        Request(history, prompt, seed=seed)
        for seed, history in enumerate((SHORT, LONGER, TRUNCATED))
        for prompt in ("", "Comfort me.", "Comfort me, then ask.")
    ),
    Request(LONGER[:2], role="user"),
    Request(SHORT),
]
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def stock_greedy(local, request):
    ids = torch.tensor([local.make_format().encode(request.history, request.prompt, request.role).ids])
    output = local.model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=10)
    return tuple(token for token in output[0, ids.shape[1] :].tolist() if token != local.tokenizer.eos_token_id)


def tokens(responder, requests=REQUESTS):
    return [completion.token_ids for completion in responder.complete(requests)]


@pytest.fixture(scope="module")
def real():
    return load_model(str(paths.SHIPPED_RESPONDER))


@pytest.mark.parametrize("name", ["llama", "qwen2", "gpt2", pytest.param("real", marks=pytest.mark.slow)])
def test_the_exact_path_gives_the_greedy_tokens_of_generate(name, tiny_models, request):
    local = request.getfixturevalue("real") if name == "real" else load_model(tiny_models[name])
    expected = [stock_greedy(local, each) for each in REQUESTS]
    responder = LocalResponder(local, GREEDY, CPU, "fp32")
    assert (responder.engine is None) == (name == "gpt2")
    assert len(set(expected)) > 3
    assert tokens(responder) == expected
    assert tokens(responder) == expected  # now from the cache


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        ("qwen3", {"head_dim": 16}),
        ("qwen3", {"head_dim": 32, "tie_word_embeddings": True}),  # the heads are wider than the model
        ("llama", {"rope_parameters": LLAMA_3_ROPE}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 500.0, "factor": 4.0}}),
        ("mistral", {}),
        ("llama", {"head_dim": 128, "num_attention_heads": 8, "num_key_value_heads": 4}),  # two bands, padded rows
    ],
)
def test_each_architecture_gives_the_tokens_and_log_probabilities_of_generate(random_model, model_type, changes):
    local = random_model(model_type, vocab_size=200, **changes)
    ids = np.random.default_rng(0).integers(1, 200, 100).tolist()
    output = local.model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=10)
    logits = local.model(output).logits[0].detach()
    expected = logits.log_softmax(1)[range(99, 109), output[0, 100:]]

    sampler = TokenSampler(local, Sampling(1, max_new_tokens=10, log_probs=True), CPU, "fp32")
    (draft,) = sampler.sample([TokenRequest(ids, 0, greedy=True)])
    assert sampler.engine is not None
    assert draft.tokens == output[0, 100:].tolist()
    assert draft.log_probs == pytest.approx(expected.tolist(), abs=1e-3)


def test_a_small_cache_and_few_lanes_change_nothing(tiny_models, monkeypatch):
    requests = [Request([user(f"{i} " * (3 + i))], prompt, seed=i) for i in range(30) for prompt in ("", "Ask.")]
    expected = tokens(load(tiny_models["llama"], device="cpu"), requests)
    monkeypatch.setattr(network, "CACHE_BYTES", 1)
    monkeypatch.setattr(network, "CHUNK_TOKENS", 24)
    monkeypatch.setattr(scheduler, "MAX_LIVE_REPLIES", 5)
    cramped = load(tiny_models["llama"], device="cpu")
    assert tokens(cramped, requests) == expected
    assert cramped.engine.tokens_computed > 3 * cramped.engine.cache.slots


def test_the_smallest_cache_holds_a_blend_of_two_of_the_longest_inputs(random_model, monkeypatch):
    monkeypatch.setattr(network, "CACHE_BYTES", 1)
    responder = LocalResponder(random_model(), Sampling(max_new_tokens=64), CPU, "auto")
    requests = [Request([user(f"{word} " * 300)], "x", blend=("y", 0.5)) for word in ("red", "blue", "now")]
    assert [completion.input_tokens > 100 for completion in responder.complete(requests)] == [True] * 3


@pytest.mark.parametrize("name", ["llama", "gpt2", "blenderbot"])
def test_a_sampled_reply_depends_on_its_seed_and_not_on_its_batch(name, tiny_models):
    responder = load(tiny_models[name], Sampling(max_new_tokens=6), "cpu")
    together = tokens(responder)
    assert together == [tokens(responder, [request])[0] for request in REQUESTS]
    assert tokens(responder, [Request(SHORT, seed=99)])[0] != together[0]


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_a_blend_takes_the_best_token_of_the_blended_logits(name, tiny_models):
    local = load_model(tiny_models[name])
    inputs = [local.make_format().encode(SHORT, prompt, "assistant").ids for prompt in ("Ask.", "Comfort me now.")]
    expected = []
    for _ in range(10):
        one, other = (local.model(torch.tensor([[*ids, *expected]])).logits[0, -1] for ids in inputs)
        expected.append(int((0.6 * one + 0.4 * other).argmax()))
    requests = [Request(SHORT, "Ask.", blend=blend) for blend in (None, ("Comfort me now.", 0.4), ("Other.", 0.0))]
    plain, blended, hardly = tokens(LocalResponder(local, GREEDY, CPU, "fp32"), requests)
    assert blended == tuple(expected) != plain == hardly


@pytest.mark.slow
def test_siblings_and_later_turns_reuse_the_history(real):
    responder = LocalResponder(real, Sampling(max_new_tokens=1), CPU, "auto")
    context, cue = responder.format.encode(LONGER, "Comfort me.", "assistant")
    responder.complete([Request(LONGER, "Comfort me.")] * 8)
    assert responder.engine.tokens_computed == len(context) + len(cue) + 7
    responder.engine.tokens_computed = 0
    later = [*LONGER, assistant("I'm sorry.")]
    responder.complete([Request(later, role="user")])
    assert responder.engine.tokens_computed <= len(responder.format.encode(later, "", "user").ids) - len(context)


def test_an_interrupted_call_leaves_no_trace(tiny_models):
    def interrupt(*_):
        raise KeyboardInterrupt

    expected = tokens(load(tiny_models["llama"], GREEDY, "cpu"))
    responder = load(tiny_models["llama"], GREEDY, "cpu")
    with pytest.raises(KeyboardInterrupt):
        responder.complete(REQUESTS, interrupt)
    assert tokens(responder) == expected


@pytest.mark.slow
@pytest.mark.parametrize("vnni", [True, False])
def test_int8_costs_under_three_percent_in_perplexity(real, vnni):
    usable = [kernels for kernels in available_kernels() if kernels.vnni == vnni]
    if not usable:
        pytest.skip("this processor has no such kernels")
    lossy = network.Network(load_weights(real, usable[0], 256), 256)
    openers = (paths.SAMPLE / "validation.txt").read_text(encoding="utf-8").splitlines()[1:]
    excess = []
    for start in range(0, len(openers), 8):
        ids = list(real.make_format().encode(list(map(user, openers[start : start + 8])), "", "user").context)
        with torch.no_grad():
            exact = real.model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item()
        excess.append(-lossy.log_probabilities(ids).mean() - exact)
    assert 0.97 < np.exp(np.mean(excess)) < 1.03
