"""Verdicts, estimates and learning from real outcomes, checked on simulated traffic whose truth is known."""

import gc
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import tyro
from traffic_choosing import check_choosing
from traffic_offline import check_intervals, check_learning
from traffic_online import Ours, Wabbit, headline_regrets, headline_tests, serve, serve_by_canary
from traffic_tuning import tuned_settings
from traffic_verdicts import check_canary, check_verdicts
from traffic_worlds import CONVERSATIONS, Purpose, build_worlds, visit

from parl.cli.command import command
from parl.core.intervals import Interval

Check = Literal[
    "verdicts", "canary", "intervals", "peers", "from-decisions", "learn", "learn-by-canary", "upworthy", "choosing"
]

LEARNING_RUNS = 20
LAST_VISITS = 250  # over which the gain of all that a server sends is measured
HEADLINE_TESTS = 30
RESAMPLES = 2000
OBJECTS_BETWEEN_COLLECTIONS = 500_000  # a log is many small objects, which Python would search for cycles too often


def main(data: Path, checks: tuple[Check, ...] = get_args(Check), seed: int = 0) -> None:
    """Run the checks.

    Args:
        data: A folder with empathetic_dialogues/, outcomes/open_bandit/ and outcomes/upworthy/.
        checks: `peers` needs obp and vw-estimators; `learn` and `upworthy` need vowpalwabbit.
        seed: Settings were tuned on other messages, and on seeds from 1000.
    """
    runners: dict[Check, Callable[[], None]] = {
        "verdicts": partial(check_verdicts, seed),
        "canary": partial(check_canary, seed),
        "intervals": partial(check_intervals, data, seed),
        "peers": partial(_check_peers, data),
        "from-decisions": partial(check_learning, data, seed),
        "learn": partial(check_online, data, seed),
        "learn-by-canary": partial(check_online_by_canary, data, seed),
        "upworthy": partial(check_headlines, data),
        "choosing": partial(check_choosing, seed),
    }
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    for check in checks:
        runners[check]()


def _check_peers(data: Path) -> None:
    from traffic_peers import check_peers  # only this check needs those two packages

    check_peers(data)


def check_online(data: Path, seed: int, runs: int = LEARNING_RUNS, purpose: Purpose = "reported") -> None:
    """Print what `--learn` and Vowpal Wabbit have reached after the same traffic, and what they lost on the way."""
    settings = tuned_settings()
    figures: dict[str, list[list[float]]] = defaultdict(list)
    for number in range(runs):
        rng = np.random.default_rng([seed, number])
        for name, world in build_worlds(data, purpose, rng).items():
            visits = visit(world, CONVERSATIONS, rng)
            row = []
            for contender in (
                Ours(world.messages, world.prompt_count),
                Wabbit(world.messages, world.prompt_count, settings[name]),
            ):
                regret = visits.regret(serve(contender, visits))
                row += [world.share_of_gain(visits.unseen, contender.probabilities(visits.unseen)), regret]
            figures[name].append(row)

    print(f"Learning while serving {CONVERSATIONS:,} conversations, in {runs} runs. Shares are net of exploring:")
    for name, rows in figures.items():
        our_share, our_regret, their_share, their_regret = np.transpose(rows)
        print(
            f"  {name}: share {Interval.of(our_share):.0%}, Vowpal Wabbit's {Interval.of(their_share):.0%}; "
            f"regret {_against(our_regret, their_regret)}"
        )
    _, our_total, _, their_total = np.sum(list(figures.values()), axis=0).T
    print(f"  all the worlds together: regret {_against(our_total, their_total)}")


def check_online_by_canary(data: Path, seed: int) -> None:
    """Print what `--learn` reaches where it must first win a canary's trial, as it must by default."""
    figures = []
    for number in range(LEARNING_RUNS):
        rng = np.random.default_rng([seed, number])
        world = build_worlds(data, "reported", rng)["four kinds"]
        visits = visit(world, CONVERSATIONS, rng)
        learner = Ours(world.messages, world.prompt_count)
        served, is_promoted = serve_by_canary(learner, visits)
        share = world.share_of_gain(visits.unseen, learner.probabilities(visits.unseen))
        served_share = world.share_of_gain(visits.rows[-LAST_VISITS:], served[-LAST_VISITS:])
        figures.append([share, served_share, visits.regret(served), is_promoted])
    shares, served_shares, regrets, promoted = np.transpose(figures)
    print(
        f"Four kinds, starting as a canary: share of the gain {Interval.of(shares):.0%}, "
        f"and {Interval.of(served_shares):.0%} over all of the last {LAST_VISITS} conversations, "
        f"regret {regrets.mean():.1f}, promoted in {promoted.sum():.0f} runs"
    )


def check_headlines(data: Path, count: int = HEADLINE_TESTS, purpose: Purpose = "reported") -> None:
    """Print the clicks that each learner loses in Upworthy's headline tests."""
    tests = headline_tests(data, purpose, count)
    ours = headline_regrets(tests, None)
    theirs = headline_regrets(tests, tuned_settings()["Upworthy"])
    evenly = np.mean([test.regret(np.full(test.chances.shape, 1 / test.chances.shape[1])) for test in tests])
    print(f"Clicks lost in each of {count} Upworthy tests: {_against(ours, theirs)}; an even split loses {evenly:.1f}")


def _against(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Return two paired regrets and their ratio, with a bootstrap interval."""
    resampled = np.random.default_rng(0).integers(len(ours), size=(RESAMPLES, len(ours)))
    low, high = np.quantile(ours[resampled].sum(1) / theirs[resampled].sum(1), [0.025, 0.975])
    ratio = Interval(ours.sum() / theirs.sum(), low, high)
    return f"{ours.mean():.1f} against {theirs.mean():.1f}, a ratio of {ratio:.2f}"


if __name__ == "__main__":
    with command():
        tyro.cli(main)
