"""Fitting the heads, then DYME and the `default` reward. Each gives a held-out score and a baseline."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
BATCH_SIZE, MIN_STEPS = 256, 100


class Conversation(NamedTuple):
    utterances: Sequence[str]
    news: int  # 1 good, -1 bad, 0 unknown
    ratings: Sequence[int] = ()  # for each utterance: 1 thumbs up, -1 down, 0 none


@dataclass(frozen=True)
class Split:
    dialogues: Sequence[Conversation]
    heads: HeadData


def fit(train: Split, held_out: Split, encoder: Encoder, epochs: int = 8, seed: int = 0) -> tuple[Scorer, list[Result]]:
    torch.manual_seed(seed)
    scorer = Scorer(encoder, cache_size=float("inf"))
    log.info("Fitting the heads")
    results = fit_heads(scorer.heads, encoder, train.heads, held_out.heads, seed)
    return scorer, results + refit(scorer, train.dialogues, held_out.dialogues, epochs, seed, from_scratch=True)


def refit(
    scorer: Scorer,
    train: Sequence[Conversation],
    held_out: Sequence[Conversation],
    epochs: int = 8,
    seed: int = 0,
    from_scratch: bool = False,
) -> list[Result]:
    """DYME and the `default` reward. A thumbed-down reply is never a target, and is one more kind of wrong reply."""
    torch.manual_seed(seed)
    log.info("Encoding %d dialogues", len(train) + len(held_out))
    (good, disliked), (held_good, held_disliked) = _examples(scorer, train), _examples(scorer, held_out)
    epochs = max(epochs, MIN_STEPS // -(-len(good) // BATCH_SIZE))
    log.info("Fitting DYME")
    results = _fit_dyme(scorer, good, held_good, epochs)
    log.info("Fitting the default reward")
    if len(good) < MIN_REPLIES_FOR_TOWERS:
        log.info(
            "With under %d replies the towers would only memorise, so they are not fitted.", MIN_REPLIES_FOR_TOWERS
        )
        for tower in (scorer.discriminator.dialogue_tower, scorer.discriminator.reply_tower):
            for weight in tower.requires_grad_(False).parameters():
                weight.mul_(not from_scratch)
    contests = _Contest(scorer, good, disliked, seed), _Contest(scorer, held_good, held_disliked, seed)
    return results + _fit_discriminator(scorer, *contests, epochs)


def _examples(scorer: Scorer, dialogues: Sequence[Conversation]) -> tuple[list[Example], list[Example]]:
    """The replies to learn from, and the thumbed-down ones."""
    scorer.utterances([text for each in dialogues for text in each.utterances])  # in one sorted pass
    examples, disliked = list[Example](), list[Example]()
    for texts, news, ratings in dialogues:
        turns = scorer.utterances(texts)
        for turn in range(1, len(turns)):
            before, later = turns[:turn][-REMEMBERED_TURNS:], turns[turn + 1 : turn + 4]
            if turn % 2:
                (disliked if ratings and ratings[turn] < 0 else examples).append(
                    Example(before, turns[turn], later, news)
                )
            elif before[-1].question:  # listeners are seldom asked anything, so answering is learnt from the other side
                examples.append(Example(before, turns[turn], later, 0))
    if len(examples) < 2:
        raise RewardError("The dialogues hold too few good replies to learn from. Use a corpus of whole dialogues.")
    return examples, disliked


def _descend(
    model: nn.Module,
    rows: int,
    loss: Callable[[torch.Tensor], torch.Tensor],
    held_out_loss: Callable[[], float],
    epochs: int,
) -> None:
    """Minibatch descent that keeps the epoch that is best on held-out data."""
    batches = -(-rows // BATCH_SIZE)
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
        if (epoch + 1) % -(-epochs // 8) == 0:
            log.info("  epoch %d of %d: held-out loss %.4f", epoch + 1, epochs, current)
        if current < best[0]:
            best = (current, copy.deepcopy(model.state_dict()))
    model.load_state_dict(best[1])


def _fit_dyme(scorer: Scorer, train: list[Example], held_out: list[Example], epochs: int) -> list[Result]:
    def prepare(examples: list[Example]) -> tuple[Outlook, torch.Tensor, torch.Tensor]:
        outlook = scorer.outlook([e.dialogue for e in examples])
        x = torch.from_numpy(dyme_input(outlook.recent, np.stack([e.dialogue[-1].embedding for e in examples])))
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

    def __init__(self, scorer: Scorer, examples: list[Example], disliked: list[Example], seed: int) -> None:
        drawn = [(index, "real", e.reply.text) for index, e in enumerate(examples)] + Negatives(examples, seed).draw()
        # Each is scored in its own dialogue, and shares a batch with some example.
        drawn += [(len(examples) + index, "thumbs_down", e.reply.text) for index, e in enumerate(disliked)]
        owners, kinds, texts = zip(*drawn, strict=True)
        replies = scorer.utterances(texts)
        outlook = scorer.outlook([e.dialogue for e in examples + disliked])
        features = []
        for rows in np.array_split(np.arange(len(drawn)), len(drawn) // 8192 + 1):
            chunk = [outlook.dialogues[owners[r]] for r in rows], [replies[r] for r in rows]
            scaled = scorer.dyme.scale(measure(*chunk, scorer.heads))
            features.append(reply_features(*chunk, scaled, outlook.predicted[[owners[r] for r in rows]]))
        distinct = {reply: number for number, reply in enumerate(dict.fromkeys(replies))}
        self.model, self.count = scorer.discriminator, len(examples)
        self.contexts, self.kinds = torch.tensor(owners), np.array(kinds)
        self.owners = self.contexts % self.count
        self.dialogues = torch.from_numpy(dialogue_vectors(outlook.dialogues))
        self.embeddings = torch.from_numpy(np.stack([reply.embedding for reply in distinct]))
        self.replies = torch.tensor([distinct[reply] for reply in replies])
        self.features = torch.from_numpy(np.vstack(features))

    def log_odds(self, examples: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For every row of these examples in row order; and how each example matches each of their real replies."""
        examples = examples.sort().values
        rows = torch.isin(self.owners, examples).nonzero()[:, 0]
        contexts, places = self.contexts[rows].unique(return_inverse=True)
        dialogues, replies = self.model.towers(self.dialogues[contexts], self.embeddings[self.replies[rows]])
        matches = dialogues[: len(examples)] @ replies[: len(examples)].T
        return self.model(dialogues[places], replies, self.features[rows]), matches

    def loss(self, examples: torch.Tensor, matching: float = 1.0) -> torch.Tensor:
        log_odds, matches = self.log_odds(examples)
        real, wrong = log_odds[: len(examples)], log_odds[len(examples) :]
        # Picking the real reply among all in the batch teaches the towers far more than a few negatives can.
        in_batch = functional.cross_entropy(matches / 4, torch.arange(len(examples)))
        return functional.softplus(-real).mean() + functional.softplus(wrong).mean() + matching * in_batch


def _fit_discriminator(scorer: Scorer, contest: _Contest, held: _Contest, epochs: int) -> list[Result]:
    everything = torch.arange(held.count)
    _descend(scorer.discriminator, contest.count, contest.loss, lambda: held.loss(everything, 0).item(), epochs)
    with torch.no_grad():
        log_odds = held.log_odds(everything)[0]
    wins = (log_odds[held.owners] > log_odds).numpy()
    return [
        Result("default reward", f"real above {kind}", float(wins[held.kinds == kind].mean()), 0.5, "a coin")
        for kind in sorted(set(held.kinds) - {"real"})
    ]
