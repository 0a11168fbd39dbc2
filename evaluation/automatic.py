"""Automatic metrics of replies against a reference, with paired intervals."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import sacrebleu
from nltk.corpus import wordnet
from nltk.stem import PorterStemmer
from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer

from evaluation import EvaluationError
from evaluation.stats import Comparison, Jackknife, compare

METRICS = ("meteor", "bleu", "chrf", "rouge_l", "distinct_1", "distinct_2", "similarity", "length", "question_rate")
NO_WORDNET = (
    "METEOR needs NLTK's 'wordnet' pack. Get it with `python -m nltk.downloader wordnet`, "
    "or point NLTK_DATA at a folder that has it."
)

Embed = Callable[[list[str]], np.ndarray]  # texts -> unit rows
Statistic = Callable[[np.ndarray], float]  # a mask of rows -> the metric on those


def has_wordnet() -> bool:
    try:
        wordnet.ensure_loaded()
    except LookupError:
        return False
    return True


def score_responses(
    table: pd.DataFrame,
    reference: str,
    systems: Sequence[str],
    metrics: Iterable[str] = ("meteor", "bleu", "chrf", "rouge_l"),
    dialogues: Iterable[object] | None = None,
    embed: Embed | None = None,
    per_row: dict[str, pd.DataFrame] | None = None,
) -> Comparison:
    """Score each column in `systems` against the `reference` column.

    `dialogues` names each row's dialogue; without it the rows count as independent. `similarity` needs `embed`.
    `per_row` adds, for each system, columns of scores that were computed elsewhere. A missing reply counts as empty.
    """
    if missing := [name for name in (reference, *systems) if name not in table]:
        raise EvaluationError(f"There is no column '{missing[0]}'. The columns are: {', '.join(map(str, table))}.")
    if table.empty:
        raise EvaluationError("The table has no rows.")
    columns = {name: table[name].fillna("").astype(str) for name in (reference, *systems)}
    texts = {name: column.str.normalize("NFC").str.strip().tolist() for name, column in columns.items()}
    if "" in texts[reference]:
        row = table.index[texts[reference].index("")]
        raise EvaluationError(f"row {row}, column '{reference}': the reference is empty. Fill it in or delete the row.")
    scorer, jackknife = _Scorer(texts[reference], embed), Jackknife(table.index if dialogues is None else dialogues)
    makers = {name: scorer.maker(name) for name in metrics}
    replicates = {}
    for system in systems:
        statistics = {name: make(texts[system]) for name, make in makers.items()}
        statistics |= {str(name): _mean(values) for name, values in (per_row[system].items() if per_row else ())}
        replicates[system] = {name: jackknife.replicates(statistic) for name, statistic in statistics.items()}
    return compare(replicates)


def _mean(values: Iterable[float]) -> Statistic:
    array = np.fromiter(values, float)
    return lambda rows: array[rows].mean()


class _Scorer:
    def __init__(self, references: list[str], embed: Embed | None) -> None:
        self._references, self._embed = references, embed
        self._reference_vectors: np.ndarray | None = None
        # What nltk.word_tokenize does, but with an untrained sentence splitter, so that it needs no data pack.
        splitter, tokenizer = PunktSentenceTokenizer(), NLTKWordTokenizer()
        self._tokens = cache(lambda text: [t for part in splitter.tokenize(text) for t in tokenizer.tokenize(part)])

    def maker(self, metric: str) -> Callable[[list[str]], Statistic]:
        if metric not in METRICS:
            raise EvaluationError(f"There is no metric '{metric}'. Choose from: {', '.join(METRICS)}.")
        if metric == "meteor" and not has_wordnet():
            raise EvaluationError(NO_WORDNET)
        if metric == "similarity" and self._embed is None:
            raise EvaluationError("The metric 'similarity' needs `embed`, a function from texts to unit vectors.")
        makers: dict[str, Callable[[list[str]], Statistic]] = {
            "meteor": self._meteor,
            "bleu": partial(self._corpus_level, sacrebleu.BLEU(force=True)),
            "chrf": partial(self._corpus_level, sacrebleu.CHRF()),
            "rouge_l": self._rouge_l,
            "distinct_1": partial(self._distinct, 1),
            "distinct_2": partial(self._distinct, 2),
            "similarity": self._similarity,
            "length": lambda replies: _mean(len(reply.split()) for reply in replies),
            "question_rate": lambda replies: _mean("?" in reply or "？" in reply for reply in replies),
        }
        return makers[metric]

    def _meteor(self, replies: list[str]) -> Statistic:
        # Remembering each word's stem and synonyms makes it several times faster.
        stemmer = SimpleNamespace(stem=cache(PorterStemmer().stem))
        synonyms = SimpleNamespace(synsets=cache(wordnet.synsets))
        return _mean(
            single_meteor_score(self._tokens(reference), self._tokens(reply), stemmer=stemmer, wordnet=synonyms)
            for reference, reply in zip(self._references, replies, strict=True)
        )

    def _corpus_level(self, metric: Any, replies: list[str]) -> Statistic:
        """Each row's counts, as sacreBLEU's own significance tests take them."""
        counts = np.array(metric._extract_corpus_statistics(replies, [self._references]), float)
        return lambda rows: metric._compute_score_from_stats((rows @ counts).astype(int).tolist()).score

    def _rouge_l(self, replies: list[str]) -> Statistic:
        scorer = RougeScorer(["rougeL"])
        return _mean(scorer.score(*pair)["rougeL"].fmeasure for pair in zip(self._references, replies, strict=True))

    def _distinct(self, n: int, replies: list[str]) -> Statistic:
        tokens = [[token.lower() for token in self._tokens(reply)] for reply in replies]
        grams = [[" ".join(each[i : i + n]) for i in range(len(each) - n + 1)] for each in tokens]
        codes = pd.factorize(np.array([gram for row in grams for gram in row], object))[0]
        owners = np.repeat(np.arange(len(grams)), list(map(len, grams)))
        return lambda rows: np.count_nonzero(np.bincount(kept := codes[rows[owners]])) / max(1, len(kept))

    def _similarity(self, replies: list[str]) -> Statistic:
        assert self._embed
        if self._reference_vectors is None:
            self._reference_vectors = self._embed(self._references)
        return _mean(np.sum(self._embed(replies) * self._reference_vectors, 1) * list(map(bool, replies)))
