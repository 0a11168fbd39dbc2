import numpy as np
import pytest

from seq2seq.engine import attention

HEADS = 9
KV_HEADS = 3
SIZE = 64


@pytest.mark.slow
def test_turning_by_position_rounds_in_one_fixed_way():
    """Left to LLVM, the run that compiled the kernels gave other replies than every later one."""
    rng = np.random.default_rng(0)
    tokens = attention.RUN
    qkv = rng.standard_normal((tokens, HEADS + 2 * KV_HEADS, 2, SIZE // 2), np.float32)
    cos, sin = rng.standard_normal((2, tokens, 1, SIZE // 2), np.float32)
    turned = qkv[:, : HEADS + KV_HEADS]
    low = turned[:, :, 0]
    high = turned[:, :, 1]
    exact_cos = cos.astype(np.float64)
    expected = np.stack([low * exact_cos - high * sin, high * exact_cos + low * sin], axis=2).astype(np.float32)

    steps = np.array([(0, 0, position) for position in range(tokens)], np.int32)
    paths = np.arange(tokens, dtype=np.int32)[None]
    slots = np.zeros((tokens, 2 * KV_HEADS * SIZE), np.uint16)
    attention.key_storer(HEADS, KV_HEADS, SIZE)(qkv.reshape(tokens, -1), cos[:, 0], sin[:, 0], steps, paths, slots)
    assert np.array_equal(turned, expected)
