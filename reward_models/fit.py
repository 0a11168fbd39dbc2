"""Fitting the heads, then DYME and the `default` reward. Each gives a held-out score and a baseline."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from reward_models import RewardError
from reward_models.discriminator import dialogue_vectors, reply_features
from reward_models.dyme import dyme_input
from reward_models.encoder import Encoder
from reward_models.fit_heads import HeadData, Result, fit_heads
from reward_models.metrics import measure
from reward_models.negatives import Example, Negatives
from reward_models.scorer import REMEMBERED_TURNS, Outlook, Scorer

log = logging.getLogger(__name__)

MIN_REPLIES_FOR_TOWERS = 3000


@dataclass(frozen=True)
class Split:
    dialogues: Sequence[tuple[Sequence[str], int]]  # utterances, and news: 1 good, -1 bad, 0 unknown
    heads: HeadData


def fit(train: Split, held_out: Split, encoder: Encoder, epochs: int = 8, seed: int = 0) -> tuple[Scorer, list[Result]]:
    torch.manual_seed(seed)
    scorer = Scorer(encoder, cache_size=float("inf"))
    log.info("Fitting the heads")
    results = fit_heads(scorer.heads, encoder, train.heads, held_out.heads, seed)
    log.info("Encoding %d dialogues", len(train.dialogues) + len(held_out.dialogues))
    examples = _examples(scorer, train), _examples(scorer, held_out)
    log.info("Fitting DYME")
    results += _fit_dyme(scorer, *examples, epochs)
    log.info("Fitting the default reward")
    results += _fit_discriminator(scorer, *examples, epochs, seed)
    return scorer, results


def _examples(scorer: Scorer, split: Split) -> list[Example]:
    scorer.utterances([text for utterances, _ in split.dialogues for text in utterances])  # in one sorted pass
    examples = []
    for texts, news in split.dialogues:
        turns = scorer.utterances(texts)
        for turn in range(1, len(turns)):
            before, later = turns[:turn][-REMEMBERED_TURNS:], turns[turn + 1 : turn + 4]
            if turn % 2:
                examples.append(Example(before, turns[turn], later, news))
            elif before[-1].question:  # listeners are seldom asked anything, so answering is learnt from the other side
                examples.append(Example(before, turns[turn], later, 0))
    if len(examples) < 2:
        raise RewardError("The dialogues hold no replies to learn from. Use a corpus of whole dialogues.")
    return examples


def _descend(
    model: nn.Module,
    rows: int,
    loss: Callable[[torch.Tensor], torch.Tensor],
    held_out_loss: Callable[[], float],
    epochs: int,
) -> None:
    """Minibatch descent that keeps the epoch that is best on held-out data."""
    batches = -(-rows // 256)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 2 * (1 - step / (epochs * batches)))
    best = (float("inf"), model.state_dict())
    for epoch in range(epochs):
        model.train()
        for batch in torch.randperm(rows).tensor_split(batches):
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            current = held_out_loss()
        log.info("  epoch %d of %d: held-out loss %.4f", epoch + 1, epochs, current)
        if current < best[0]:
            best = (current, copy.deepcopy(model.state_dict()))
    model.load_state_dict(best[1])


def _fit_dyme(scorer: Scorer, train: list[Example], held_out: list[Example], epochs: int) -> list[Result]:
    def prepare(examples: list[Example]) -> tuple[Outlook, torch.Tensor, torch.Tensor]:
        outlook = scorer.outlook([e.dialogue for e in examples])
        x = dyme_input(outlook.recent, np.stack([e.dialogue[-1].embedding for e in examples]))
        return outlook, x, torch.from_numpy(dyme.scale(scorer.metrics(outlook.dialogues, [e.reply for e in examples])))

    dyme = scorer.dyme
    raw = scorer.metrics([e.dialogue for e in train], [e.reply for e in train])
    dyme.low.copy_(torch.tensor(raw.min(0)))
    dyme.high.copy_(torch.tensor(raw.max(0)))
    (_, x, y), (outlook, held_x, held_y) = prepare(train), prepare(held_out)

    def held_out_error() -> float:
        return functional.mse_loss(dyme.network(held_x), held_y).item()

    _descend(dyme, len(x), lambda rows: functional.mse_loss(dyme.network(x[rows]), y[rows]), held_out_error, epochs)
    precision = (dyme.network(x).detach() - y).square().mean(0).clamp(min=1e-4).rsqrt()
    dyme.weights.copy_(precision / precision.mean())
    moving_average = outlook.recent[..., :-1].sum(1) / outlook.recent[..., -1:].sum(1)
    return [
        Result("DYME", "squared error", held_out_error(), float(((held_y.numpy() - guess) ** 2).mean()), name)
        for name, guess in {"corpus mean": y.mean(0).numpy(), "moving average": moving_average}.items()
    ]


class _Contest:
    """Real replies and wrong ones as tensors. Row i below `len(examples)` is the real reply of example i."""

    def __init__(self, scorer: Scorer, examples: list[Example], seed: int) -> None:
        drawn = [(index, "real", e.reply.text) for index, e in enumerate(examples)] + Negatives(examples, seed).draw()
        owners, kinds, texts = zip(*drawn, strict=True)
        replies = scorer.utterances(texts)
        outlook = scorer.outlook([e.dialogue for e in examples])
        features = []
        for rows in np.array_split(np.arange(len(drawn)), len(drawn) // 8192 + 1):
            chunk = [outlook.dialogues[owners[r]] for r in rows], [replies[r] for r in rows]
            scaled = scorer.dyme.scale(measure(*chunk, scorer.heads))
            features.append(reply_features(*chunk, scaled, outlook.predicted[[owners[r] for r in rows]]))
        distinct = {reply: number for number, reply in enumerate(dict.fromkeys(replies))}
        self.model, self.count = scorer.discriminator, len(examples)
        self.owners, self.kinds = torch.tensor(owners), np.array(kinds)
        self.dialogues = torch.from_numpy(dialogue_vectors(outlook.dialogues))
        self.embeddings = torch.from_numpy(np.stack([reply.embedding for reply in distinct]))
        self.replies = torch.tensor([distinct[reply] for reply in replies])
        self.features = torch.from_numpy(np.vstack(features))

    def log_odds(self, examples: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For every row of these examples in row order; and how each example matches each of their real replies."""
        examples = examples.sort().values
        rows = torch.isin(self.owners, examples).nonzero()[:, 0]
        dialogues, replies = self.model.towers(self.dialogues[examples], self.embeddings[self.replies[rows]])
        paired = dialogues[torch.searchsorted(examples, self.owners[rows])]
        return self.model(paired, replies, self.features[rows]), dialogues @ replies[: len(examples)].T

    def loss(self, examples: torch.Tensor, matching: float = 1.0) -> torch.Tensor:
        log_odds, matches = self.log_odds(examples)
        real, wrong = log_odds[: len(examples)], log_odds[len(examples) :]
        # Picking the real reply among all in the batch teaches the towers far more than a few negatives can.
        in_batch = functional.cross_entropy(matches / 4, torch.arange(len(examples)))
        return functional.softplus(-real).mean() + functional.softplus(wrong).mean() + matching * in_batch


def _fit_discriminator(
    scorer: Scorer, train: list[Example], held_out: list[Example], epochs: int, seed: int
) -> list[Result]:
    contest, held = _Contest(scorer, train, seed), _Contest(scorer, held_out, seed)
    if contest.count < MIN_REPLIES_FOR_TOWERS:
        log.warning(
            "With under %d replies the towers would only memorise: fitting on the metrics alone.",
            MIN_REPLIES_FOR_TOWERS,
        )
        for tower in (scorer.discriminator.dialogue_tower, scorer.discriminator.reply_tower):
            for weight in tower.requires_grad_(False).parameters():
                weight.zero_()
    everything = torch.arange(held.count)
    _descend(scorer.discriminator, contest.count, contest.loss, lambda: held.loss(everything, 0).item(), epochs)
    with torch.no_grad():
        log_odds = held.log_odds(everything)[0]
    wins = (log_odds[held.owners] > log_odds).numpy()
    return [
        Result("default reward", f"real above {kind}", float(wins[held.kinds == kind].mean()), 0.5, "a coin")
        for kind in sorted(set(held.kinds) - {"real"})
    ]
