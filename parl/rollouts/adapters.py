"""A model with a trainable LoRA adapter, whose weights travel as plain arrays."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model

from parl.files import write_atomically, write_json
from parl.runs import Tensors
from seq2seq import CARD, ModelError
from seq2seq.models import LocalModel, load_model


class Adapted:
    """An adapter that `spec` already has is trained further."""

    def __init__(self, spec: str, rank: int, seed: int) -> None:
        self.local = load_model(spec, merge=False)
        self.model, self.config = self.local.model, self.local.model.config
        if self.config.is_encoder_decoder:
            raise ModelError(f"'{spec}' is an encoder-decoder. GRPO needs a causal model.")
        if not isinstance(self.model, PeftModel):
            torch.manual_seed(seed)
            self.model = get_peft_model(self.model, LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear"))
        self.model.eval()  # dropout would make log-probabilities differ between sampling and training
        self.weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def tensors(self) -> Tensors:
        return {name: weight.detach().float().cpu().numpy().copy() for name, weight in self.weights.items()}

    def load(self, tensors: Tensors) -> None:
        for name, weight in self.weights.items():
            weight.data.copy_(torch.tensor(tensors[name]))

    @contextmanager
    def plain(self, merged: bool) -> Iterator[LocalModel]:
        """Without peft's wrapper. Afterwards the base weights are put back as they were: unmerging would round."""
        layers = [module for module in self.model.modules() if merged and hasattr(module, "merged_adapters")]
        originals = [layer.get_base_layer().weight.data for layer in layers]
        for layer, original in zip(layers, originals, strict=True):
            layer.get_base_layer().weight.data = original + layer.get_delta_weight("default").detach()
        try:
            yield replace(self.local, model=self.model.get_base_model())
        finally:
            for layer, original in zip(layers, originals, strict=True):
                layer.get_base_layer().weight.data = original

    def save(self, folder: Path, tensors: Tensors, **notes: Any) -> None:
        """What `--responder` opens."""
        with tempfile.TemporaryDirectory() as staging:
            state = {name: torch.tensor(array) for name, array in tensors.items()}
            self.model.save_pretrained(staging, state_dict=state, save_embedding_layers=False)
            config = json.loads(Path(staging, "adapter_config.json").read_text(encoding="utf-8"))
            write_atomically(
                folder / "adapter_model.safetensors", Path(staging, "adapter_model.safetensors").read_bytes()
            )
        if (base := Path(config["base_model_name_or_path"])).exists():
            config["base_model_name_or_path"] = str(base.resolve())
        write_json(folder / "adapter_config.json", config)
        write_json(folder / CARD, {"format": self.local.format_name, "base_revision": self.local.revision, **notes})
