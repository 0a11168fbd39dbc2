"""Fit the sentiment and empathy heads, DYME and the `default` reward, and print their held-out scores."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from parl.cli import command
from parl.errors import UserError

if TYPE_CHECKING:
    from parl.corpora.loading import Corpus
    from reward_models.fit import Split


@dataclass
class Options:
    data: tuple[str, ...] = ("dailydialog", "empathetic_dialogues", "esconv")
    """Dialogue corpora, by name or folder. It needs EmpatheticDialogues, whose labels tell good news from bad,
    and DailyDialog, which shows what no news is like."""
    go_emotions: Path = Path("data/go_emotions")
    epitome: Path = Path("data/epitome")
    out: Path = Path("savedmodels/rewards")
    """A new folder, for `parl train --reward-models`."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    utterances: int = 70_000
    """At most this many from each corpus, and at most four fifths of it. The rest teaches fluency."""
    epochs: int = 8
    seed: int = 0
    device: str = "auto"
    """For the encoder: auto, cpu, cuda or mps."""


def _split(options: Options, corpora: "list[Corpus]", held_out: bool) -> "Split":
    from parl.corpora.loading import NEWS
    from parl.corpora.rated import read_epitome, read_go_emotions
    from reward_models.fit import Split
    from reward_models.fit_heads import HeadData

    name = "validation" if held_out else "train"
    sentiment = read_go_emotions(options.go_emotions, "dev" if held_out else "train")
    dialogues, news, tone, prose = [], [], [], [text for text, _ in sentiment]
    for corpus in corpora:
        rows = list(zip(corpus.dialogues(name), corpus.emotions(name), strict=True))
        random.Random(options.seed).shuffle(rows)
        room = min(options.utterances / (16 if held_out else 1), 0.8 * sum(len(utterances) for utterances, _ in rows))
        for utterances, emotion in rows:
            kind, taken = NEWS.get(emotion, 0), 10 if room > 0 else 0
            room -= len(utterances)
            prose += utterances[taken:]
            if taken:
                dialogues.append((utterances[:taken], kind))
            if kind:
                news.append((utterances[0], kind))
                tone += [(reply, kind) for reply in utterances[1:2]]
            elif taken and not emotion:  # a corpus without feelings, such as DailyDialog, shows what no news is like
                news += [(text, 0) for text in utterances[:4:3]]
    return Split(dialogues, HeadData(sentiment, news, tone, dict(read_epitome(options.epitome, held_out)), prose))


@command()
def main(argv: Sequence[str] | None = None) -> None:
    options = tyro.cli(Options, args=argv, prog="parl fit_rewards", description=__doc__)
    if options.epochs < 1 or options.utterances < 1:
        raise UserError("--epochs and --utterances must be at least 1.")
    if any(options.out.glob("*.safetensors")):
        raise UserError(f"{options.out} already holds weights, which runs may depend on. Give another --out.")
    from parl.console import print_table
    from parl.corpora.loading import load_corpus
    from parl.files import locked, write_atomically
    from reward_models.encoder import Encoder
    from reward_models.fit import fit
    from seq2seq.devices import keep_freed_memory, pick_device
    from seq2seq.models import cached_commit

    keep_freed_memory()
    corpora = [load_corpus(data) for data in options.data]
    splits = _split(options, corpora, held_out=False), _split(options, corpora, held_out=True)
    encoder = Encoder(options.encoder, device=str(pick_device(options.device)))
    encoder.revision = cached_commit(options.encoder)
    with locked(options.out):
        scorer, results = fit(*splits, encoder, options.epochs, options.seed)
        notes = {
            "corpora": {c.name: c.fingerprint for c in corpora},
            "held_out": [result._asdict() for result in results],
        }
        for name, content in scorer.files(notes).items():
            write_atomically(options.out / name, content)
    rows = [(r.model, r.measure, f"{r.score:.3f}", f"{r.baseline:.3f} ({r.baseline_name})") for r in results]
    print_table(f"Held-out scores of the models in {options.out}", ("Model", "Measure", "Score", "Baseline"), rows)


if __name__ == "__main__":
    main()
