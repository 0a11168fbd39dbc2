"""GRPO's step: advantages within a task's group, and the clipped loss averaged over all generated tokens.

That is TRL's default (`dapo`, with no KL term), and a test holds the two equal. TRL's trainer itself cannot take a
changing number of samples, media for each, or the recorded log-probabilities.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator

from parl.rollouts.adapters import Adapted
from parl.rollouts.trajectory import Sample, Trajectory
from seq2seq.devices import has_bf16, pick_device
from seq2seq.media import MediaEncoder
from seq2seq.packing import TreeBatch

CLIP = 0.2


class Example(NamedTuple):
    sample: Sample
    advantage: float


def advantages(group: Sequence[Trajectory]) -> np.ndarray:
    rewards = np.array([trajectory.reward for trajectory in group])
    return (rewards - rewards.mean()) / (rewards.std(ddof=1) + 1e-4) if len(set(rewards)) > 1 else np.zeros(len(group))


def examples_of(groups: Sequence[Sequence[Trajectory]]) -> list[Example]:
    """An episode counts once in its group, however many samples it has."""
    return [
        Example(sample, float(advantage))
        for group in groups
        for trajectory, advantage in zip(group, advantages(group), strict=True)
        for sample in trajectory.samples
    ]


class Updater:
    def __init__(
        self, model: Adapted, learning_rate: float, temperature: float, chunk_tokens: int, device: str
    ) -> None:
        self._device, self._temperature, self._chunk_tokens = pick_device(device), temperature, chunk_tokens
        on_gpu = self._device.type == "cuda"
        self._accelerator = Accelerator(
            cpu=self._device.type == "cpu", mixed_precision="bf16" if on_gpu and has_bf16(self._device) else "no"
        )
        self._model, self._weights = model.model.to(self._device), model.weights
        self._media = MediaEncoder(model.config)
        if not on_gpu:  # the fused CPU kernel is slower on these short, masked batches
            self._model.set_attn_implementation("eager")
        self.optimizer = torch.optim.AdamW(self._weights.values(), learning_rate, weight_decay=0.0)

    def step(self, examples: Sequence[Example], imitate: bool = False) -> dict[str, float]:
        figures = self.accumulate(examples, imitate)
        if any(weight.grad is not None for weight in self._weights.values()):
            figures["gradient_norm"] = float(self._accelerator.clip_grad_norm_(self._weights.values(), 1.0))
            self.optimizer.step()
        return figures

    def accumulate(self, examples: Sequence[Example], imitate: bool = False) -> dict[str, float]:
        """Leave the loss's gradient in the weights. With `imitate` it is that of supervised learning."""
        self.optimizer.zero_grad()
        total = max(1, sum(sum(example.sample.mask) for example in examples))
        figures = {"loss": 0.0, "clipped_share": 0.0, "log_prob_gap": 0.0}
        for chunk in self.chunks([example for example in examples if example.advantage]):
            now = self.log_probs([example.sample for example in chunk])
            rows = [
                (p, e.advantage) for e in chunk for p, own in zip(e.sample.log_probs, e.sample.mask, strict=True) if own
            ]
            recorded, advantage = torch.tensor(rows, device=self._device).T
            ratio = (now - (now.detach() if imitate else recorded)).exp()
            plain, clipped = ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage
            self._accelerator.backward(loss := -torch.min(plain, clipped).sum() / total)
            figures["loss"] += loss.item()
            figures["clipped_share"] += (clipped < plain).sum().item() / total
            figures["log_prob_gap"] = max(figures["log_prob_gap"], (now - recorded).abs().max().item())
        return figures

    def chunks(self, examples: Sequence[Example]) -> Iterator[list[Example]]:
        """Each example once. A sample with media goes alone; others share their common beginnings."""
        chunk, tree = list[Example](), TreeBatch()
        for example in examples:
            if example.sample.media:
                yield [example]
                continue
            tree.add_masked(example.sample.ids, example.sample.mask)
            if chunk and max(tree.size, tree.target_count) > self._chunk_tokens:
                yield chunk
                chunk, tree = [], TreeBatch()
                tree.add_masked(example.sample.ids, example.sample.mask)
            chunk.append(example)
        if chunk:
            yield chunk

    def log_probs(self, samples: Sequence[Sample]) -> torch.Tensor:
        """Of one chunk's generated tokens, in order."""
        tree = TreeBatch()
        for sample in samples:
            tree.add_masked(sample.ids, sample.mask)
        nodes, targets = torch.tensor(tree.predictions, device=self._device).T
        distinct, places = nodes.unique(return_inverse=True)
        with self._accelerator.autocast():
            logits = self._with_media(samples[0])[distinct] if samples[0].media else tree.logits(self._model, distinct)
        banned = torch.tensor(list(self._media.token_ids.values()), dtype=torch.long, device=self._device)
        return (logits.float() / self._temperature).index_fill(1, banned, -torch.inf).log_softmax(1)[places, targets]

    def _with_media(self, sample: Sample) -> Any:
        inputs = self._media.inputs(sample.ids, sample.media) | {"input_ids": torch.tensor([sample.ids])}
        return self._model(**{name: t.to(self._device) for name, t in inputs.items()}, use_cache=False).logits[0]
