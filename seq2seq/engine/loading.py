"""From a model to the engine's weights, by the cheapest way: shared, from the weight cache, or converted now."""

import json
import logging
import re
from collections.abc import Iterator
from weakref import WeakValueDictionary

import numpy as np
import xxhash

from seq2seq.engine import store
from seq2seq.engine.architecture import Architecture, rotary_frequencies
from seq2seq.engine.compiling import follow_torch_threads
from seq2seq.engine.conversion import Converter, int8_weights
from seq2seq.engine.int8 import Kernels
from seq2seq.engine.network import bytes_per_token
from seq2seq.engine.weights import Weights
from seq2seq.memory import require_memory
from seq2seq.models import Model, StoredModel

log = logging.getLogger(__name__)

LAYOUT_VERSION = 3  # of the cached arrays: raise it with any change to quantising, packing or their names
SMALLEST_CACHED = 20 * 10**6  # weights; fewer are converted in a moment

_NAME_LENGTH = 60  # characters of a model's name that its file's name shows
_in_use: WeakValueDictionary[str, Weights] = WeakValueDictionary()  # so that a responder and a user share one model


def load_weights(model: Model, kernels: Kernels | None, longest: int) -> Weights:
    """Return the model's weights in int8 for these kernels, or in float32 if there are none.

    There must also be memory for the keys and values of `longest` tokens.
    """
    follow_torch_threads()
    architecture = Architecture.of(model.config)
    if not isinstance(model, StoredModel) or architecture.multiplied_weights < SMALLEST_CACHED:
        _check_memory(model, architecture, kernels, longest)
        converter = _converter(model, architecture)
        if kernels is None:
            return converter.float32_weights()
        return int8_weights(architecture, kernels, dict(converter.int8_arrays(kernels)))

    name = _cache_name(model, kernels)
    weights = _in_use.get(name)
    if weights is None:
        _check_memory(model, architecture, kernels, longest)
        if kernels is None:
            weights = _converter(model, architecture).float32_weights()
        else:
            weights = _through_cache(name, model, architecture, kernels)
        _in_use[name] = weights
    return weights


def _through_cache(name: str, model: StoredModel, architecture: Architecture, kernels: Kernels) -> Weights:
    def convert() -> Iterator[tuple[str, np.ndarray]]:
        log.info("Converting %s to int8.", model.source)
        return _converter(model, architecture).int8_arrays(kernels)

    size = architecture.multiplied_weights + _float32_embedding_bytes(architecture)
    return int8_weights(architecture, kernels, store.cached_arrays(name, convert, size))


def _converter(model: Model, architecture: Architecture) -> Converter:
    tensors = model.tensors(architecture.shapes())
    return Converter(architecture, tensors, rotary_frequencies(model.config), model.tokenizer.encode)


def _cache_name(model: StoredModel, kernels: Kernels | None) -> str:
    """A name that shows the model, and changes with its revision, its adapter, the precision and the kernels."""
    shown = re.sub(r"[^A-Za-z0-9.]+", "-", model.source)[-_NAME_LENGTH:].strip("-.")
    precision = f"int8-{kernels.name}" if kernels else "fp32"
    key = json.dumps([LAYOUT_VERSION, model.fingerprint()])
    return f"{shown}-{precision}-{xxhash.xxh3_128_hexdigest(key.encode())}"


def _check_memory(model: Model, architecture: Architecture, kernels: Kernels | None, longest: int) -> None:
    precision = "int8" if kernels else "fp32"
    needed = architecture.multiplied_weights  # of cached embeddings, only the rows in use are read
    if kernels is None:
        needed = np.float32().itemsize * needed + _float32_embedding_bytes(architecture)
    require_memory(needed + longest * bytes_per_token(architecture, precision), f"'{model.name}' in {precision}")


def _float32_embedding_bytes(architecture: Architecture) -> int:
    return np.float32().itemsize * architecture.vocabulary * architecture.width
