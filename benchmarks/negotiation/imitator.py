"""Another model as the partner: a small recurrent network that imitates people word by word, as in Lewis et al. (2017).

It decides as it speaks. The `naive` one sees only words, cannot add up an offer, and so accepts nearly anything. The
`informed` one is also told, before each of its turns, what the offer on the table is worth to it.

python -m benchmarks.negotiation.imitator savedmodels/negotiation-study informed
"""

import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
import tyro
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from parl.tasks.negotiation.game import FULL_POINTS, ITEMS, MOST_OF_A_KIND, Share, Values, worth
from parl.tasks.negotiation.reading import Talk, read_talk

from . import corpus
from .corpus import Dialogue
from .partners import View

Kind = Literal["naive", "informed"]

EPOCHS = 6
TEMPERATURE = 0.5  # as in the paper

_PAD, _UNKNOWN, _OWN, _OTHER, _END = _MARKS = range(5)
_FEWEST_USES = 12  # of a word
_TURNS = 8
_LONGEST_TURN = 24  # words
_BATCH = 32
_WORD_SIZE = 48
_CONTEXT_SIZE = 32
_HIDDEN_SIZE = 128
_LEARNING_RATE = 8e-3
_KINDS_OF_ENTRY = (MOST_OF_A_KIND + 1) * (FULL_POINTS + 1)  # for one item: its count, and its value


class Imitator(nn.Module):
    """A language model over whole dialogues, given the pool and one side's values."""

    def __init__(self, words: Sequence[str], kind: Kind) -> None:
        super().__init__()
        self.kind = kind
        self.words = list(words)
        self._ids = {word: number for number, word in enumerate(words, len(_MARKS))}
        size = len(_MARKS) + len(words)
        self._first_worth = size  # these marks are read and never written
        self.word_vectors = nn.Embedding(size + (FULL_POINTS + 1 if kind == "informed" else 0), _WORD_SIZE)
        self.context_vectors = nn.EmbeddingBag(len(ITEMS) * _KINDS_OF_ENTRY, _CONTEXT_SIZE)
        self.reader = nn.GRU(_WORD_SIZE + _CONTEXT_SIZE, _HIDDEN_SIZE, batch_first=True)
        self.writer = nn.Linear(_HIDDEN_SIZE, size)

    def forward(
        self, tokens: torch.Tensor, contexts: torch.Tensor, state: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the hidden state after each token, and the last of them."""
        context = self.context_vectors(contexts)[:, None].expand(-1, tokens.shape[1], -1)
        return self.reader(torch.cat([self.word_vectors(tokens), context], 2), state)

    def encode(self, turns: Sequence[str], side: int, pool: Share, values: Values) -> list[int]:
        """Return a dialogue's tokens as one side sees them, up to the mark that begins the next turn."""
        moves = read_talk(turns, pool).moves if self.kind == "informed" else ()

        def mark(turn: int) -> int:
            if turn % 2 != side:
                return _OTHER
            offered = Talk(pool, moves[:turn]).offered_to(side)
            return _OWN if offered is None else self._first_worth + worth(offered, values)

        tokens = [mark(0)]
        for turn, text in enumerate(turns):
            tokens += [*(self._ids.get(word, _UNKNOWN) for word in _words(text)), _END, mark(turn + 1)]
        return tokens

    @torch.no_grad()
    def speak(self, views: Sequence[View]) -> list[str]:
        """Return the partner's next turn in each dialogue."""
        return list(map(self._turn, views))

    def _turn(self, view: View) -> str:
        draws = torch.Generator().manual_seed(view.seed)
        context = torch.tensor([_context(view.pool, view.values)])
        unread = self.encode(view.turns, len(view.turns) % 2, view.pool, view.values)
        state = None
        said: list[str] = []
        while len(said) < _LONGEST_TURN:
            hidden, state = self(torch.tensor([unread]), context, state)
            logits = self.writer(hidden[0, -1]) / TEMPERATURE
            logits[: _END if said else _END + 1] = -torch.inf
            token = int(torch.multinomial(logits.softmax(0), 1, generator=draws))
            if token == _END:
                break
            said.append(self.words[token - len(_MARKS)])
            unread = [token]
        return " ".join(said)


def load(folder: Path, kind: Kind) -> Imitator:
    """Return the model that `main` trained."""
    stored = torch.load(folder / f"{kind}.pt", weights_only=True)
    model = Imitator(stored["words"], kind)
    model.load_state_dict(stored["weights"])
    return model


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+|[.,!?]", text.lower())[:_LONGEST_TURN]


def _context(pool: Share, values: Values) -> list[int]:
    entries = [count * (FULL_POINTS + 1) + value for count, value in zip(pool, values, strict=True)]
    return [item * _KINDS_OF_ENTRY + entry for item, entry in enumerate(entries)]


def _batches(model: Imitator, dialogues: Sequence[Dialogue]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Return both sides' views of each dialogue, in batches of like length."""
    views = [
        (torch.tensor(model.encode(each.turns[:_TURNS], side, each.pool, values)[:-1]), _context(each.pool, values))
        for each in dialogues
        for side, values in enumerate((each.scenario.agent, each.scenario.user))
    ]
    views.sort(key=lambda view: len(view[0]))
    groups = [views[first : first + _BATCH] for first in range(0, len(views), _BATCH)]
    return [
        (pad_sequence([tokens for tokens, _ in group], batch_first=True), torch.tensor([each for _, each in group]))
        for group in groups
    ]


def _loss(model: Imitator, tokens: torch.Tensor, contexts: torch.Tensor) -> torch.Tensor:
    hidden, _ = model(tokens[:, :-1], contexts)
    targets = tokens[:, 1:].flatten()
    targets = targets.masked_fill(targets >= model.writer.out_features, _OWN)
    return nn.functional.cross_entropy(model.writer(hidden).flatten(0, 1), targets, ignore_index=_PAD)


def main(folder: Path, kind: Kind, /, data: Path = corpus.FOLDER) -> None:
    """Train a model, and write it into `folder`."""
    torch.manual_seed(0)
    rng = random.Random(0)
    dialogues = corpus.load("train", data)
    uses = Counter(word for each in dialogues for text in each.turns for word in _words(text))
    model = Imitator([word for word, count in uses.items() if count >= _FEWEST_USES], kind)
    train = _batches(model, dialogues)
    validation = _batches(model, corpus.load("validation", data))
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, EPOCHS * len(train), pct_start=0.05)
    for epoch in range(1, EPOCHS + 1):
        for batch in rng.sample(train, len(train)):
            optimiser.zero_grad()
            _loss(model, *batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            loss = torch.stack([_loss(model, *batch) for batch in validation]).mean()
        print(f"Epoch {epoch}: validation perplexity {loss.exp():.2f}", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    torch.save({"words": model.words, "weights": model.state_dict()}, folder / f"{kind}.pt")


if __name__ == "__main__":
    tyro.cli(main)
