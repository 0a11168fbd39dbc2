"""LoRA or full fine-tuning on (history, prompt, reply), with validation loss and resume."""

import hashlib
import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.helpers import disable_input_dtype_casting
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from seq2seq import CARD, ModelError
from seq2seq.devices import has_bf16, keep_freed_memory, pick_device
from seq2seq.formats import History, MarkerFormat
from seq2seq.models import REPLY_ROOM, load_model
from seq2seq.packing import Batch, PaddedBatch, TreeBatch, pack

CHECKPOINT = "checkpoint.safetensors"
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
    """Tunes `settings.model` on dialogues (each a list of rows) into `folder`, resuming what it finds there."""

    def __init__(
        self,
        train: Sequence[Sequence[Row]],
        validation: Sequence[Sequence[Row]],
        folder: Path,
        settings: Settings,
        device: str = "auto",
    ) -> None:
        if any(folder.glob("*.safetensors")) and not (folder / CHECKPOINT).exists():
            raise ModelError(f"{folder} already holds a model, and no checkpoint to resume from. Use another folder.")
        keep_freed_memory()
        torch.manual_seed(settings.seed)
        self.folder, self.settings, self.progress = folder, settings, Progress()
        self._device = pick_device(device)
        self._bf16 = has_bf16(self._device)
        self._local = load_model(settings.model, merge=not settings.lora_rank)
        self._encoder_decoder = self._local.model.config.is_encoder_decoder
        self.model = self._trainable_model().to(self._device)
        self._weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), betas=(0.9, 0.99), weight_decay=0.0, fused=True)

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
        self._identity = asdict(settings) | {"data": hashlib.sha256(json.dumps(train).encode()).hexdigest()[:12]}
        if (folder / CHECKPOINT).exists():
            self._resume()

    def run(self, report: Callable[[Progress], None] = lambda _: None, save_every_seconds: float = 240) -> Progress:
        progress, settings = self.progress, self.settings
        if progress.first_validation_loss is None:
            progress.first_validation_loss = progress.validation_loss = self.validation_loss()
        saved_at = progress.seconds
        try:
            while progress.done < 1:
                started = time.monotonic()
                self._step()
                progress.seconds += time.monotonic() - started
                by_clock = progress.seconds / (60 * settings.max_minutes) if settings.max_minutes else 0.0
                progress.done = min(1.0, max(progress.step * settings.batches_per_step / len(self._batches), by_clock))
                if progress.done == 1 or progress.seconds - saved_at >= save_every_seconds:
                    progress.validation_loss = self.validation_loss()
                    self._save_checkpoint()
                    saved_at = progress.seconds
                report(progress)
        except KeyboardInterrupt:
            self._save_checkpoint()
            raise
        self.export(self.folder)
        return progress

    @torch.no_grad()
    def validation_loss(self) -> float:
        self.model.eval()
        total = sum(self._loss(batch).item() for batch in self._validation)
        return total / sum(batch.target_count for batch in self._validation)

    def export(self, folder: Path) -> None:
        """Write what `seq2seq.responder.load` opens: an adapter where that is enough, else the whole model."""
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            if self.settings.lora_rank and not self._encoder_decoder:
                halved = {name: weight.detach().half() for name, weight in self._weights.items()}
                self.model.save_pretrained(staging, state_dict=halved, save_embedding_layers=False)
            else:
                (self.model.merge_and_unload() if self.settings.lora_rank else self.model).save_pretrained(staging)
                self._local.tokenizer.save_pretrained(staging)
            for file in Path(staging).iterdir():
                if file.name != "README.md":  # peft's empty form
                    file.replace(folder / file.name)
        card: dict[str, Any] = {"format": self._local.format_name, "base_revision": self._local.revision}
        card |= {"settings": self._identity, "progress": asdict(self.progress)}
        (folder / CARD).write_text(json.dumps(card, indent=2) + "\n", encoding="utf-8")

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

    def _step(self) -> None:
        progress, count = self.progress, self.settings.batches_per_step
        batches = self._batches[progress.step * count : (progress.step + 1) * count]
        targets = sum(batch.target_count for batch in batches)
        torch.manual_seed(self.settings.seed + progress.step)  # so that dropout is the same after a resume
        self.model.train()
        self._optimizer.zero_grad()
        mean_loss = 0.0
        for batch in batches:
            loss = self._loss(batch) / targets
            loss.backward()
            mean_loss += loss.item()
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        schedule = min((progress.step + 1) / WARM_UP_STEPS, 1.0, 1.5 * (1 - progress.done))
        self._optimizer.param_groups[0]["lr"] = self.settings.learning_rate * schedule
        self._optimizer.step()
        progress.step += 1
        progress.tokens += sum(batch.size for batch in batches)
        progress.loss = mean_loss if progress.loss is None else 0.95 * progress.loss + 0.05 * mean_loss

    def _save_checkpoint(self) -> None:
        tensors = {}
        for name, weight in self._weights.items():
            for part, tensor in {"weight": weight, **self._optimizer.state[weight]}.items():
                tensors[f"{name}/{part}"] = tensor.detach().cpu().contiguous()
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / (CHECKPOINT + ".partial")
        save_file(
            tensors, partial, {"identity": json.dumps(self._identity), "progress": json.dumps(asdict(self.progress))}
        )
        partial.replace(self.folder / CHECKPOINT)

    def _resume(self) -> None:
        path = self.folder / CHECKPOINT
        try:
            with safe_open(path, "pt", device=str(self._device)) as file:
                identity, progress = (json.loads(file.metadata()[key]) for key in ("identity", "progress"))
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"{path} is damaged ({error}). Move it away to start again, or use another folder."
            ) from error
        if changed := [
            f"{k} was {identity.get(k)}, is now {v}" for k, v in self._identity.items() if identity.get(k) != v
        ]:
            raise ModelError(f"{self.folder} holds another fine-tuning run ({'; '.join(changed)}). Use another folder.")
        for key, tensor in tensors.items():
            name, part = key.rsplit("/", 1)
            if part == "weight":
                self._weights[name].data.copy_(tensor)
            else:
                self._optimizer.state[self._weights[name]][part] = tensor
        self.progress = Progress(**progress)
