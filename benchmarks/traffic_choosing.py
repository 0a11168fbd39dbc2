"""The time that a server takes to choose a prompt, with and without `--learn`, for benchmarks/traffic.py."""

import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from traffic_online import examples_of
from traffic_worlds import CONVERSATIONS, desk_messages

import parl
from parl.core.batching import ModelThread, model_thread
from parl.core.history import alternating
from parl.learners.logged import Examples, fit_bandit
from parl.serving.policies import LearntPolicy, RunPolicy, ServedPolicy, Situation

ROUNDS = 10
MESSAGES = 20  # in each round, for each of the three; none comes twice, so no embedding is remembered
LONGEST_PAUSE = 0.03  # seconds before a choice, so that it falls anywhere in a fit


def check_choosing(seed: int) -> None:
    """Print the times of a choice by the small agent's policy, and by a bandit that starts from it."""
    rng = np.random.default_rng(seed)
    messages = desk_messages("reported")
    worker = model_thread()
    fixed = RunPolicy(worker.submit(parl.load, "small", device="cpu").result())
    prompt_count = len(fixed.space.names)
    rows = rng.integers(len(messages.texts), size=CONVERSATIONS)
    examples = examples_of(messages.embeddings[rows], rng.integers(prompt_count, size=len(rows)), rng.random(len(rows)))
    learnt = LearntPolicy(fixed, fit_bandit(examples, prompt_count))

    seconds: dict[str, list[float]] = {"without": [], "while learning": [], "during a fit": []}
    for first, second, third in (
        rng.permutation(messages.texts)[: ROUNDS * 3 * MESSAGES].reshape(ROUNDS, 3, -1).tolist()
    ):
        seconds["without"] += _timed(fixed, first, worker)
        seconds["while learning"] += _timed(learnt, second, worker)
        with _fitting(examples, prompt_count, worker):
            seconds["during a fit"] += _timed(learnt, third, worker)
    for percentile in (50, 95):
        times = {name: 1000 * np.percentile(each, percentile) for name, each in seconds.items()}
        cells = (f"{name} {each:.1f} ms ({each / times['without']:.2f} times)" for name, each in times.items())
        print(f"Choosing a prompt, {percentile}th percentile: {', '.join(cells)}")


def _timed(policy: ServedPolicy, texts: Sequence[str], worker: ModelThread) -> list[float]:
    seconds = []
    for text in texts:
        time.sleep(random.uniform(0, LONGEST_PAUSE))
        started = time.perf_counter()
        worker.submit(policy.pick, [Situation(alternating([text]), {})]).result()
        seconds.append(time.perf_counter() - started)
    return seconds


@contextmanager
def _fitting(examples: Examples, prompt_count: int, worker: ModelThread) -> Iterator[None]:
    """Fit in another thread as a server's learner does, but with no rest between the fits."""
    done = threading.Event()

    def fit_until_done() -> None:
        while not done.is_set():
            with worker.giving_way():
                fit_bandit(examples, prompt_count)

    thread = threading.Thread(target=fit_until_done)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
