"""What the local back ends share: batching through `generate`, with our own sampling."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig, LogitsProcessor

from seq2seq.devices import has_bf16, keep_freed_memory
from seq2seq.formats import Encoded
from seq2seq.models import LocalModel
from seq2seq.responder import Completion, OnText, Request, Sampling
from seq2seq.sampling import pick, uniforms

log = logging.getLogger(__name__)

OnToken = Callable[[int, list[int]], None]
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class LocalResponder:
    pad_left: bool

    def __init__(self, local: LocalModel, sampling: Sampling, device: torch.device, precision: str) -> None:
        keep_freed_memory()
        self.sampling, self.revision = sampling, local.revision
        self.tokenizer, self.format = local.tokenizer, local.make_format()
        declared = local.model.generation_config.eos_token_id
        self.stops = {self.tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])} - {None}
        self.precision = self._prepare(local.model, device, precision)
        if precision not in ("auto", self.precision):
            log.warning("%s is not available for this model on %s: using %s.", precision, device.type, self.precision)

    def complete(self, requests: Sequence[Request], on_text: OnText | None = None) -> list[Completion]:
        def on_token(index: int, tokens: list[int]) -> None:
            assert on_text
            on_text(index, self._decode(tokens).rstrip("\ufffd"))  # half of a character waits for its other half

        if not requests:
            return []
        inputs = [self.format.encode(request.history, request.prompt, request.role) for request in requests]
        draws = uniforms([request.seed for request in requests], self.sampling)
        replies = self._generate(inputs, draws, on_token if on_text else None)
        return [Completion(self._decode(ids), tuple(ids), len(ids) == self.sampling.max_new_tokens) for ids in replies]

    def _decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def _prepare(self, model: Any, device: torch.device, precision: str) -> str:
        if device.type == "cpu":
            precision = "bf16" if precision == "bf16" and has_bf16(device) else "fp32"
        elif precision != "fp32":
            # T5 and its kin overflow in fp16.
            precision = "bf16" if has_bf16(device) else "fp32" if model.config.is_encoder_decoder else "fp16"
        self._model = model.to(device, _DTYPES[precision])
        # A fresh config: a model's own defaults (BlenderBot's beams and minimum length) would override our sampling.
        model.generation_config = GenerationConfig(
            max_new_tokens=self.sampling.max_new_tokens,
            eos_token_id=sorted(self.stops),
            pad_token_id=min(self.stops),
            decoder_start_token_id=model.generation_config.decoder_start_token_id,
        )
        return precision

    @torch.inference_mode()
    def _generate(self, inputs: Sequence[Encoded], draws: np.ndarray, on_token: OnToken | None) -> list[list[int]]:
        replies: list[list[int]] = [[] for _ in inputs]
        by_length = sorted(range(len(inputs)), key=lambda row: len(inputs[row].ids))
        size = 256 if self._model.device.type == "cuda" else 32
        for start in range(0, len(inputs), size):
            rows = by_length[start : start + size]
            ids = torch.nn.utils.rnn.pad_sequence(
                [torch.tensor(inputs[row].ids) for row in rows], True, -1, "left" if self.pad_left else "right"
            ).to(self._model.device)
            sampler = _Sampler(self, rows, draws, replies, on_token)
            self._model.generate(
                input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long(), logits_processor=[sampler]
            )
        return replies


class _Sampler(LogitsProcessor):
    """Samples and records each row's token, and leaves `generate` no other choice."""

    def __init__(
        self,
        owner: LocalResponder,
        rows: list[int],
        draws: np.ndarray,
        replies: list[list[int]],
        on_token: OnToken | None,
    ) -> None:
        self._owner, self._rows, self._replies, self._on_token = owner, rows, replies, on_token
        self._draws = draws[rows]
        self._step = 0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        sampling = self._owner.sampling
        best = scores.float().topk(min(sampling.top_k, scores.shape[1]))
        tokens = pick(
            best.values.cpu().numpy(), best.indices.cpu().numpy(), self._draws[:, self._step], sampling.temperature
        )
        for row, token in zip(self._rows, tokens.tolist(), strict=True):
            if len(self._replies[row]) == self._step and token not in self._owner.stops:
                self._replies[row].append(token)
                if self._on_token:
                    self._on_token(row, self._replies[row])
        self._step += 1
        return torch.full_like(scores, -torch.inf).scatter(1, torch.tensor(tokens, device=scores.device)[:, None], 0)
