"""The matrix products, and what happens where the fast ones cannot be had."""

import numba
import numpy as np
import pytest
import torch

from seq2seq import ModelError
from seq2seq.engine import compiling, float32, int8
from seq2seq.engine.quantising import quantise
from seq2seq.local import LocalResponder
from seq2seq.types import Request, Sampling
from tests.helpers import user

KERNELS = int8.available_kernels()
each_kernel = pytest.mark.parametrize("kernels", KERNELS, ids=lambda kernels: kernels.name)
needs_x86 = pytest.mark.skipif(not KERNELS, reason="needs an x86 processor with AVX2")


@pytest.fixture(autouse=True)
def checked_anew(monkeypatch):
    monkeypatch.delenv(int8.KERNELS_VARIABLE, raising=False)
    int8._choose.cache_clear()
    float32._onednn_works.cache_clear()
    yield
    int8._choose.cache_clear()
    float32._onednn_works.cache_clear()


def int8_product(kernels, weight, sample, x):
    return int8.Int8Linear.fit(kernels, torch.from_numpy(weight), sample)(x.copy())


def greedy_reply(model, precision):
    responder = LocalResponder(model, Sampling(0, max_new_tokens=8), torch.device("cpu"), precision)
    return responder.precision, responder.complete([Request([user("red blue")])])[0].token_ids


@pytest.mark.slow
@each_kernel
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 7, 67])
def test_a_product_is_exact_even_where_inputs_and_weights_line_up(kernels, rows):
    rng = np.random.default_rng(0)
    weights = np.vstack([rng.normal(size=(62, 128)), np.ones(128), np.eye(128)[0]]).astype(np.float32)
    zeros = compiling.read_only(np.zeros(128, np.float32))
    ones = compiling.read_only(np.ones(128, np.float32))
    x = np.vstack([weights, -weights[-3:]])[-rows:].copy()
    inputs, row_scales = quantise(x, zeros, ones, *kernels.input_limits)
    panels, scales = kernels.pack(torch.from_numpy(weights), ones)
    codes, _ = quantise(weights, zeros, ones, *kernels.weight_limits)
    exact = inputs.astype(int) @ codes.astype(int).T
    found = kernels.multiply(inputs, row_scales, panels, scales, zeros)
    assert np.array_equal(found, exact.astype(np.float32) * np.outer(row_scales, scales))


@each_kernel
@pytest.mark.parametrize(("outputs", "inputs"), [(10, 96), (1025, 80), (64, 1)])
def test_a_layer_of_any_shape_is_close_to_the_float_one(kernels, outputs, inputs):
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((outputs, inputs), np.float32)
    x = rng.standard_normal((9, inputs), np.float32)
    expected = x @ weight.T
    assert np.linalg.norm(int8_product(kernels, weight, x, x) - expected) < 0.04 * np.linalg.norm(expected)


@each_kernel
def test_channels_that_are_always_large_cost_the_others_little(kernels):
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(256) % 16, 1, 100).astype(np.float32)
    weight = rng.standard_normal((64, 256), np.float32) / sizes
    sample, x = rng.standard_normal((2, 64, 256), np.float32) * sizes
    expected = x @ weight.T
    assert np.linalg.norm(int8_product(kernels, weight, sample, x) - expected) < 0.06 * np.linalg.norm(expected)


@each_kernel
def test_what_all_inputs_share_adds_no_error(kernels):
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((64, 256), np.float32)
    sample, varying = rng.standard_normal((2, 64, 256), np.float32)
    shared = 100 * rng.standard_normal(256, np.float32)
    error = int8_product(kernels, weight, shared + sample, shared + varying) - (shared + varying) @ weight.T
    assert np.linalg.norm(error) < 0.04 * np.linalg.norm(varying @ weight.T)


@each_kernel
def test_a_channel_that_is_massive_on_one_token_adds_no_error(kernels):
    rng = np.random.default_rng(0)
    weight = rng.standard_normal((64, 256), np.float32)
    sample, x = rng.standard_normal((2, 64, 256), np.float32)
    sample[0, 7] = 1000
    x[3, 7] = -5000
    errors = np.linalg.norm(int8_product(kernels, weight, sample, x) - x @ weight.T, axis=1)
    assert errors[3] < 2 * np.median(errors)


@each_kernel
def test_a_sample_or_weights_of_zeros_do_no_harm(kernels):
    x = np.random.default_rng(0).standard_normal((4, 64), np.float32)
    zeros = np.zeros_like(x)
    assert not int8_product(kernels, zeros, x, x).any()
    assert np.linalg.norm(int8_product(kernels, x, zeros, x) - x @ x.T) < 0.04 * np.linalg.norm(x @ x.T)


@needs_x86
def test_the_path_without_vnni_can_be_forced(monkeypatch):
    monkeypatch.setenv(int8.KERNELS_VARIABLE, "avx2")
    assert int8.choose_kernels().name == "avx2"
    monkeypatch.setenv(int8.KERNELS_VARIABLE, "neon")
    with pytest.raises(ModelError, match="'neon', but this processor has: .*avx2"):
        int8.choose_kernels()


@pytest.mark.slow
@pytest.mark.parametrize("asked", ["auto", "int8"])
def test_arm_falls_back_to_fp32_with_one_notice(random_model, monkeypatch, caplog, asked):
    expected = greedy_reply(random_model(), "fp32")
    float32._onednn_works.cache_clear()
    monkeypatch.setattr(int8, "get_host_cpu_features", lambda: "+neon,+dotprod,-sve")
    assert greedy_reply(random_model(), asked) == greedy_reply(random_model(), asked) == expected
    assert len(caplog.records) == 1
    assert "using fp32" in caplog.text


@needs_x86
@pytest.mark.parametrize("broken", [KERNELS[:1], KERNELS])
def test_kernels_that_give_a_wrong_product_are_passed_over_with_one_notice(monkeypatch, caplog, broken):
    multiply = int8.Kernels.multiply
    monkeypatch.setattr(int8.Kernels, "multiply", lambda self, *rest: multiply(self, *rest) + (self in broken))
    expected = next((kernels for kernels in KERNELS if kernels not in broken), None)
    assert int8.choose_kernels() == int8.choose_kernels() == expected
    assert len(caplog.records) == 1


def missing(*_):
    raise AttributeError("'_OpNamespace' 'mkldnn' object has no attribute '_linear_pointwise'")


def wrong(x, *_):
    return torch.zeros(len(x), 48)


@needs_x86
@pytest.mark.parametrize("operator", [missing, wrong])
def test_a_private_operator_that_fails_is_replaced_with_one_notice(random_model, monkeypatch, caplog, operator):
    expected = greedy_reply(random_model(), "fp32")
    float32._onednn_works.cache_clear()
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", operator)
    assert greedy_reply(random_model(), "fp32") == expected
    assert len(caplog.records) == 1
    assert "oneDNN" in caplog.text


def test_a_kernel_compiles_where_numba_has_nowhere_to_cache_it(monkeypatch):
    def doubled(x):
        return 2 * x

    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(doubled)
    assert compiling.kernel(doubled)(np.ones(2)).tolist() == [2, 2]
