"""Is a policy better than its baselines, and do its choices make sense?"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from parl.core.history import History, message
from parl.core.intervals import FEWEST_DIALOGUES
from parl.core.results import INLINE, NOT_DUMPED, OMIT_IF_NONE
from parl.diagnostics.contexts import sample_contexts, with_human_reply
from parl.diagnostics.options import PolicyOptions, SheetOptions
from parl.diagnostics.replies import Replies
from parl.diagnostics.run_parts import load_corpora, load_parts
from parl.diagnostics.sense import Closeness, FeelingUse, closeness_to_people, feeling_by_news
from parl.diagnostics.sheets import Study, check_is_free, write_study
from parl.errors import UserError
from parl.proof.comparison import Comparison, TurnRecord
from parl.proof.evaluating import EvaluationOptions, compare_policy
from parl.proof.second_opinion import SecondOpinion, ask_second_opinion, load_judge, pairs_of
from parl.runs.folder import Run

MOST_OPENERS = 10_000  # for the choices by news, which generate nothing and so are cheap


@dataclass(frozen=True)
class PolicyCheck:
    """The policy against its baselines in whole dialogues, with the checks that do not use its reward."""

    comparison: Comparison = field(metadata=INLINE)
    samples: list[TurnRecord]
    by_news: dict[str, FeelingUse]
    closeness: Closeness | None = field(metadata=OMIT_IF_NONE)
    second_opinion: SecondOpinion | None = field(metadata=OMIT_IF_NONE)
    study: Study | None = field(metadata=OMIT_IF_NONE)
    histories: list[History] = field(metadata=NOT_DUMPED)  # real ones, on which a page plots the policy's choices
    reward_warnings: list[str] = field(metadata=NOT_DUMPED)


def check_policy(run: Run, options: PolicyOptions) -> PolicyCheck:
    """Play held-out dialogues under the policy and its baselines, and look at its choices in real contexts."""
    parts = load_parts(run, options, trained=True)
    world = parts.world
    judge = load_judge(options.second_opinion, parts.models) if options.second_opinion else None
    if options.sheets:
        check_is_free(options.sheets, "--sheets")
    if run.settings.has_goal and (options.data or options.closeness):
        raise UserError("A task with a goal is played on its own cases. Leave out --data and --closeness.")
    corpora = [] if run.settings.has_goal else load_corpora(run, options.data)
    contexts = sample_contexts(corpora, options.split, options.dialogues)
    answered = with_human_reply(contexts)
    if options.closeness and len(answered) < FEWEST_DIALOGUES:
        raise UserError("--closeness needs human replies, and this corpus has only openers. Give another --data.")

    played = EvaluationOptions(options.split, options.dialogues, options.validation_dialogues, options.seed)
    comparison = compare_policy(run, world, corpora, played)
    by_news = feeling_by_news(world.agent, sample_contexts(corpora, options.split, MOST_OPENERS, opening=True))
    closeness = None
    if options.closeness:
        closeness = closeness_to_people(world.agent, answered, comparison.best_fixed_prompt, options.seed)
    opinion = ask_second_opinion(judge, pairs_of(comparison)) if judge else None
    # The sheets come last: left by a check that ran out of budget, they would make its rerun refuse the folder.
    study = _write_pairs(comparison, options.sheets, options.seed) if options.sheets else None
    histories = [context.history for context in contexts]
    warnings = world.reward.warnings
    return PolicyCheck(comparison, comparison.samples, by_news, closeness, opinion, study, histories, warnings)


def _write_pairs(comparison: Comparison, folder: Path, seed: int) -> Study:
    """Write a study in which each row is an opening, and each of its two responses is a whole dialogue."""
    table = pd.DataFrame(pairs_of(comparison), columns=["policy", "best_fixed"])
    table["dialogue"] = table.index.astype(str)
    openings = {turn.dialogue: turn.user for turn in reversed(comparison.played.turns)}
    table["history"] = [json.dumps([message("user", openings[number])]) for number in table.index]
    replies = Replies(table, ["policy", "best_fixed"], history="history", reference=None, dialogue="dialogue")
    return write_study(replies, SheetOptions(out=folder, sample=len(table), criteria=("quality",), seed=seed))
