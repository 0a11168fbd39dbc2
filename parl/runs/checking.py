"""What settings imply, and which of them cannot be used, alone or together."""

import json
import math
from collections.abc import Iterator

from parl.core.flags import AT_LEAST_ONE, NOT_NEGATIVE, POSITIVE, SEED, UTTERANCES, Range, check_range
from parl.core.integrations import is_agent
from parl.core.specs import is_function
from parl.errors import UserError
from parl.rewards.spec import NO_REWARD
from parl.rewards.term import Need
from parl.runs.settings import DEFAULTS, ROLES, LimitSettings, RewardSettings, Settings
from seq2seq import is_remote

_DIALOGUE_GAMMA = 0.95  # a reward at the end must reach the first turn
_FOR_A_PERSON = {"learning_starts": 10, "autosaving_per": 1, "updates_per_state": 20.0}  # who gives tens of turns
_RATE: Range = (1e-9, 1)
_RANGES: dict[str, Range] = {
    "seed": SEED,
    "utterances": UTTERANCES,
    "temperature": NOT_NEGATIVE,
    "max_new_tokens": AT_LEAST_ONE,
    "repeat_penalty": NOT_NEGATIVE,
    "envs": AT_LEAST_ONE,
    "workers": NOT_NEGATIVE,
    "branches": AT_LEAST_ONE,
    "hidden": AT_LEAST_ONE,
    "batch_size": AT_LEAST_ONE,
    "learning_starts": NOT_NEGATIVE,
    "updates_per_state": POSITIVE,
    "buffer_size": AT_LEAST_ONE,
    "gamma": (0, 0.9999),  # dialogues that are cut off never terminate, so with 1 the values would grow for ever
    "tau": _RATE,
    "policy_lr": _RATE,
    "q_lr": _RATE,
    "critic_noise": NOT_NEGATIVE,
    "alpha": POSITIVE,
    "total_timesteps": AT_LEAST_ONE,
    "max_minutes": POSITIVE,
    "autosaving_per": AT_LEAST_ONE,
    "validation_dialogues": AT_LEAST_ONE,
    "eval_dialogues": NOT_NEGATIVE,
    "concurrency": AT_LEAST_ONE,
    "timeout": POSITIVE,
    "max_requests": NOT_NEGATIVE,
    "max_cost": NOT_NEGATIVE,
}


def checked(settings: Settings) -> Settings:
    """Return the settings with their consequences applied, or raise an error that names the flag."""
    values = settings.flat()
    for name, allowed in _RANGES.items():
        check_range(name, values[name], allowed)
    settings = _with_consequences(settings)
    for problem in _problems(settings):
        raise UserError(problem)
    return _for_a_person(settings) if settings.models.IO else settings


def _with_consequences(settings: Settings) -> Settings:
    if not settings.models.cuda:
        settings = settings.changed(device="cpu")
    if Need.WHOLE_DIALOGUE in settings.reward.needs and not settings.learner.gamma:
        settings = settings.changed(gamma=_DIALOGUE_GAMMA)
    if settings.learner.ray_address and not settings.learner.workers:
        settings = settings.changed(workers=1)
    if is_agent(settings.models.responder):
        settings = settings.changed(branches=1)  # its tools would act once for each sibling
        if not (settings.models.user or settings.data.from_logs):
            settings = settings.changed(user="default")  # it cannot play its own user
    return settings


def _for_a_person(settings: Settings) -> Settings:
    values = settings.flat()
    untouched = {name: value for name, value in _FOR_A_PERSON.items() if values[name] == DEFAULTS[name]}
    return settings.changed(envs=1, branches=1, **untouched)


def _problems(settings: Settings) -> Iterator[str]:
    if settings.budget.eval_dialogues == 1:
        yield "--eval-dialogues must be 0, or at least 2 for an interval."
    yield from _task_problems(settings)
    yield from _learner_problems(settings)
    yield from _model_problems(settings)
    yield from _reward_problems(settings.reward)
    yield from _limit_problems(settings.limits)


def _learner_problems(settings: Settings) -> Iterator[str]:
    learner = settings.learner
    if not learner.is_sac and Need.WHOLE_DIALOGUE in settings.reward.needs:
        yield f"--learner {learner.learner} cannot look ahead to a reward for the whole dialogue. Use --learner sac."
    if not learner.is_sac and learner.gamma:
        yield f"--learner {learner.learner} cannot look ahead. Use --gamma 0, or --learner sac."
    has_budget = settings.limits.max_requests is not None or settings.limits.max_cost is not None
    if learner.workers and (settings.models.IO or has_budget):
        yield "--workers share neither a person nor a budget. Leave out --IO, --max-requests and --max-cost."


def _model_problems(settings: Settings) -> Iterator[str]:
    models = settings.models
    is_local = not (is_remote(models.responder) or is_agent(models.responder) or is_function(models.responder))
    if models.action_space == "soft" and not is_local:
        yield "--action-space soft blends logits, which only a local model gives. Use embedding."
    has_user = models.IO or models.user or models.personas
    needs_answers = settings.learner.gamma or Need.USER_ANSWER in settings.reward.needs
    if settings.data.from_logs and (has_user or needs_answers):
        yield (
            "With --from-logs nobody answers the replies. Leave out --gamma, --dialogue-reward, --IO, --user, "
            "--personas and a reward that scores the user's answer, such as user-mood."
        )


def _task_problems(settings: Settings) -> Iterator[str]:
    if not settings.has_goal:
        if settings.reward.reward == NO_REWARD and not settings.reward.dialogue_reward:
            yield "--reward none needs a --dialogue-reward, or a --task with a goal."
        if settings.models.observation == "task":
            yield "--observation task needs a --task with a goal, whose `features` it shows to the policy."
        return
    if settings.data.data or settings.data.from_logs:
        yield "A task with a goal brings its own cases. Leave out --data and --from-logs."
    if settings.models.observation == "full":
        yield "--observation full is made for open chat. Leave it out, and give the task `features`."


def _reward_problems(reward: RewardSettings) -> Iterator[str]:
    # A user's own function has no known needs, so --judge beside it is not refused.
    if reward.judge and not reward.needs & (Need.JUDGE | Need.USERS_CODE):
        yield "--judge is used only by the reward. Add --reward judge."


def _limit_problems(limits: LimitSettings) -> Iterator[str]:
    prices = [price for role in ROLES for price in limits.prices_of(role)]
    if not all(0 <= price < math.inf for price in prices):
        yield "Prices must be 0 or more."
    if limits.max_cost is not None and not limits.has_prices:
        yield "--max-cost needs --prices."
    if not _is_json_object(limits.request_options):
        yield """--request-options takes a JSON object: '{"top_p": 0.9}'."""


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
