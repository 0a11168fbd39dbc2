"""The parts of a stored run that the checks work on: its corpora, its agent and world, and its rewards."""

import logging
from dataclasses import replace
from functools import partial

from parl.agent import Agent
from parl.agent.speech import Speaker
from parl.core import paths
from parl.core.integrations import is_agent
from parl.corpora import loading
from parl.diagnostics.options import ModelOptions, RewardOptions
from parl.errors import UserError
from parl.rewards import HistoryReward
from parl.runs.arguments import text_or_file
from parl.runs.assembly import Access, Parts, assemble
from parl.runs.folder import Run
from parl.runs.model_names import folder_first
from parl.runs.models import ModelLoader
from parl.runs.scoring import RewardLoader
from parl.storage import layout
from seq2seq.ledger import Ledger

log = logging.getLogger(__name__)


def load_corpora(run: Run, data: tuple[str, ...]) -> list[loading.Corpus]:
    """Return the corpora that `data` names, else the run's own."""
    own = () if run.is_shipped else run.settings.data.data
    return loading.load_corpora(data or own, run.settings.data.split_seed)


def load_parts(run: Run, options: ModelOptions, trained: bool) -> Parts:
    """Return the run's agent, with its simulated user and its reward."""
    run = _priced(run, options)
    return assemble(run, _access(run, options), trained)


def speaking_through(parts: Parts, model: str) -> Agent:
    """Return the agent with another model as its responder."""
    return replace(parts.agent, speaker=Speaker(partial(parts.models.model, "responder", model)))


def load_rewards(run: Run, options: RewardOptions) -> list[HistoryReward]:
    """Return the rewards that the options name, else the judge that they name, else the run's reward."""
    run = _priced(run, options)
    stored = run.settings.reward
    names = options.reward or ("judge" if options.judge else stored.reward,)
    rubric = text_or_file(options.rubric) if options.rubric else stored.rubric
    judge = folder_first(options.judge) if options.judge else stored.judge
    settings = run.settings.changed(judge=judge, rubric=rubric)
    access = replace(_access(run, options), trust=options.trust or _names_all_code(run, options))

    own_models = run.reward_models
    folder = options.reward_models or (own_models if own_models.is_dir() else paths.SHIPPED_REWARDS)
    loader = RewardLoader(ModelLoader(settings, access, run.folder / layout.RESPONDER, run.models), folder)
    return [loader.reward(name) for name in names]


def _names_all_code(run: Run, options: RewardOptions) -> bool:
    """Return whether any code that the rewards import is named on the command line, and so is the user's own choice."""
    judge_is_the_runs_agent = not options.judge and is_agent(run.settings.reward.judge)
    return bool(options.reward) and not judge_is_the_runs_agent


def _priced(run: Run, options: ModelOptions) -> Run:
    settings = run.settings.changed(prices=options.prices or run.settings.limits.prices)
    if options.max_cost is not None and not settings.limits.has_prices:
        raise UserError("--max-cost needs --prices.")
    return replace(run, settings=settings)


def _access(run: Run, options: ModelOptions) -> Access:
    ledger = Ledger(run.scratch / layout.CALLS, options.max_requests, options.max_cost)
    return Access(options.device, options.trust, ledger)
