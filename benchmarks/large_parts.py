"""What the benchmarks of the large agent share: its world, the corpus, and the folder of results."""

from functools import cache
from pathlib import Path

from parl.core import paths
from parl.corpora.loading import Corpus, load_corpus
from parl.prompts.sets import load_prompts
from parl.runs.assembly import Access, assemble
from parl.runs.folder import Run
from parl.simulation.world import World
from seq2seq.engine import network

RESULTS = Path(__file__).with_name("large_results")
SEED = 0
PROMPTS = load_prompts(paths.LARGE)
REFERENCE = "react_ask"  # a prompt that is tried at every state, so that every other is paired with it
SIBLINGS = 4  # replies to one state, under different prompts
TEST_DIALOGUES = 200
UTTERANCES = 6  # in a dialogue, both sides counted

# Holds both sides of a batch of dialogues from turn to turn, which halves the work. No reply depends on it.
_CACHE_BYTES = 4 * 2**30


@cache
def empathetic(data: Path) -> Corpus:
    """Return EmpatheticDialogues."""
    return load_corpus(str(data / "empathetic_dialogues"))


@cache
def shipped_world(agent: str, data: Path) -> World:
    """Return a shipped agent, with a simulated user who knows EmpatheticDialogues."""
    network.CACHE_BYTES = _CACHE_BYTES
    run = Run.open(paths.SHIPPED_AGENTS[agent])
    run.settings = run.settings.changed(data=(str(data / "empathetic_dialogues"),), utterances=UTTERANCES)
    return assemble(run, Access("cpu")).world
