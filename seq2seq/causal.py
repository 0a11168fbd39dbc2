"""Decoder-only models: through our engine where it can run them, else through `generate`."""

from collections.abc import Sequence
from typing import Any

import torch

from seq2seq.engine.network import Network, int8_available, supports
from seq2seq.engine.scheduler import Engine
from seq2seq.formats import Blend
from seq2seq.local import LocalResponder, OnToken
from seq2seq.sampling import Draft


class CausalResponder(LocalResponder):
    pad_left = True
    engine: Engine | None = None

    def _prepare(self, model: Any, device: torch.device, precision: str) -> str:
        longest = self.format.max_tokens + self.sampling.max_new_tokens
        if device.type != "cpu" or not supports(model.config, longest):
            return super()._prepare(model, device, precision)
        int8 = precision != "fp32" and int8_available()
        self.engine = Engine(Network(model, longest, int8), self.sampling)
        return "int8" if int8 else "fp32"

    def _generate(self, inputs: Sequence[Blend], drafts: Sequence[Draft], on_token: OnToken | None) -> None:
        (self.engine.generate if self.engine else super()._generate)(inputs, drafts, on_token)
