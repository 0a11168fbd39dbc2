"""Everything that training can be told, in groups. Flags, keyword arguments and config.json name the fields flatly."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from parl.core import paths
from parl.core.groups import Grouped
from parl.core.integrations import is_agent
from parl.core.specs import CHAT, is_code, is_function
from parl.rewards.spec import needs_of, parse_terms
from parl.rewards.term import Need
from parl.storage.files import read_json
from seq2seq import CARD

ROLES = ("responder", "user", "judge")  # that a model can have
PROMPTS_IN_TASK = "<task>"  # what the setting `prompts` holds if they are a goal task's own

Prices = tuple[float, float]  # of a million input tokens and a million output tokens

_REPLY_TOKENS = 128
# A responder from `parl finetune` is small, and learnt from short turns.
_TUNED_REPLY_TOKENS = 40
_TUNED_REPEAT_PENALTY = 2.0


def is_tuned(spec: str) -> bool:
    """Whether a model comes from `parl finetune`, and so writes transcripts."""
    card = Path(paths.responder_spec(spec), CARD)
    if not os.path.isfile(card):  # noqa: PTH113  (Path.is_file raises on a spec that is too long for a name)
        return False
    return read_json(card).get("format") != "chat"


@dataclass(frozen=True)
class DataSettings:
    """Where dialogues start."""

    data: tuple[str, ...] = ()
    """Where dialogues start: dailydialog, empathetic_dialogues, esconv, sample, their folders, or files of your own
    (JSON, JSONL, CSV, xlsx, text). Default: DailyDialog from data/ or the Hub, else the bundled sample."""
    split_seed: int = 0
    """Splits a file of dialogues into train, validation and test."""
    from_logs: bool = False
    """Try the prompts at each real turn of the dialogues, with no simulated user."""


@dataclass(frozen=True)
class ModelSettings:
    """Who talks, and what the policy sees and sends."""

    responder: str = "default"
    """A Hub id, a folder, openai:MODEL@BASE_URL, adk:module:agent, or a shipped one: small, which is also called
    default, or large, which brings its own --prompts, --system-prompt, --temperature and --max-new-tokens."""
    system_prompt: str = ""
    """The responder's, for dialogues that bring none: a text, or a file that holds it."""
    user: str | None = None
    """The model that plays the user. Default: the responder."""
    personas: tuple[str, ...] = ()
    """Who the simulated user is, drawn for each dialogue: texts, or a file with one a line."""
    IO: bool = False
    """Be the user yourself, in the terminal: one dialogue at a time, no branching, and a save after every turn."""
    prompts: str = "default"
    """A YAML file of `name: text` lines, or a bundled set: default, large, paper."""
    action_space: Literal["embedding", "soft", "paper"] = "embedding"
    """embedding sends the nearest prompt; soft blends the two nearest, in a local model; paper is the 2022 one."""
    observation: Literal["auto", "full", "plain", "task"] = "auto"
    """full sees through the fitted reward models; plain needs none. auto is full if the reward uses them.
    task sees only the turn and the `features` of a task with a goal."""
    utterances: int = 10
    """The length of a dialogue, both sides counted."""
    temperature: float = 0.7
    """The temperature at which replies are sampled."""
    max_new_tokens: int | None = None
    """Default: 40 for a responder from `parl finetune`, else 128."""
    repeat_penalty: float | None = None
    """Against a small local model's loops: taken off the logit of a token that would repeat three in a row. Above 0,
    a question that was already asked is also left out. Default: 2 for a responder from `parl finetune`, else 0."""
    precision: Literal["auto", "fp32", "int8", "bf16", "fp16"] = "auto"
    """auto is the fastest that the device has. The run records the choice, and is served with it wherever
    the device has it."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""
    cuda: bool = True
    """False keeps everything on the CPU."""

    @property
    def reply_tokens(self) -> int:
        """`max_new_tokens`, or its default for this responder."""
        return self.max_new_tokens or (_TUNED_REPLY_TOKENS if is_tuned(self.responder) else _REPLY_TOKENS)

    @property
    def penalty(self) -> float:
        """`repeat_penalty`, or its default for this responder."""
        if self.repeat_penalty is not None:
            return self.repeat_penalty
        return _TUNED_REPEAT_PENALTY if is_tuned(self.responder) else 0.0


@dataclass(frozen=True)
class RewardSettings:
    """What the policy is to achieve."""

    reward: str = "default"
    """A term such as default, quality, user-mood, ratings or judge (a wrong name lists them all), module:function,
    a sum such as '0.7*default + 0.3*user-mood', or none."""
    dialogue_reward: str | None = None
    """A module:function that scores whole dialogues. It makes gamma 0.95, unless you give another above 0."""
    judge: str | None = None
    """The model behind the reward `judge`."""
    rubric: str = ""
    """What the judge marks by: a text, or a file that holds it."""
    reward_models: str = "default"
    """A folder from `parl fit_rewards`, or default for the shipped weights."""

    @property
    def needs(self) -> Need:
        """What the reward is known to need before it is loaded."""
        for_dialogues = Need.WHOLE_DIALOGUE | Need.USERS_CODE if self.dialogue_reward else Need.NOTHING
        return needs_of(self.reward) | for_dialogues


@dataclass(frozen=True)
class LearnerSettings:
    """How experience is collected, and learnt from."""

    learner: Literal["sac", "ridge"] = "sac"  # each is a module of parl/learners
    """ridge is a regression per prompt: the yardstick for SAC, and steadier on little data. It needs gamma 0."""
    envs: int = 64
    """Dialogues played at once."""
    workers: int = 0
    """Play in this many Ray actors, each with --envs dialogues."""
    ray_address: str | None = None
    """The Ray cluster. Default: a local one."""
    branches: int = 4
    """Prompts tried at each state. 1 is stock SAC."""
    hidden: int = 64
    """The width of each network's two layers."""
    batch_size: int = 256
    """The size of the sample from the replay buffer for one gradient step."""
    learning_starts: int = 200
    """Timesteps to collect before the first gradient step."""
    updates_per_state: float = 0.5
    """Gradient steps for each state visited."""
    buffer_size: int = 200_000
    """Replies kept for replay."""
    gamma: float = 0.0
    """How much later rewards count. With 0 the policy cares only for the present reply."""
    tau: float = 0.005
    """How fast the target critics follow the critics."""
    policy_lr: float = 2e-3
    """The actor's learning rate."""
    q_lr: float = 1e-3
    """The critics' learning rate."""
    critic_noise: float = 0.6
    """Noise on the critics' input, in standard deviations. It steadies a short run, and blurs a long one."""
    alpha: float = 0.001
    """The entropy coefficient; with --autotune, its starting value."""
    autotune: bool = False
    """Let SAC adjust the entropy coefficient."""

    @property
    def is_sac(self) -> bool:
        """Whether it is SAC. No other learner looks ahead, or has networks to set up."""
        return self.learner == "sac"


@dataclass(frozen=True)
class BudgetSettings:
    """How long to train, and on how much to check the result."""

    total_timesteps: int = 12_000
    """Generated, scored replies to train on, counting those before a resume."""
    max_minutes: float | None = None
    """Stop training after this long, save, and evaluate."""
    autosaving_per: int = 2000
    """Timesteps between saves."""
    validation_dialogues: int = 48
    """Dialogues on which the best checkpoint and the best fixed prompt are picked."""
    eval_dialogues: int = 64
    """Held-out dialogues in the closing table; 0 skips it."""
    eval_split: Literal["test", "validation"] = "test"
    """Use validation while you try settings out, and test once at the end."""


@dataclass(frozen=True)
class LimitSettings:
    """How remote models are called, and what they may cost."""

    concurrency: int = 8
    """Calls to a remote model, or to an async function, at once."""
    timeout: float = 120
    """Seconds to wait for a remote model, on each of five attempts."""
    request_options: str = "{}"
    """Further fields for each request to a remote responder, as JSON."""
    prices: Prices = (0, 0)
    """Of a million input tokens and a million output tokens."""
    user_prices: Prices | None = None
    """The simulated user's prices, if they differ."""
    judge_prices: Prices | None = None
    """The judge's prices, if they differ."""
    max_requests: int | None = None
    """Stop, saved, before the run's remote calls pass this number, counting those before a resume."""
    max_cost: float | None = None
    """The same for their cost."""

    @property
    def has_prices(self) -> bool:
        """Whether any model's calls cost anything."""
        return any(price for role in ROLES for price in self.prices_of(role))

    def prices_of(self, role: str) -> Prices:
        """Return the prices of the model in one of the `ROLES`."""
        own = {"user": self.user_prices, "judge": self.judge_prices}.get(role)
        return own or self.prices


@dataclass(frozen=True)
class Settings(Grouped):
    """All the settings of a run."""

    preset: Literal["quick", "full", "paper"] = "quick"
    """Sets the defaults shown here. quick takes minutes, full about an hour; paper is the 2022 system."""
    seed: int = 0
    """Decides the dialogues that are drawn, their sampling, and the policy's first weights."""
    task: str = CHAT
    """What the dialogues are for: chat, negotiation, or a parl.Task of your own as module:name or file.py:name. A task
    with a goal brings its cases and its prompts, and changes some defaults, such as --reward to none."""
    data: DataSettings = field(default_factory=DataSettings)
    models: ModelSettings = field(default_factory=ModelSettings)
    reward: RewardSettings = field(default_factory=RewardSettings)
    learner: LearnerSettings = field(default_factory=LearnerSettings)
    budget: BudgetSettings = field(default_factory=BudgetSettings)
    limits: LimitSettings = field(default_factory=LimitSettings)

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> Self:
        """Return the defaults, with the values that `flat` gave or that config.json holds."""
        return cls().changed(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()})

    def model(self, role: str) -> str:
        """Return the spec of the model in one of the `ROLES`. The responder takes any role that has none."""
        own = {"user": self.models.user, "judge": self.reward.judge}.get(role)
        return own or self.models.responder

    def naming_code(self) -> list[str]:
        """Return the settings that name code to import."""
        values = self.flat()
        named = [name for name in ("task", "reward", "dialogue_reward") if is_code(values[name])]
        return named + [role for role in ROLES if is_agent(values[role])]

    def naming_functions(self) -> list[str]:
        """Return the settings that stand for a Python function."""
        values = self.flat()
        specs = {name: [values[name]] for name in (*ROLES, "dialogue_reward")}
        specs["reward"] = list(parse_terms(self.reward.reward))
        return [name for name, each in specs.items() if any(map(is_function, each))]

    @property
    def has_goal(self) -> bool:
        """Whether the task's dialogues end with an outcome, as those of every task but open chat do."""
        return self.task != CHAT

    @property
    def whole_dialogues(self) -> bool:
        """Whether trying every prompt at one state is of no use, or out of the question because tools may act."""
        return self.has_goal or Need.WHOLE_DIALOGUE in self.reward.needs or is_agent(self.models.responder)

    @property
    def uses_scorer(self) -> bool:
        """Whether the reward or the observation needs the fitted reward models."""
        return self.models.observation == "full" or Need.SCORER in self.reward.needs


DEFAULTS = Settings().flat()
TYPES = Settings().types()

# What a resume may change. Anything else would make the stored experience mean something different.
CHANGEABLE = {
    "preset",
    "total_timesteps",
    "max_minutes",
    "autosaving_per",
    "eval_dialogues",
    "eval_split",
    "device",
    "cuda",
    "concurrency",
    "timeout",
    "prices",
    "user_prices",
    "judge_prices",
    "max_requests",
    "max_cost",
    "workers",
    "ray_address",
}

PRESETS: dict[str, dict[str, Any]] = {
    "quick": {},
    "full": {"total_timesteps": 120_000, "autosaving_per": 5000, "validation_dialogues": 200, "eval_dialogues": 300},
    "paper": {
        "total_timesteps": 1_000_000,
        "responder": "Adapting/dialogue_agent_nlplab2022",
        "user": "facebook/blenderbot-1B-distill",
        "prompts": "paper",
        "action_space": "paper",
        "reward": "dyme-mse",
        "max_new_tokens": 40,
        "repeat_penalty": 0.0,
        "envs": 1,
        "branches": 1,
        "hidden": 256,
        "learning_starts": 5000,
        "updates_per_state": 1.0,
        "buffer_size": 1_000_000,
        "gamma": 0.99,
        "policy_lr": 3e-4,
        "alpha": 0.2,
        "autotune": True,
        "autosaving_per": 100,
    },
}
