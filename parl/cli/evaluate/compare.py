"""The report of `parl evaluate compare`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from evaluation.report import Report, Table
from parl.cli.evaluate.cells import Cell, chart_of, from_rows
from parl.cli.evaluate.outcome import Outcome
from parl.cli.evaluate.standings import quoted
from parl.core.conclusions import Conclusion, Kind
from parl.diagnostics.pictures import learning_curves
from parl.proof.side_by_side import Group, SideBySide, compare_runs

GAIN = "Gain over best fixed"


def evaluate_runs(folders: Sequence[Path]) -> Outcome:
    """Put runs side by side, and report on them."""
    result = compare_runs(folders)
    group_rows: dict[str, dict[str, Cell]] = {}
    run_rows: dict[str, dict[str, Cell]] = {}
    for label, group in result.groups.items():
        group_rows[label] = {
            "Timesteps": group.timesteps,
            "Reward": group.reward.mean,
            "Against the first": group.against_first,
            GAIN: group.gain,
        }
        run_rows |= {run: {"Gain": gain} for run, gain in group.gain_by_run.items()}

    groups = from_rows(group_rows)
    tables = [
        Table("runs", f"Per-turn comparison on {result.dialogues} shared dialogues", groups),
        Table("each_run", "Each run", from_rows(run_rows)),
    ]
    gains = {label: group.gain for label, group in result.groups.items()}
    report = Report(
        "Runs side by side",
        tables,
        plots={"Learning curves": partial(learning_curves, folders)},
        conclusion=conclude(result),
        chart=chart_of("Gain over the best fixed prompt", "Reward per turn", gains),
    )
    return Outcome(result, report)


def conclude(result: SideBySide) -> Conclusion:
    """Say how the groups stand to the first, and whether the best of them is worth using."""
    label, best = max(result.groups.items(), key=lambda item: item[1].reward.mean)
    kind, verb = _against_fixed(best)
    standing = f"{verb} the best fixed prompt in the training reward"
    finding = f"The policy {standing}."
    if len(result.groups) > 1:
        finding = f"{_against_first(result)}; '{label}' earns most, and {standing}."
    certainty = (
        f"Over {result.dialogues:,} shared dialogues, the 95% interval of that gain runs from {best.gain.low:+z.3f} "
        f"to {best.gain.high:+z.3f}. It does not cover the luck of training, so compare several seeds of each setting."
    )
    run = max(best.gain_by_run, key=lambda each: best.gain_by_run[each].mean)
    next_step = f"Play whole dialogues, and read the best and the worst: parl evaluate policy --run-dir {run}"
    if kind == "bad":
        next_step = "Serve none of these policies. Use the best fixed prompt, or train longer."
    return Conclusion(kind, finding, certainty, next_step)


def _against_fixed(group: Group) -> tuple[Kind, str]:
    if group.gain.low > 0:
        return "good", "beats"
    if group.gain.high < 0:
        return "bad", "is worse than"
    return "open", "is not shown to beat"


def _against_first(result: SideBySide) -> str:
    first = next(iter(result.groups))
    better = [label for label, group in result.groups.items() if group.against_first.low > 0]
    worse = [label for label, group in result.groups.items() if group.against_first.high < 0]
    clauses = [f"{quoted(labels)} did {how}" for how, labels in (("better", better), ("worse", worse)) if labels]
    if not clauses:
        return f"No other setting is shown to differ from '{first}'"
    return f"Compared with '{first}', {' while '.join(clauses)}"
