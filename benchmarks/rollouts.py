"""How fast are rollouts? Every contender gets the same merged model, contexts, sampling and token cap, on the CPU."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import tyro
from contenders import Contender, best_ctranslate2, stock_generate
from episodes import GIBIBYTE, as_in_2022, transition_counter
from processes import run_measured

from parl.cli.command import command, print_json
from parl.cli.printing import print_table
from parl.core import paths
from parl.core.console import err
from parl.core.history import History
from parl.core.results import INLINE, dump
from parl.corpora.loading import Corpus, load_corpus
from parl.diagnostics.contexts import sample_contexts
from parl.prompts.sets import text_to_send
from parl.runs.assembly import Access, assemble
from parl.runs.folder import Run
from parl.simulation.world import World
from seq2seq.engine.float32 import float32_linear
from seq2seq.engine.int8 import Int8Linear, choose_kernels
from seq2seq.engine.scheduler import Engine
from seq2seq.local import LocalResponder
from seq2seq.models import LocalModel, load_model
from seq2seq.types import Request, Sampling

CONTEXTS = 96  # each is answered under every prompt
PROMPTS = 8
UNSHARED_CONTEXTS = 96  # each is answered once
ROUNDS = 3
# The slow contenders get this many of the requests, and other ones in each round.
SCATTERED_SUBSAMPLES = {"generate_batched": 32, "generate_single": 4}
EXACT_SUBSAMPLE = 128  # in one piece, so that they still share their contexts

TRIAL_REQUESTS = 128  # on which CTranslate2's best settings are picked
DIALOGUES_AT_ONCE = 64
PERPLEXITY_CONTEXTS = 100
CHAT_REPLIES = 9
# One large product: rows of inputs, times a square matrix.
PRODUCT_ROWS = 384
PRODUCT_WIDTH = 2048
PRODUCT_TRIES = 50


@dataclass(frozen=True)
class Race:
    """Each contender's medians over the rounds."""

    replies_per_s: dict[str, float]
    tokens_per_s: dict[str, float]
    tokens_per_reply: dict[str, float]


@dataclass(frozen=True)
class Arithmetic:
    """The model's useful arithmetic, beside the best that the same kernels do on one large product."""

    machine_gops: float
    parl_gops: float
    share: float


@dataclass(frozen=True)
class Figures:
    """All that the benchmark measures."""

    shared: Race = field(metadata=INLINE)
    unshared: Race
    ctranslate2_settings: dict[str, int]
    perplexity: dict[str, float]
    matmul: Arithmetic
    transitions_per_s: dict[str, float]
    chat_reply_s: float
    start_to_first_reply_s: float
    training: dict[str, object]
    threads: int
    benchmark_minutes: float


@dataclass(frozen=True)
class _Lap:
    replies: int
    tokens: int
    seconds: float


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _per_second(count: Callable[[], int]) -> float:
    started = time.perf_counter()
    counted = count()
    return counted / (time.perf_counter() - started)


def _engine_of(responder: LocalResponder) -> Engine:
    assert responder.engine, "the shipped responder runs through the engine"
    return responder.engine


def _from_cold(responder: LocalResponder, requests: Sequence[Request]) -> int:
    """Generate with an empty cache, and return the number of tokens."""
    _engine_of(responder).cache.clear()
    return sum(len(completion.token_ids) for completion in responder.complete(requests))


def race(contenders: Mapping[str, Contender], requests: list[Request]) -> Race:
    """Time the contenders in alternating rounds."""
    laps: dict[str, list[_Lap]] = {name: [] for name in contenders}
    for number in range(ROUNDS):
        for name, contender in contenders.items():
            batch = _requests_for(name, number, requests)
            started = time.perf_counter()
            tokens = contender(batch)
            lap = _Lap(len(batch), tokens, time.perf_counter() - started)
            laps[name].append(lap)
            err.print(f"round {number + 1}, {name}: {lap.replies / lap.seconds:.1f} replies/s")

    def medians(figure: Callable[[_Lap], float]) -> dict[str, float]:
        return {name: median(map(figure, each)) for name, each in laps.items()}

    return Race(
        replies_per_s=medians(lambda lap: lap.replies / lap.seconds),
        tokens_per_s=medians(lambda lap: lap.tokens / lap.seconds),
        tokens_per_reply=medians(lambda lap: lap.tokens / lap.replies),
    )


def _requests_for(contender: str, round_number: int, requests: list[Request]) -> list[Request]:
    if contender == "parl_exact":
        start = round_number * len(requests) // ROUNDS
        return requests[start : start + EXACT_SUBSAMPLE]
    if contender in SCATTERED_SUBSAMPLES:
        size = SCATTERED_SUBSAMPLES[contender]
        stride = len(requests) // size | 1  # odd, and so coprime with PROMPTS: every prompt is drawn
        return (requests * 2)[round_number::stride][:size]
    return requests


def transitions(world: World, local: LocalModel, openers: Sequence[str]) -> dict[str, float]:
    """Return the transitions a second of many dialogues at once, and of one at a time as in 2022."""
    players = {
        "parl": transition_counter(world, openers, DIALOGUES_AT_ONCE),
        "one_at_a_time": transition_counter(as_in_2022(world, local, Sampling()), openers[::-1], envs=1, episodes=2),
    }
    rounds = [{name: _per_second(play) for name, play in players.items()} for _ in range(ROUNDS)]
    return {name: median(rates[name] for rates in rounds) for name in players}


def perplexity(responder: LocalResponder, corpus: Corpus) -> float:
    """Return the perplexity of the human replies in held-out contexts."""
    engine = _engine_of(responder)
    log_probs = []
    for context in sample_contexts([corpus], "validation", PERPLEXITY_CONTEXTS):
        ids = responder.format.encode(context.history, "", "assistant").ids
        reply = responder.format.target(context.human_reply)[: responder.sampling.max_new_tokens]
        log_probs.append(engine.network.log_probabilities([*ids, *reply])[len(ids) - 1 :])
    engine.cache.clear()  # scoring has written over its slots
    return float(np.exp(-np.concatenate(log_probs).mean()))


def arithmetic(responder: LocalResponder, local: LocalModel, requests: Sequence[Request]) -> Arithmetic:
    """Return how near generating these requests comes to the rate of one large product."""
    engine = _engine_of(responder)
    engine.tokens_computed = engine.tokens_sampled = 0
    seconds = _seconds(partial(_from_cold, responder, requests))
    body_weights = sum(weight.numel() for weight in local.model.model.layers.parameters())
    head_weights = local.model.lm_head.weight.numel()
    rate = 2 * (body_weights * engine.tokens_computed + head_weights * engine.tokens_sampled) / seconds
    peak = _peak_rate(responder.precision)
    return Arithmetic(machine_gops=peak / 1e9, parl_gops=rate / 1e9, share=rate / peak)


def _peak_rate(precision: str) -> float:
    """Return the operations a second of the fastest of some large products."""
    weight = torch.randn(PRODUCT_WIDTH, PRODUCT_WIDTH)
    kernels = choose_kernels() if precision == "int8" else None
    inputs = np.random.default_rng(0).random((PRODUCT_ROWS, PRODUCT_WIDTH), np.float32)
    layer = Int8Linear.fit(kernels, weight, inputs) if kernels else float32_linear(weight)
    fastest = min(_seconds(partial(layer, inputs.copy())) for _ in range(PRODUCT_TRIES))  # int8 overwrites its input
    return 2 * inputs.size * PRODUCT_WIDTH / fastest


def _start_to_first_reply() -> float:
    flags = "--run-dir", str(paths.SHIPPED_AGENT), "--device", "cpu", "--message", "Hello."
    return run_measured(["-m", "parl.infer", *flags], {}).seconds


def _training(data: str) -> dict[str, object]:
    run = run_measured([str(Path(__file__).with_name("episodes.py")), data], {})
    return json.loads(run.output) | {"peak_gib": run.peak_bytes / GIBIBYTE}


def _requests(world: World, histories: Sequence[History]) -> tuple[list[Request], list[Request]]:
    """Return requests that share their contexts, and requests that share nothing."""
    prompts = [text_to_send(world.agent.prompts, name) for name in world.agent.prompts][:PROMPTS]
    shared = [
        Request(history, prompt, seed=number)
        for number, history in enumerate(histories[:CONTEXTS])
        for prompt in prompts
    ]
    unshared = [
        Request(history, prompts[number % PROMPTS], seed=number)
        for number, history in enumerate(histories[-UNSHARED_CONTEXTS:])
    ]
    return shared, unshared


def measure(data: str) -> Figures:
    """Run the whole benchmark on the shipped agent."""
    started = time.perf_counter()
    corpus = load_corpus(data)
    sampling = Sampling()
    world = assemble(Run.open(paths.SHIPPED_AGENT), Access("cpu")).world
    local = load_model(str(paths.SHIPPED_RESPONDER))
    fastest = LocalResponder(local, sampling, torch.device("cpu"), "auto")
    exact = LocalResponder(local, sampling, torch.device("cpu"), "fp32")
    histories = [context.history for context in sample_contexts([corpus], "validation", CONTEXTS + UNSHARED_CONTEXTS)]
    shared, unshared = _requests(world, histories)

    with tempfile.TemporaryDirectory() as scratch:
        ctranslate2, its_settings = best_ctranslate2(local, sampling, Path(scratch), shared[:TRIAL_REQUESTS])
    contenders: dict[str, Contender] = {
        "parl": partial(_from_cold, fastest),
        "parl_exact": partial(_from_cold, exact),
        "ctranslate2": ctranslate2,
        "generate_batched": stock_generate(local, sampling, batch_size=32),
        "generate_single": stock_generate(local, sampling, batch_size=1),
    }
    for contender in contenders.values():
        contender(unshared[:2])  # compiles kernels
    chat_replies = [partial(world.agent.reply, history, seed=0) for history in histories[:CHAT_REPLIES]]
    return Figures(
        shared=race(contenders, shared),
        unshared=race(contenders, unshared),
        ctranslate2_settings=its_settings,
        perplexity={responder.precision: perplexity(responder, corpus) for responder in (fastest, exact)},
        matmul=arithmetic(fastest, local, shared[:PRODUCT_ROWS]),
        transitions_per_s=transitions(world, local, corpus.openers("train")),
        chat_reply_s=median(map(_seconds, chat_replies)),
        start_to_first_reply_s=_start_to_first_reply(),
        training=_training(data),
        threads=torch.get_num_threads(),
        benchmark_minutes=(time.perf_counter() - started) / 60,
    )


def _rows(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in figures.items():
        if isinstance(value, dict):
            yield from _rows(value, f"{prefix}{key}.")
        else:
            yield prefix + key, f"{value:.4g}"


@dataclass
class Options:
    """The benchmark's flags."""

    data: str
    """EmpatheticDialogues' folder."""
    json: bool = False


@command()
def main() -> None:
    """Measure, and print the figures."""
    options = tyro.cli(Options, description=__doc__)
    figures = measure(options.data)
    if options.json:
        print_json(figures)
    else:
        print_table("Rollout speed", ("Figure", "Value"), _rows(dump(figures)))


if __name__ == "__main__":
    main()
