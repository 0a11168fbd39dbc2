"""LoRA or full fine-tuning on (history, prompt, reply)."""

import hashlib
import json
import random
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.helpers import disable_input_dtype_casting

from seq2seq import ModelError
from seq2seq.devices import has_bf16, keep_freed_memory, pick_device
from seq2seq.formats import History, MarkerFormat
from seq2seq.models import REPLY_ROOM, load_model
from seq2seq.packing import Batch, PaddedBatch, TreeBatch, pack

BATCH_TOKENS = 144
WARM_UP_STEPS = 20


class Row(NamedTuple):
    history: History
    prompt: str
    reply: str
    role: str = "assistant"


@dataclass(frozen=True)
class Settings:
    model: str
    lora_rank: int = 16  # 0 tunes every weight
    learning_rate: float = 1e-3
    epochs: int = 1
    batches_per_step: int = 5
    seed: int = 0
    # The learning rate reaches zero at the last epoch or after this much training, whichever comes first.
    max_minutes: float | None = None


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    done: float = 0.0  # 0 to 1
    loss: float | None = None
    first_validation_loss: float | None = None
    validation_loss: float | None = None
    dropped_rows: int = 0


class Tuner:
    """Tunes `settings.model` on dialogues, each a list of rows. `weights`, `optimizer` and `progress` are its state."""

    def __init__(
        self,
        train: Sequence[Sequence[Row]],
        validation: Sequence[Sequence[Row]],
        settings: Settings,
        device: str = "auto",
    ) -> None:
        keep_freed_memory()
        torch.manual_seed(settings.seed)
        self.settings, self.progress = settings, Progress()
        self._device = pick_device(device)
        self._bf16 = has_bf16(self._device)
        self._local = load_model(settings.model, merge=not settings.lora_rank)
        self._encoder_decoder = self._local.model.config.is_encoder_decoder
        self.model = self._trainable_model().to(self._device)
        self.weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        self.optimizer = torch.optim.AdamW(self.weights.values(), betas=(0.9, 0.99), weight_decay=0.0, fused=True)

        self._format = self._local.make_format()
        self.progress.dropped_rows = sum(not self._is_learnable(row) for rows in train for row in rows)
        shuffler = random.Random(settings.seed)
        epochs = (shuffler.sample(train, len(train)) for _ in range(settings.epochs))
        self._batches = [batch for dialogues in epochs for batch in self._pack(dialogues)]
        self._validation = self._pack(validation)
        if not self._batches or not self._validation:
            raise ModelError(
                "There is nothing to learn from: both training and validation need dialogues with replies."
            )
        self.data_fingerprint = hashlib.sha256(json.dumps(train).encode()).hexdigest()[:12]

    def step(self) -> None:
        progress, settings = self.progress, self.settings
        if progress.first_validation_loss is None:
            progress.first_validation_loss = progress.validation_loss = self.validation_loss()
        started = time.monotonic()
        self._descend()
        progress.seconds += time.monotonic() - started
        by_clock = progress.seconds / (60 * settings.max_minutes) if settings.max_minutes else 0.0
        progress.done = min(1.0, max(progress.step * settings.batches_per_step / len(self._batches), by_clock))

    @torch.no_grad()
    def validation_loss(self) -> float:
        self.model.eval()
        total = sum(self._loss(batch).item() for batch in self._validation)
        return total / sum(batch.target_count for batch in self._validation)

    def export(self, folder: Path, **notes: Any) -> None:
        """Write what `seq2seq.responder.load` opens: an adapter where that is enough, else the whole model."""
        self._local.write_card(folder, settings=asdict(self.settings), progress=asdict(self.progress), **notes)
        if self.settings.lora_rank and not self._encoder_decoder:
            halved = {name: weight.detach().half() for name, weight in self.weights.items()}
            self.model.save_pretrained(folder, state_dict=halved, save_embedding_layers=False)
        else:
            self._local.tokenizer.save_pretrained(folder)
            (self.model.merge_and_unload() if self.settings.lora_rank else self.model).save_pretrained(folder)

    def _trainable_model(self) -> Any:
        model, tokenizer = self._local.model, self._local.tokenizer
        self._local.format_name = "markers" if self._encoder_decoder else "transcript"
        marker_ids = None
        if self._encoder_decoder:
            MarkerFormat.add_markers(tokenizer)
            marker_ids = tokenizer.convert_tokens_to_ids(list(MarkerFormat.MARKERS))
            if len(tokenizer) > model.get_input_embeddings().num_embeddings:
                model.resize_token_embeddings(len(tokenizer))
        elif self._device.type == "cpu":
            model.set_attn_implementation("eager")  # the fused CPU kernel is slower on these short, masked batches
        if not (rank := self.settings.lora_rank):
            return model
        if not isinstance(model, PeftModel):  # an adapter that is already there is tuned further
            lora = LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear", trainable_token_indices=marker_ids)
            model = get_peft_model(model, lora)
        for weight in model.parameters():
            if self._bf16 and not self._encoder_decoder and not weight.requires_grad:
                weight.data = weight.data.bfloat16()
        return model

    def _is_learnable(self, row: Row) -> bool:
        return bool(row.reply.strip()) and len(self._format.target(row.reply)) <= REPLY_ROOM

    def _pack(self, dialogues: Sequence[Sequence[Row]]) -> list[Batch]:
        text_format = self._format
        tokenised = []
        for rows in dialogues:
            kept = filter(self._is_learnable, rows)
            tokenised.append(
                [
                    (text_format.encode(row.history, row.prompt, row.role).ids, text_format.target(row.reply))
                    for row in kept
                ]
            )
        return list(pack(tokenised, PaddedBatch if self._encoder_decoder else TreeBatch, BATCH_TOKENS))

    def _loss(self, batch: Batch) -> torch.Tensor:
        with (
            torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16),
            disable_input_dtype_casting(self.model),
        ):
            return batch.summed_loss(self.model)

    def _descend(self) -> None:
        progress, count = self.progress, self.settings.batches_per_step
        batches = self._batches[progress.step * count : (progress.step + 1) * count]
        targets = sum(batch.target_count for batch in batches)
        torch.manual_seed(self.settings.seed + progress.step)  # so that dropout is the same after a resume
        self.model.train()
        self.optimizer.zero_grad()
        mean_loss = 0.0
        for batch in batches:
            loss = self._loss(batch) / targets
            loss.backward()
            mean_loss += loss.item()
        torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
        schedule = min((progress.step + 1) / WARM_UP_STEPS, 1.0, 1.5 * (1 - progress.done))
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * schedule
        self.optimizer.step()
        progress.step += 1
        progress.tokens += sum(batch.size for batch in batches)
        progress.loss = mean_loss if progress.loss is None else 0.95 * progress.loss + 0.05 * mean_loss
