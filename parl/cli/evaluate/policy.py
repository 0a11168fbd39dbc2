"""The report of `parl evaluate policy`."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from evaluation.report import Example, Report, Table
from parl.cli.contrasts import sides_of, title_of
from parl.cli.evaluate.cells import Cell, chart_of, from_rows
from parl.cli.evaluate.outcome import Outcome
from parl.cli.printing import prompt_use_line
from parl.core.intervals import Interval
from parl.diagnostics.options import PolicyOptions
from parl.diagnostics.pictures import run_plots
from parl.diagnostics.policy import PolicyCheck, check_policy
from parl.proof.second_opinion import conclude_with
from parl.runs.folder import Run

GAIN = "Policy's gain"


def evaluate_policy(run: Run, options: PolicyOptions) -> Outcome:
    """Check a run's policy, and report on it."""
    check = check_policy(run, options)
    return Outcome(check, _report(check), partial(run_plots, run, check.histories, options.device))


def _report(check: PolicyCheck) -> Report:
    comparison = check.comparison
    rewards = _against_baselines(comparison.measure, comparison.intervals, comparison.gain_over, comparison.labels)
    title = f"{comparison.dialogues} whole {comparison.split} dialogues, with the same openers and seeds"
    tables = [Table("policy", title, rewards)]
    if comparison.figures:
        by_label = {label: comparison.figures[key] for key, label in comparison.labels.items()}
        tables.append(Table("figures", "How the dialogues ended", from_rows(by_label)))
    if check.by_news:
        rows: dict[str, dict[str, Cell]] = {
            news: {"openers": use.openers, **use.shares} for news, use in check.by_news.items()
        }
        tables.append(Table("by_news", "The opening choice, by the kind of news", from_rows(rows)))
    if check.closeness:
        cosines = _against_baselines("Cosine", check.closeness.intervals, check.closeness.gain_over, comparison.labels)
        title = f"Closeness to the human reply in {check.closeness.contexts} real contexts"
        tables.append(Table("closeness", title, cosines))
    gains = {comparison.labels[key]: gain for key, gain in comparison.gain_over.items()}
    return Report(
        "The policy against its baselines",
        tables,
        notes=[prompt_use_line(comparison.prompt_use), *_notes(check)],
        conclusion=conclude_with(check.second_opinion, comparison),
        chart=chart_of("The policy's gain over each baseline", comparison.measure, gains),
        examples=[Example(title_of(each), [], sides_of(each, comparison)) for each in comparison.contrasts],
    )


def _notes(check: PolicyCheck) -> Iterator[str]:
    yield from check.reward_warnings
    if check.second_opinion and check.second_opinion.unreadable:
        yield f"The second opinion gave no score for {check.second_opinion.unreadable} dialogues, which are left out."
    if check.study:
        sheets = " ".join(map(str, check.study.sheets))
        yield f"When the sheets are filled in: parl evaluate agreement {sheets} --key {check.study.key}"


def _against_baselines(
    measure: str, intervals: Mapping[str, Interval], gain_over: Mapping[str, Interval], labels: Mapping[str, str]
) -> pd.DataFrame:
    return from_rows({label: {measure: intervals[key], GAIN: gain_over.get(key, "")} for key, label in labels.items()})
