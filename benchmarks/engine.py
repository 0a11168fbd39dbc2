"""PARL's engine against llama.cpp, on the same weights, input tokens, token counts and threads."""

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

import llama_cpp_build
import numpy as np
import torch
import tyro
from checkouts import MESSAGE, Checkout, this_checkout
from processes import Finished
from scipy import stats

from parl.cli.command import command
from parl.cli.printing import print_table
from parl.core.console import err
from parl.corpora.loading import load_corpus
from parl.diagnostics.contexts import sample_contexts
from seq2seq import ModelError
from seq2seq.devices import keep_freed_memory
from seq2seq.engine.architecture import supports
from seq2seq.engine.int8 import Kernels, available_kernels, choose_kernels
from seq2seq.engine.loading import load_weights
from seq2seq.engine.network import Network
from seq2seq.engine.scheduler import Engine
from seq2seq.engine.store import FOLDER_VARIABLE
from seq2seq.formats import Encoded
from seq2seq.models import StoredModel
from seq2seq.sampling import Draft
from seq2seq.types import Sampling

PARL = "parl"
PEERS = {"llama_cpp_q8": "Q8_0", "llama_cpp_q4": "Q4_K_M"}
BASELINE = "baseline"
PASSAGE_TOKENS = 128
LONGEST = 256  # tokens of any input with its reply
BANDWIDTH_SHAPE = (2**16, 2**11)  # half a gigabyte of float32, which no cache holds
BANDWIDTH_TRIALS = 5
CONFIDENCE = 0.95
PROMPTS = ("", "Ask me a question.", "Comfort me.", "Give me advice.")
BATCHED_CONTEXTS = 32
SINGLE_REPLIES = 6

Part = Literal["speed", "start", "first_start", "perplexity", "training", "replies"]
Figures = dict[str, object]
Tokens = list[int]


class Workload(NamedTuple):
    """Inputs that share no beginning, and the tokens that are written after each."""

    streams: int
    input_tokens: int
    new_tokens: int


WORKLOADS = {"single": Workload(1, 128, 25), "batch_32": Workload(32, 8, 9)}


@dataclass
class Options:
    """What is measured, and on what."""

    model: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    """A Hub id or a folder."""
    data: str = "sample"
    """The corpus whose validation split gives the inputs, and the text for the perplexity."""
    parts: tuple[Part, ...] = ("speed", "start", "first_start", "perplexity")
    """The perplexity needs memory for the model in float32."""
    baseline: Path | None = None
    """A checkout of another release of PARL, which joins the parts `start` and `replies`."""
    kernels: tuple[str, ...] = ()
    """Further sets of PARL's kernels, such as avx2, which join the parts `speed` and `perplexity`."""
    llama_cpp: bool = True
    """Without it, nothing needs to be built."""
    rounds: int = 3
    """The contenders alternate this often, and the figures are medians."""
    passages: int = 8
    """At most this many, of 128 tokens each, give the perplexity."""
    json: bool = False


class Benchmark:
    """Holds the model, its GGUF files and the text. Each part is a method that returns its figures."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._model = StoredModel(options.model)
        self._threads = torch.get_num_threads()
        self._corpus = load_corpus(options.data)
        dialogues = self._corpus.records["validation"][: PASSAGE_TOKENS * options.passages]
        text = "\n\n".join("\n".join(dialogue.utterances) for dialogue in dialogues)
        self._text: Tokens = self._model.tokenizer.encode(text, add_special_tokens=False, verbose=False)
        self._checkouts = {PARL: this_checkout(options.model)}
        if options.baseline:
            self._checkouts[BASELINE] = Checkout(options.baseline, options.model)

    @cached_property
    def _engines(self) -> dict[str, Engine]:
        """PARL's contenders, with their kernels loaded and their weights in memory."""
        available = {kernels.name: kernels for kernels in available_kernels()}
        if not available or not supports(self._model.config, LONGEST):
            raise ModelError(f"The engine cannot run '{self._options.model}' in int8 on this machine.")
        if not available.keys() >= set(self._options.kernels):
            raise ModelError(f"--kernels takes only those that this processor has: {', '.join(available)}.")
        chosen = {PARL: choose_kernels()} | {f"{PARL}_{name}": available[name] for name in self._options.kernels}
        engines = {name: self._load(kernels) for name, kernels in chosen.items()}
        keep_freed_memory()  # as a responder does
        for engine in engines.values():
            write_with_engine(engine, [self._text[:2]], 2)
        return engines

    @cached_property
    def _files(self) -> dict[str, str]:
        """Each peer's GGUF file."""
        if not self._options.llama_cpp:
            return {}
        llama_cpp_build.build()
        return {name: llama_cpp_build.weights(self._options.model, kind) for name, kind in PEERS.items()}

    def speed(self) -> Figures:
        """Return the rates of writing and of reading, and how near one stream comes to the memory's limit."""
        writing: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in WORKLOADS}
        reading: dict[str, list[float]] = defaultdict(list)
        bandwidths = []
        contenders = [*self._engines, *self._files]
        for _ in range(self._options.rounds):
            bandwidths.append(memory_bandwidth())
            for name, workload in WORKLOADS.items():
                for contender in contenders:
                    ends = self._write(contender, self._inputs(workload), workload.new_tokens)
                    rate = workload.streams * (len(ends) - 1) / (ends[-1] - ends[0])
                    writing[name][contender].append(rate)
                    err.print(f"{name}, {contender}: {rate:.1f} tokens/s")
                    if workload.streams == 1:
                        reading[contender].append(workload.input_tokens / ends[0])
        bytes_per_token = self._engines[PARL].network.weights.architecture.multiplied_weights
        bytes_per_s = median(writing["single"][PARL]) * bytes_per_token
        return {
            "tokens_per_s": {name: medians(rates) for name, rates in writing.items()},
            "prompt_tokens_per_s": medians(reading),
            "parl_over_peer": {name: ratios(rates) for name, rates in (writing | {"prompt": reading}).items()},
            "memory_gb_per_s": max(bandwidths) / 1e9,
            "single_bandwidth_share": bytes_per_s / max(bandwidths),
        }

    def start(self) -> Figures:
        """Return the seconds and the memory that a new process needs for one reply, with every cache warm.

        PARL's is `parl infer`, which also chooses a prompt. llama.cpp is given tokens, and writes as many as PARL did.
        """
        asked = self._model.make_format().encode([{"role": "user", "content": MESSAGE}], "", "assistant")
        runs: dict[str, list[Finished]] = defaultdict(list)
        lengths = {}
        for _ in range(self._options.rounds):
            for name, checkout in self._checkouts.items():
                runs[name].append(checkout.infer())
                reply = json.loads(runs[name][-1].output)["text"]
                lengths[name] = len(self._model.tokenizer.encode(reply, add_special_tokens=False))
            for peer in self._files:
                runs[peer].append(self._job(peer, "write", inputs=[asked.ids], new_tokens=lengths[PARL], warm_up=False))
            err.print(", ".join(f"{name}: {each[-1].seconds:.1f} s" for name, each in runs.items()))
        return {
            "start_to_first_reply_s": {name: median(run.seconds for run in each) for name, each in runs.items()},
            "peak_memory_gb": {name: median(run.peak_gb for run in each) for name, each in runs.items()},
            "first_reply_tokens": lengths,
        }

    def first_start(self) -> Figures:
        """Return the same for PARL with an empty weight cache."""
        with tempfile.TemporaryDirectory() as cache:
            run = self._checkouts[PARL].infer({FOLDER_VARIABLE: cache})
        return {"first_start": {"seconds": run.seconds, "peak_memory_gb": run.peak_gb}}

    def training(self) -> Figures:
        """Return the peak memory of a short `parl train`."""
        return {"training_peak_memory_gb": self._checkouts[PARL].train(self._options.data).peak_gb}

    def replies(self) -> Figures:
        """Return the replies a second of each checkout's responder: under several prompts, under one, and alone."""
        contexts = sample_contexts([self._corpus], "validation", 2 * BATCHED_CONTEXTS + SINGLE_REPLIES)
        requests = [{"history": context.history, "seed": seed} for seed, context in enumerate(contexts)]
        workloads = {
            "shared": [[request | {"prompt": prompt} for request in requests[:BATCHED_CONTEXTS] for prompt in PROMPTS]],
            "unshared": [requests[BATCHED_CONTEXTS:-SINGLE_REPLIES]],
            "single": [[request] for request in requests[-SINGLE_REPLIES:]],
        }
        rates: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in workloads}
        for _ in range(self._options.rounds):
            for contender, checkout in self._checkouts.items():
                for name, rate in checkout.reply_rates(workloads).items():
                    rates[name][contender].append(rate)
        return {
            "replies_per_s": {name: medians(each) for name, each in rates.items()},
            "replies_ratio": {name: ratios(each) for name, each in rates.items()},
        }

    def perplexity(self) -> Figures:
        """Return each contender's perplexity, and its ratio to that of float32 with an interval over passages."""
        passages = self._pieces(PASSAGE_TOKENS)[: self._options.passages]
        losses = {}
        for name, engine in (self._engines | {"fp32": self._load(None)}).items():
            losses[name] = np.array([-engine.network.log_probabilities(passage).mean() for passage in passages])
            engine.cache.clear()
        for peer in self._files:
            losses[peer] = np.array(json.loads(self._job(peer, "losses", passages=passages).output))
        lossy = (*self._engines, *self._files)
        return {
            "perplexity": {name: float(np.exp(each.mean())) for name, each in losses.items()},
            "perplexity_over_fp32": {name: paired_ratio(losses[name], losses["fp32"]) for name in lossy},
            "perplexity_tokens": len(passages) * (PASSAGE_TOKENS - 1),
        }

    def _load(self, kernels: Kernels | None) -> Engine:
        return Engine(Network(load_weights(self._model, kernels, LONGEST), LONGEST), Sampling())

    def _pieces(self, length: int) -> list[Tokens]:
        return [self._text[start : start + length] for start in range(0, len(self._text) - length + 1, length)]

    def _inputs(self, workload: Workload) -> list[Tokens]:
        by_first_token = {piece[0]: piece for piece in self._pieces(workload.input_tokens)}
        if len(by_first_token) < workload.streams:
            raise ModelError(f"The validation split of '{self._options.data}' has too little text.")
        return list(by_first_token.values())[: workload.streams]

    def _write(self, contender: str, inputs: list[Tokens], new_tokens: int) -> list[float]:
        """The seconds from the start to the end of each pass. The first reads the inputs, and no reply ends early."""
        if contender in self._engines:
            return write_with_engine(self._engines[contender], inputs, new_tokens)
        return json.loads(self._job(contender, "write", inputs=inputs, new_tokens=new_tokens, warm_up=True).output)

    def _job(self, peer: str, name: str, **arguments: object) -> Finished:
        return llama_cpp_build.run_job(name, path=self._files[peer], threads=self._threads, **arguments)


def write_with_engine(engine: Engine, inputs: list[Tokens], new_tokens: int) -> list[float]:
    """Continue the inputs from an empty cache, and return the seconds from the start to the end of each pass."""

    def note_time(index: int) -> None:
        if index == len(inputs) - 1:
            ends.append(time.perf_counter() - started)

    drafts = [Draft((), seed, Sampling(max_new_tokens=new_tokens), stops=set()) for seed in range(len(inputs))]
    ends: list[float] = []
    engine.cache.clear()
    started = time.perf_counter()
    engine.generate([[(Encoded(tuple(ids), ()), 1.0)] for ids in inputs], drafts, note_time)
    return ends


def medians(rates: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Return each contender's median."""
    return {name: median(each) for name, each in rates.items()}


def ratios(rates: Mapping[str, Sequence[float]]) -> Figures:
    """Return PARL's rate over each other contender's in the same round: the median, the lowest and the highest."""
    by_peer = {peer: np.divide(rates[PARL], each).tolist() for peer, each in rates.items() if peer != PARL}
    return {peer: {"median": median(each), "low": min(each), "high": max(each)} for peer, each in by_peer.items()}


def paired_ratio(losses: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """Return the ratio of two perplexities, from their losses on the same passages."""
    low, high = stats.ttest_rel(losses, exact).confidence_interval(CONFIDENCE)
    return {"mean": float(np.exp(np.mean(losses - exact))), "low": float(np.exp(low)), "high": float(np.exp(high))}


def memory_bandwidth() -> float:
    """Return the most bytes a second that torch reads, in a sum or in a product of a matrix and a vector."""
    matrix = torch.ones(BANDWIDTH_SHAPE)
    seconds = []
    for read in (matrix.sum, lambda: matrix @ matrix[0]) * BANDWIDTH_TRIALS:
        started = time.perf_counter()
        read()
        seconds.append(time.perf_counter() - started)
    return matrix.nbytes / min(seconds)


def rows(figures: Figures, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each figure under its whole name."""
    for name, value in figures.items():
        if isinstance(value, dict):
            yield from rows(value, f"{prefix}{name}.")
        else:
            yield prefix + name, f"{value:.4g}" if isinstance(value, float) else str(value)


@command()
def main() -> None:
    """Measure the chosen parts, and print their figures."""
    options = tyro.cli(Options, description=__doc__)
    benchmark = Benchmark(options)
    figures: Figures = {"model": options.model, "threads": torch.get_num_threads()}
    figures["llama_cpp_python"] = llama_cpp_build.VERSION
    for part in options.parts:
        found = getattr(benchmark, part)()
        err.print(json.dumps(found), soft_wrap=True)
        figures |= found
    if options.json:
        print(json.dumps(figures))
    else:
        print_table("PARL and llama.cpp", ("Figure", "Value"), rows(figures))


if __name__ == "__main__":
    main()
