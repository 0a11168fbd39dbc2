"""How likely a causal model finds each of several next turns."""

from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from seq2seq import ModelError
from seq2seq.devices import keep_freed_memory, pick_device
from seq2seq.formats import BareFormat, History, TranscriptFormat
from seq2seq.models import MAX_INPUT_TOKENS, REPLY_ROOM, load_model


class NextTurnLikelihood:
    def __init__(self, spec: str, device: str = "auto") -> None:
        keep_freed_memory()
        local = load_model(spec)
        if local.model.config.is_encoder_decoder:
            raise ModelError(f"'{spec}' is an encoder-decoder. Follow-up likelihood needs a causal model.")
        self._model = local.model.to(pick_device(device))
        limit = min(MAX_INPUT_TOKENS["transcript"], local.make_format().max_tokens)
        self._format = (BareFormat if "dialogpt" in spec.lower() else TranscriptFormat)(local.tokenizer, limit)

    @torch.inference_mode()
    def __call__(self, history: History, turns: Sequence[str]) -> list[float]:
        """The mean log-probability of each turn's tokens as the user's. The history is read once for all."""
        device = self._model.device
        *context, last = self._format.encode(history, "", "user").ids
        cache = self._model.base_model(torch.tensor([context], device=device), use_cache=True).past_key_values
        cache.batch_repeat_interleave(len(turns))
        rows = [torch.tensor([last, *self._format.target(turn)[:-1][:REPLY_ROOM]]) for turn in turns]
        ids = pad_sequence(rows, True, -100).to(device)
        logits = self._model(ids[:, :-1].clamp(min=0), cache=cache).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none")
        return (-losses.view(len(turns), -1).sum(1) / (ids[:, 1:] >= 0).sum(1)).tolist()
