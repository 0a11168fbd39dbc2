"""Batches for fine-tuning. Rows that share a history share its tokens, which cuts the work about threefold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

Tokenised = tuple[tuple[int, ...], tuple[int, ...]]  # the input, and the reply to learn
_IGNORED = -100


@dataclass
class TreeBatch:
    """Rows for a causal model, as one prefix tree: each token attends to its ancestors only."""

    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    predictions: list[tuple[int, int]] = field(default_factory=list)  # a node, and the token that must follow it
    _nodes: dict[tuple[int, int], int] = field(default_factory=dict)

    def add(self, row: Tokenised) -> None:
        source, target = row
        self.add_masked(source + target, [False] * len(source) + [True] * len(target))

    def add_masked(self, path: Sequence[int], learnt: Sequence[bool]) -> None:
        node = -1
        for position, token in enumerate(path[:-1]):
            if (node, token) not in self._nodes:
                self._nodes[node, token] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(node)
            node = self._nodes[node, token]
            if learnt[position + 1]:
                self.predictions.append((node, path[position + 1]))

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def target_count(self) -> int:
        return len(self.predictions)

    def summed_loss(self, model: Any) -> torch.Tensor:
        # Few distinct shapes, because the CPU kernels are compiled and cached per shape.
        predictions = self.predictions + [(0, _IGNORED)] * (-self.target_count % 32)
        nodes, targets = torch.tensor(predictions, device=model.device).T
        return functional.cross_entropy(
            self.logits(model, nodes).float(), targets, reduction="sum", ignore_index=_IGNORED
        )

    def logits(self, model: Any, nodes: torch.Tensor) -> torch.Tensor:
        padding = -self.size % 32
        sees = torch.eye(self.size + padding, dtype=torch.bool)
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                sees[node] |= sees[parent]
        mask = torch.zeros(sees.shape, dtype=model.dtype).masked_fill(~sees, torch.finfo(model.dtype).min)
        return model(
            input_ids=torch.tensor([self.tokens + [0] * padding], device=model.device),
            position_ids=(sees.sum(1) - 1)[None].to(model.device),
            attention_mask=mask[None, None].to(model.device),
            logits_to_keep=nodes,
            use_cache=False,
        ).logits[0]


@dataclass
class PaddedBatch:
    """Rows for an encoder-decoder. Padding is masked by position, so a stop token that doubles as padding is learnt."""

    rows: list[Tokenised] = field(default_factory=list)

    def add(self, row: Tokenised) -> None:
        self.rows.append(row)

    @property
    def size(self) -> int:
        return sum(len(source) + len(target) for source, target in self.rows)

    @property
    def target_count(self) -> int:
        return sum(len(target) for _, target in self.rows)

    def summed_loss(self, model: Any) -> torch.Tensor:
        def padded(sequences: list[tuple[int, ...]], value: int) -> torch.Tensor:
            return pad_sequence([torch.tensor(s) for s in sequences], True, value).to(model.device)

        sources = padded([source for source, _ in self.rows], -1)
        labels = padded([target for _, target in self.rows], _IGNORED)
        return (
            model(input_ids=sources.clamp(min=0), attention_mask=sources >= 0, labels=labels).loss * self.target_count
        )


Batch = TreeBatch | PaddedBatch


def pack(dialogues: Sequence[Sequence[Tokenised]], kind: type[Batch], tokens: int) -> Iterator[Batch]:
    """Whole dialogues, in order, in batches that close once they hold `tokens` tokens."""
    batch = kind()
    for rows in dialogues:
        for row in rows:
            batch.add(row)
        if batch.size >= tokens:
            yield batch
            batch = kind()
    if batch.size:
        yield batch
