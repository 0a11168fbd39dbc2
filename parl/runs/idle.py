"""Warning of settings that were given, and that the other settings leave without effect."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from parl.core.flags import warn_of_idle
from parl.core.integrations import is_agent
from parl.core.specs import is_function
from parl.rewards.term import Need
from parl.runs.settings import Settings
from seq2seq import is_remote

_OF_SAC = ("hidden", "batch_size", "updates_per_state", "tau", "policy_lr", "q_lr", "critic_noise", "alpha", "autotune")


class _Idle(NamedTuple):
    group: object
    names: tuple[str, ...]
    where: str


def warn_of_idle_settings(settings: Settings, given: Collection[str]) -> None:
    """Warn of each `given` setting that has no effect. A command that has one still runs."""
    for idle in (*_of_learner(settings), *_of_reward(settings), *_of_models(settings), *_of_limits(settings)):
        warn_of_idle(idle.group, [name for name in idle.names if name in given], idle.where)


def _of_learner(settings: Settings) -> Iterator[_Idle]:
    learner = settings.learner
    if not learner.is_sac:
        yield _Idle(learner, _OF_SAC, f"with --learner {learner.learner}")
    elif not learner.gamma:
        yield _Idle(learner, ("tau",), "with --gamma 0")
    if learner.is_sac and learner.branches == 1:
        yield _Idle(learner, ("critic_noise",), "with --branches 1")
    if not settings.budget.eval_dialogues:
        yield _Idle(settings.budget, ("eval_split",), "with --eval-dialogues 0")


def _of_reward(settings: Settings) -> Iterator[_Idle]:
    reward = settings.reward
    if Need.JUDGE not in reward.needs:
        yield _Idle(reward, ("judge", "rubric"), "unless --reward has the term 'judge'")
    if not (settings.uses_scorer or reward.needs & (Need.RATINGS_MODEL | Need.QUALITY_MODEL)):
        yield _Idle(reward, ("reward_models",), "with a reward that uses no fitted model")


def _of_models(settings: Settings) -> Iterator[_Idle]:
    speakers = [settings.model(role) for role in ("responder", "user")]
    if all(is_function(spec) or is_agent(spec) for spec in speakers):
        yield _Idle(settings.models, ("temperature", "max_new_tokens"), "on a function or an agent")
    if all(is_function(spec) or is_agent(spec) or is_remote(spec) for spec in speakers):
        yield _Idle(settings.models, ("repeat_penalty",), "without a local model")


def _of_limits(settings: Settings) -> Iterator[_Idle]:
    limits = settings.limits
    responder, user, judge = (is_remote(settings.model(role)) for role in ("responder", "user", "judge"))
    if not responder:
        yield _Idle(limits, ("request_options",), "unless the responder is an openai: model")
    if not (user and settings.models.user):
        yield _Idle(limits, ("user_prices",), "unless --user is an openai: model")
    if not (judge and settings.reward.judge):
        yield _Idle(limits, ("judge_prices",), "unless --judge is an openai: model")
    if not (responder or user or judge):
        yield _Idle(limits, ("prices", "max_requests", "max_cost"), "here: only calls to an openai: model are counted")
