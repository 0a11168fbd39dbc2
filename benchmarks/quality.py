"""How well the reward `quality` agrees with people and with a blind judge, beside `default` and a reply's length."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd
import tyro
from large_judging import ratings_of
from large_siblings import trials
from large_tree import Tree
from quality_fit import CACHE, LABELS
from quality_pairs import LEFT_OUT, bad_reply_pairs
from scipy import stats

import parl
from evaluation.stats import Estimate, Jackknife, estimate, share
from parl.cli.command import command
from parl.core import paths
from parl.corpora.rated import RatedTurn, bucket, read_fed
from parl.corpora.rated_sets import RatedReply, read_turn_ratings
from parl.diagnostics.reward import FED_HALVES
from parl.reward_fitting.quality import gather_examples, stored_analyser
from parl.reward_fitting.quality_data import sample_of
from reward_models import History
from reward_models.quality.cues import CUES, DEFAULT_CUE, GENERIC_CUE
from reward_models.quality.examples import RatedExample
from reward_models.quality.fit import fit_head
from reward_models.quality.model import Features, Head, scores_of
from reward_models.text import is_blank

Check = Literal["fed", "sets", "kinds", "best-of-4"]

BLOCKS = 100  # of dialogues, which the jackknife leaves out in turn


class Contest:
    """Scores replies by `quality`, or by a refit of it without some examples, and by its two rivals."""

    def __init__(self, data: Path, weights: Path, groups: Sequence[Path], cache: Path) -> None:
        self.data = data
        self._groups = groups
        self.head = Head.load(weights)
        self._analyse = stored_analyser(self.head.reader, cache)
        self._default = parl.load_reward("default")

    def scores(
        self, histories: Sequence[History], replies: Sequence[str], heads: Mapping[str, Head] | None = None
    ) -> pd.DataFrame:
        """Return a column for each head, or for the stored one as `quality`, and one for each rival."""
        features = self._analyse(histories, replies)
        blank = [is_blank(reply) for reply in replies]
        columns = {
            name: np.where(blank, 0, scores_of(head, features, replies))
            for name, head in (heads or {"quality": self.head}).items()
        }
        columns["default"] = self._default(histories, replies).total
        columns["length"] = np.array([len(reply.split()) for reply in replies])
        return pd.DataFrame(columns)

    def refitted(self, left_out: Callable[[RatedExample], bool]) -> Head:
        """Return the head that is fitted without some of the examples."""
        return self._fitted(*self._training, left_out)

    def refitted_without_default(self, left_out: Callable[[RatedExample], bool]) -> Head:
        """Return that head without the cues that rest on `default`, which was fitted against most bad kinds."""
        examples, features = self._training
        others = ~np.isin(CUES, [DEFAULT_CUE, GENERIC_CUE])
        head = self._fitted(examples, features._replace(cues=features.cues * others), left_out)
        return head._replace(cue_weights=head.cue_weights * others)

    def _fitted(
        self, examples: Sequence[RatedExample], features: Features, left_out: Callable[[RatedExample], bool]
    ) -> Head:
        kept = np.flatnonzero([not left_out(example) for example in examples])
        return fit_head(self.head.reader, [examples[row] for row in kept.tolist()], features.take(kept))

    @cached_property
    def _training(self) -> tuple[list[RatedExample], Features]:
        examples = gather_examples(self.data, LABELS, self._groups)
        return examples, self._analyse([each.history for each in examples], [each.reply for each in examples])


def main(
    data: Path,
    checks: tuple[Check, ...] = get_args(Check),
    groups: tuple[Path, ...] = (),
    weights: Path = paths.SHIPPED_QUALITY,
    cache: Path = CACHE,
) -> None:
    """Print a table for each check, with 95% intervals.

    Args:
        data: A folder with fed/, rated/ and empathetic_dialogues/.
        checks: `sets` and `kinds` refit the head for each row, without that row's set or kind.
        groups: The files of rated siblings that the weights were fitted with.
        weights: The folder of the weights to check.
        cache: Where the language model's reading of each reply is kept.
    """
    contest = Contest(data, weights, groups, cache)
    if "fed" in checks:
        show("Spearman with FED's overall rating", check_fed(contest))
    if "sets" in checks:
        show("Spearman with people, each set left out of the fit", check_sets(contest))
    if "kinds" in checks:
        show("A person's reply beats a bad one, each kind left out of the fit", check_kinds(contest))
    if "best-of-4" in checks:
        show("The rating of the best sibling by each score, less that of a random one", check_best(contest))


def check_fed(contest: Contest) -> dict[str, dict[str, Estimate]]:
    """Return the correlations on all of FED's turns, and on each half."""
    turns = read_fed(contest.data / "fed")
    parts = {"all": turns} | {
        half: [turn for turn in turns if FED_HALVES[bucket(turn.conversation, len(FED_HALVES))] == half]
        for half in FED_HALVES
    }
    return {
        f"{name} ({len(part)})": _correlations(contest, part, [turn.conversation for turn in part])
        for name, part in parts.items()
    }


def check_sets(contest: Contest) -> dict[str, dict[str, Estimate]]:
    """Return each set's correlations with people's own ratings, and their mean over the sets."""
    replies = [each for each in sample_of(read_turn_ratings(contest.data / "rated")) if each.history[-1]["content"]]
    rows = {}
    for name in sorted({each.rated_set for each in replies}):
        in_set = [each for each in replies if each.rated_set == name]
        head = contest.refitted(partial(_is_from, name))
        rows[f"{name} ({len(in_set)})"] = _correlations(contest, in_set, [each.dialogue for each in in_set], head)
    columns = pd.DataFrame(rows).T
    return rows | {"mean": {name: _mean_of_independent(list(column)) for name, column in columns.items()}}


def check_kinds(contest: Contest) -> dict[str, dict[str, Estimate]]:
    """Return how often the person's reply scores higher. A tie is a loss."""
    rows = {}
    for kind, pairs in bad_reply_pairs(contest.data, "test").items():
        histories, better, worse = zip(*pairs, strict=True)
        left_out = partial(_is_of, LEFT_OUT[kind])
        heads = {
            "kind left out": contest.refitted(left_out),
            "also without default": contest.refitted_without_default(left_out),
            "as shipped": contest.head,
        }
        wins = contest.scores(histories, better, heads) > contest.scores(histories, worse, heads)
        rows[f"{kind} ({len(pairs)})"] = {name: share(column) for name, column in wins.items()}
    return rows


def check_best(contest: Contest) -> dict[str, dict[str, Estimate]]:
    """Return what picking among siblings gains. A random pick gets their mean rating."""
    examples = _judged_siblings(contest.data)
    scores = contest.scores([each.history for each in examples], [each.reply for each in examples])
    table = pd.DataFrame(examples)
    scores["the judge itself"] = table.rating
    above_mean = (table.rating - table.groupby("context").rating.transform("mean")).to_numpy()
    gains = pd.DataFrame({name: above_mean[column.groupby(table.context).idxmax()] for name, column in scores.items()})
    gains.insert(2, "quality - default", gains.quality - gains.default)
    return {f"gain ({len(gains)})": {name: _mean(column.to_numpy()) for name, column in gains.items()}}


def show(title: str, rows: dict[str, dict[str, Estimate]]) -> None:
    """Print a table in Markdown."""
    columns = list(next(iter(rows.values())))
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, row in rows.items():
        cells = [f"{figure.mean:.3f} [{figure.low:.3f}, {figure.high:.3f}]" for figure in row.values()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _correlations(
    contest: Contest, rated: Sequence[RatedTurn | RatedReply], dialogues: Sequence[str], head: Head | None = None
) -> dict[str, Estimate]:
    scores = contest.scores(
        [each.history for each in rated], [each.reply for each in rated], {"quality": head or contest.head}
    )
    ratings = np.array([each.rating for each in rated])
    jackknife = Jackknife(dialogues, BLOCKS)

    def replicates(column: np.ndarray) -> np.ndarray:
        return jackknife.replicates(lambda rows: stats.spearmanr(column[rows], ratings[rows]).statistic)

    found = {name: replicates(column.to_numpy()) for name, column in scores.items()}
    found["quality - default"] = found["quality"] - found["default"]
    return {name: estimate(values) for name, values in found.items()}


def _judged_siblings(data: Path) -> list[RatedExample]:
    """Return the large agent's siblings in its test dialogues, with a blind judge's ratings."""
    tree = Tree("test", data)
    ratings = ratings_of("siblings")
    return [
        RatedExample(tree.history(state), reply, ratings[name], "test", state.name)
        for state, prompts in trials(tree).items()
        for name, (reply,) in tree.replies(state, prompts).items()
    ]


def _is_from(source: str, example: RatedExample) -> bool:
    return example.source == source


def _is_of(kinds: set[str], example: RatedExample) -> bool:
    return example.kind in kinds


def _mean(values: np.ndarray) -> Estimate:
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    return Estimate(float(values.mean()), interval.low, interval.high)


def _mean_of_independent(figures: Sequence[Estimate]) -> Estimate:
    """The interval is for these sets, not for sets at large."""
    mean = float(np.mean([figure.mean for figure in figures]))
    margin = float(np.linalg.norm([figure.high - figure.mean for figure in figures])) / len(figures)
    return Estimate(mean, mean - margin, mean + margin)


if __name__ == "__main__":
    with command():
        tyro.cli(main)
