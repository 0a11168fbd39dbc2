"""`--dry-run`: what a new run would ask of its models, worked out before anything is called or written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from parl.core.history import as_history
from parl.core.results import INLINE
from parl.corpora.loading import Corpus
from parl.proof import schedules
from parl.rewards.spec import kind_of, parse_terms
from parl.rewards.term import Need
from parl.rewards.terms.judged import JUDGE_TOKENS
from parl.runs.access import Access
from parl.runs.models import ModelLoader
from parl.runs.observing import OBSERVER_DIALOGUES
from parl.runs.preparing import corpora_of, prompts_of
from parl.runs.scoring import RewardLoader
from parl.runs.settings import ROLES, Settings
from parl.runs.task_choice import task_of
from parl.tasks.checker import opening_of
from parl.tasks.guarded import GuardedTask
from parl.tasks.task import Case, Start
from reward_models.judge import question
from seq2seq import is_remote
from seq2seq.formats import USER_INSTRUCTION
from seq2seq.ledger import Usage
from seq2seq.remote import rough_tokens

_ARMS_OF_A_GOAL = 5  # the policy, and its four baselines


@dataclass(frozen=True)
class Estimate:
    """The calls, tokens and cost of a run's remote models, and those of each phase and model, local ones too."""

    total: Usage = field(metadata=INLINE)
    parts: dict[str, Usage]


class _State(NamedTuple):
    tokens: int  # of its history
    is_last: bool  # of its dialogue


@dataclass(frozen=True)
class _Phase:
    name: str
    states: list[_State]
    repeats: float  # of each state
    prompts_tried: int  # at each state
    answers_all: bool  # whether the user answers every sibling, and also the last turn


def estimate(settings: Settings, access: Access) -> Estimate:
    """Return what a run would use if every dialogue and every reply had its full length, and none was tried twice."""
    task = task_of(settings, access)
    prompts = prompts_of(settings.models, access.given, task)
    corpora = corpora_of(settings)
    added_tokens = _added_tokens(settings, prompts, task)
    parts = {}
    total = Usage()
    for phase in _phases(settings, task, corpora, len(prompts), _needs(settings, access)):
        for role in ROLES:
            usage = _usage(settings, phase, role, added_tokens[role])
            if usage.requests and is_remote(settings.model(role)):
                parts[f"{phase.name}: {role}"] = usage
                total = total.plus(usage)
            elif usage.requests:
                parts[f"{phase.name}: {role} (local)"] = usage
    return Estimate(total, parts)


def _needs(settings: Settings, access: Access) -> Need:
    """Only a user's own function has to be loaded to tell what it needs."""
    needs = settings.reward.needs
    rewards = RewardLoader(ModelLoader(settings, access))
    for name in parse_terms(settings.reward.reward):
        if Need.USERS_CODE in kind_of(name).needs:
            needs |= rewards.reward(name).needs
    return needs


def _phases(
    settings: Settings, task: GuardedTask, corpora: Sequence[Corpus], prompt_count: int, needs: Need
) -> list[_Phase]:
    def states_of(split: str, count: int | None = None) -> list[_State]:
        openers = task.starts(corpora, split, settings.data.from_logs)[:count]
        return [state for opener in openers for state in _states(settings, opener)]

    learner = settings.learner
    budget = settings.budget
    answers_all = task.has_goal or bool(needs & (Need.USER_ANSWER | Need.WHOLE_DIALOGUE))
    branches = min(learner.branches, prompt_count)
    steps = math.ceil(budget.total_timesteps / (learner.envs * branches))
    training = states_of("train")
    repeats = steps * learner.envs / len(training)
    validation = states_of("validation", budget.validation_dialogues)
    evaluation = states_of(budget.eval_split, budget.eval_dialogues)
    phases = [_Phase("training", training, repeats, branches, answers_all or learner.gamma > 0)]
    if not task.has_goal:
        return [
            *phases,
            _Phase("validation", validation, 1, prompt_count, answers_all),
            _Phase("evaluation", evaluation, 1, prompt_count, answers_all),
        ]
    searched = schedules.most_plays(prompt_count, settings.models.utterances // 2) if evaluation else 0
    return [
        _Phase("observation", states_of("train", OBSERVER_DIALOGUES), 1, 1, answers_all),
        *phases,
        _Phase("validation", validation, searched, 1, answers_all),
        _Phase("evaluation", evaluation, _ARMS_OF_A_GOAL, 1, answers_all),
    ]


def _states(settings: Settings, opener: Start) -> list[_State]:
    """Return the states of one dialogue at which the responder is asked."""
    if isinstance(opener, Case):
        opener = opening_of(opener)
    messages = as_history(opener) if isinstance(opener, str) else opener
    sizes = [rough_tokens(message["content"]) for message in messages]
    if settings.data.from_logs:
        ends = [place + 1 for place, message in enumerate(messages) if message["role"] == "user"]
        return [_State(sum(sizes[:end]), is_last=True) for end in ends]
    turns = settings.models.utterances // 2
    per_exchange = 2 * (settings.models.reply_tokens + rough_tokens(""))
    return [_State(sum(sizes) + turn * per_exchange, is_last=turn == turns - 1) for turn in range(turns)]


def _added_tokens(settings: Settings, prompts: dict[str, str], task: GuardedTask) -> dict[str, float]:
    """Return what each role reads beside the history."""
    models = settings.models
    system_prompt = models.system_prompt + task.task.agent_brief
    system_tokens = rough_tokens(system_prompt) if system_prompt else 0
    longest_persona = max(models.personas, key=len, default="")
    return {
        "responder": system_tokens + fmean(map(rough_tokens, prompts.values())),
        "user": models.reply_tokens + rough_tokens(USER_INSTRUCTION + longest_persona + task.task.user_brief),
        "judge": models.reply_tokens + rough_tokens(question(settings.reward.rubric, [], "")),
    }


def _usage(settings: Settings, phase: _Phase, role: str, added_tokens: float) -> Usage:
    calls = [_calls(settings, phase, role, state) for state in phase.states]
    requests = round(phase.repeats * sum(calls))
    read = sum(count * (state.tokens + added_tokens) for count, state in zip(calls, phase.states, strict=True))
    written = requests * (JUDGE_TOKENS if role == "judge" else settings.models.reply_tokens)
    prices = settings.limits.prices_of(role) if is_remote(settings.model(role)) else (0, 0)
    return Usage.priced(requests, round(phase.repeats * read), written, prices)


def _calls(settings: Settings, phase: _Phase, role: str, state: _State) -> int:
    """Return how often the model in a role is asked at one state."""
    if role == "responder":
        return phase.prompts_tried
    if role == "judge":
        return phase.prompts_tried if Need.JUDGE in settings.reward.needs else 0
    if settings.data.from_logs or settings.models.IO:
        return 0
    if phase.answers_all:
        return phase.prompts_tried
    return 0 if state.is_last else 1
