"""From a stored model to the engine's weights."""

import gc
import json

import peft
import pytest
import torch

from seq2seq import ModelError, memory
from seq2seq.engine import loading, store
from seq2seq.engine.int8 import available_kernels
from seq2seq.engine.network import Network
from seq2seq.models import StoredModel, load_model

KERNELS = available_kernels()
TOKENS = [2, 4, 7, 8, 7, 9, 3, 4, 5]
pytestmark = pytest.mark.skipif(not KERNELS, reason="int8 needs an x86 processor with AVX2")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(store.FOLDER_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "SMALLEST_CACHED", 0)
    return store.cache_folder()


def save(local, folder, dtype=torch.float32, **options):
    local.model.to(dtype).save_pretrained(folder, **options)
    local.tokenizer.save_pretrained(folder)
    return str(folder)


def save_adapter(base, folder, seed=0, **options):
    model = load_model(base).model
    torch.manual_seed(seed)
    config = peft.LoraConfig(r=4, lora_alpha=6, target_modules="all-linear", init_lora_weights=False, **options)
    peft.get_peft_model(model, config).save_pretrained(folder)
    return str(folder)


def scores(model, kernels=None):
    weights = loading.load_weights(model, kernels or KERNELS[0], len(TOKENS))
    return Network(weights, len(TOKENS)).log_probabilities(TOKENS).tolist()


def forbid(monkeypatch, method):
    monkeypatch.setattr(StoredModel, method, lambda *_: pytest.fail(f"{method} was called"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model_type", "changes", "saving"),
    [
        ("llama", {}, {}),
        ("llama", {"tie_word_embeddings": True}, {"dtype": torch.bfloat16}),
        ("qwen2", {}, {"dtype": torch.float16}),
        ("qwen3", {"head_dim": 16}, {"max_shard_size": "50KB"}),
    ],
)
def test_a_model_is_converted_without_being_loaded_and_then_read_from_the_cache(
    random_model, tmp_path, monkeypatch, model_type, changes, saving
):
    spec = save(random_model(model_type, **changes), tmp_path / "model", **saving)
    expected = scores(load_model(spec))
    forbid(monkeypatch, "load")
    assert scores(StoredModel(spec)) == expected
    gc.collect()
    forbid(monkeypatch, "tensors")
    assert scores(StoredModel(spec)) == expected


@pytest.mark.parametrize("options", [{}, {"use_rslora": True}, {"use_dora": True}, {"modules_to_save": ["lm_head"]}])
def test_an_adapter_is_merged_exactly_as_peft_merges_it(random_model, tmp_path, monkeypatch, options):
    base = save(random_model(), tmp_path / "base", torch.bfloat16)
    spec = save_adapter(base, tmp_path / "adapter", **options)
    expected = scores(load_model(spec))
    if not options:
        forbid(monkeypatch, "load")
    assert scores(StoredModel(spec)) == expected != scores(StoredModel(base))


def test_weights_in_the_older_file_format_are_loaded_whole(random_model, tmp_path):
    local = random_model()
    spec = save(local, tmp_path / "model")
    (tmp_path / "model" / "model.safetensors").unlink()
    torch.save(local.model.state_dict(), tmp_path / "model" / "pytorch_model.bin")
    assert scores(StoredModel(spec)) == scores(local)


def test_new_weights_a_new_adapter_or_other_kernels_are_never_served_from_the_cache(random_model, tmp_path, cache):
    for seed in (0, 1):
        base = save(random_model(seed=seed), tmp_path / "base")
        assert scores(StoredModel(base)) == scores(load_model(base))
    for seed in (0, 1):
        tuned = save_adapter(base, tmp_path / "adapter", seed)
        assert scores(StoredModel(tuned)) == scores(load_model(tuned))
    for kernels in KERNELS[1:]:
        assert scores(StoredModel(base), kernels) == scores(load_model(base), kernels)
    assert len(list(cache.glob("*.weights"))) == 3 + len(KERNELS)


def test_another_revision_has_its_own_file(random_model, tmp_path, cache):
    model = StoredModel(save(random_model(), tmp_path / "model"))
    for model.revision in ("a" * 40, "b" * 40):
        scores(model)
    assert len(list(cache.glob("*.weights"))) == 2


def test_two_responders_share_one_model(random_model, tmp_path):
    spec = save(random_model(), tmp_path / "model")
    first, second = (loading.load_weights(StoredModel(spec), KERNELS[0], 10) for _ in range(2))
    assert first is second


@pytest.mark.parametrize("fault", ["cut file", "other sizes"])
def test_a_broken_model_is_refused_and_not_cached(random_model, tmp_path, cache, fault):
    folder = tmp_path / "model"
    spec = save(random_model(), folder)
    if fault == "cut file":
        (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:5000])
    else:
        config = json.loads((folder / "config.json").read_text()) | {"intermediate_size": 128}
        (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match="Cannot load the model"):
        scores(StoredModel(spec))
    assert {path.name for path in cache.iterdir()} <= {"lock"}


@pytest.mark.parametrize(("kernels", "needed"), [(KERNELS[:1], "2.4"), ([None], "8.5")])
def test_a_model_that_cannot_fit_is_refused_with_both_figures(random_model, tmp_path, monkeypatch, kernels, needed):
    model = StoredModel(save(random_model(), tmp_path / "model"))
    model.config.update({"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 24, "head_dim": 64})
    model.config.update({"num_attention_heads": 32, "num_key_value_heads": 32, "vocab_size": 49152})
    monkeypatch.setattr(memory, "free_memory", lambda: 1_500_000_000)
    with pytest.raises(ModelError, match=f"needs about {needed} GB of memory, and 1.5 GB is free"):
        loading.load_weights(model, *kernels, 3112)
