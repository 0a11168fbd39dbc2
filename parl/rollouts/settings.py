"""Everything that `parl grpo` can be told, in groups. Flags and the checkpoint name the fields flatly."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from parl.core import paths
from parl.core.flags import AT_LEAST_ONE, NOT_NEGATIVE, POSITIVE, UTTERANCES, Range, check_range, flag
from parl.core.groups import Grouped
from parl.core.integrations import is_agent
from parl.errors import UserError
from parl.runs.model_names import folder_first
from seq2seq import SMALL_MODEL

MAX_NUMBERS = 100  # that the user of unique-numbers may hold
REMOTE_STALENESS = 2  # the default where episodes are played elsewhere, and so can run during an update

# The default lengths of a reply, in tokens.
_CHAT_TOKENS = 40
_AGENT_TOKENS = 128  # room for a tool call
_SOLUTION_TOKENS = 512

# The settings that a resume may change.
_CHANGEABLE = {
    "steps",
    "max_minutes",
    "chunk_tokens",
    "max_staleness",
    "concurrency",
    "episode_seconds",
    "rollouts",
    "workers",
    "ray_address",
    "device",
    "validate_every",
    "test_episodes",
    "verifier_url",
    "max_calls",
    "check_seconds",
}

# Our environments, each with the settings that it reads and some other does not.
_ENVIRONMENT_SETTINGS = {
    "dialogue": ("data", "split_seed", "user", "policy", "reward", "dialogue_reward", "utterances"),
    "unique-numbers": ("user", "sizes", "largest", "turns", "balanced", "grader"),
    "math-code": ("data", "verifier_url", "check_seconds"),
    "task": ("data", "split_seed", "dialogue_reward"),
}

_RANGES: dict[str, Range] = {
    "seed": NOT_NEGATIVE,
    "utterances": UTTERANCES,
    "largest": NOT_NEGATIVE,
    "turns": AT_LEAST_ONE,
    "check_seconds": POSITIVE,
    "steps": NOT_NEGATIVE,
    "max_minutes": POSITIVE,
    "groups": AT_LEAST_ONE,
    "group_size": (2, math.inf),  # an advantage needs another episode to compare with
    "warm_start": NOT_NEGATIVE,
    "learning_rate": POSITIVE,
    "lora_rank": AT_LEAST_ONE,
    "temperature": POSITIVE,
    "max_new_tokens": AT_LEAST_ONE,
    "chunk_tokens": AT_LEAST_ONE,
    "max_staleness": NOT_NEGATIVE,
    "concurrency": AT_LEAST_ONE,
    "episode_seconds": POSITIVE,
    "max_calls": AT_LEAST_ONE,
    "workers": NOT_NEGATIVE,
    "validate_every": AT_LEAST_ONE,
    "validation_episodes": AT_LEAST_ONE,
    "test_episodes": NOT_NEGATIVE,
}


@dataclass(frozen=True)
class ModelSettings:
    """The model that is trained, and how it samples."""

    model: str | None = None
    """A Hub id, a folder, or default. Default: the shipped responder for dialogue, else SmolLM2-135M-Instruct."""
    lora_rank: int = 16
    """Of a new adapter. A model that already has one keeps its rank."""
    agent: str | None = None
    """adk:module:root_agent runs your ADK agent, with the model being trained in place of its own."""
    max_calls: int = 30
    """With --agent: model calls for one message."""
    temperature: float = 1.0
    """The temperature at which replies are sampled."""
    max_new_tokens: int | None = None
    """Default: 512 for math-code, 128 with --agent, else 40."""
    precision: Literal["fp32", "int8", "bf16"] = "fp32"
    """For sampling. The others are faster, and are corrected for by their recorded log-probabilities."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""


@dataclass(frozen=True)
class GameSettings:
    """Where tasks come from, who answers, and how dialogues are scored."""

    data: tuple[str, ...] = ()
    """For dialogue and task, as in `parl train`. For math-code, a JSONL file of tasks."""
    split_seed: int | None = None
    """Splits a file of dialogues, as in `parl train`. Default: the policy's, else 0."""
    user: str | None = None
    """A model, or adk:module:agent. Default: for dialogue, a frozen copy of --model; for unique-numbers, a script."""
    policy: str | None = None
    """dialogue: a run whose frozen policy chooses the prompts, or default for the shipped one."""
    reward: str | None = None
    """dialogue: as in `parl train`. Default: the policy's, else default."""
    dialogue_reward: str | None = None
    """dialogue and task: a module:function that scores finished conversations."""
    utterances: int = 10
    """dialogue: the most that both sides say together."""

    @property
    def data_has_own_splits(self) -> bool:
        """Whether the dialogues surely come from folders or named corpora. Only a file is split by the seed."""
        if not self.data:
            return self.policy in (None, "default")  # another policy brings its own data
        return not any(Path(each).expanduser().is_file() for each in self.data)


@dataclass(frozen=True)
class NumbersSettings:
    """The rules of --env unique-numbers."""

    sizes: tuple[int, int] = (5, 10)
    """The fewest and the most numbers that the user holds."""
    largest: int = 15
    """The numbers run from 0 to this."""
    turns: int = 15
    """The most replies in a game."""
    balanced: bool = False
    """Make every answer equally likely, so that guessing does not pay."""
    grader: str | None = None
    """A model, or adk:module:agent, whose mark for the conversation is averaged with its correctness."""


@dataclass(frozen=True)
class VerifierSettings:
    """How --env math-code checks answers."""

    verifier_url: str | None = None
    """Check answers there, not here."""
    check_seconds: float = 10
    """The time for one math check, or one test of a program."""


@dataclass(frozen=True)
class LearnerSettings:
    """What one update is made of."""

    groups: int = 4
    """Tasks for each update."""
    group_size: int = 8
    """Episodes for each task."""
    warm_start: int = 0
    """Updates of supervised learning on the environment's demonstrations, before GRPO."""
    learning_rate: float = 1e-4
    """The adapter's learning rate."""
    chunk_tokens: int = 512
    """About this many tokens go through the model at once in an update."""


@dataclass(frozen=True)
class PlayingSettings:
    """Where episodes are played, and how many at once."""

    max_staleness: int | None = None
    """Episodes run this many versions of the weights ahead; staler ones are dropped. With 0 a seed repeats exactly.
    Default: 0, or 2 with --workers or --rollouts."""
    concurrency: int = 64
    """Episodes at once, in each worker."""
    episode_seconds: float = 900
    """An episode that takes longer is counted, and not trained on."""
    rollouts: str | None = None
    """Sample on a vLLM server, given as openai:MODEL@BASE_URL."""
    workers: int = 0
    """Collect episodes in this many Ray actors."""
    ray_address: str | None = None
    """The Ray cluster. Default: a local one."""

    @property
    def staleness(self) -> int:
        """`max_staleness`, or its default for where the episodes are played."""
        if self.max_staleness is not None:
            return self.max_staleness
        return REMOTE_STALENESS if self.workers or self.rollouts else 0


@dataclass(frozen=True)
class BudgetSettings:
    """How long to train, and on how much to check the result."""

    steps: int = 100
    """Updates, counting those before a resume."""
    max_minutes: float | None = None
    """Begin no further update after this long, not counting a warm start."""
    validate_every: int = 10
    """Updates between validations. The weights that validate best are kept."""
    validation_episodes: int = 64
    """Episodes in each validation."""
    test_episodes: int = 200
    """In the closing table; 0 skips it."""


@dataclass(frozen=True)
class GrpoSettings(Grouped):
    """What to play, with which model, and how to learn from it."""

    env: str = "dialogue"
    """dialogue, unique-numbers, math-code, task (one message, then --dialogue-reward), or your own as module:name."""
    seed: int = 0
    """Decides the tasks that are drawn, their sampling, and a new adapter's first weights."""
    model: ModelSettings = field(default_factory=ModelSettings)
    game: GameSettings = field(default_factory=GameSettings)
    numbers: NumbersSettings = field(default_factory=NumbersSettings)
    verifier: VerifierSettings = field(default_factory=VerifierSettings)
    learner: LearnerSettings = field(default_factory=LearnerSettings)
    playing: PlayingSettings = field(default_factory=PlayingSettings)
    budget: BudgetSettings = field(default_factory=BudgetSettings)

    @property
    def model_name(self) -> str:
        """--model, or its default for this environment."""
        return self.model.model or ("default" if self.env == "dialogue" else SMALL_MODEL)

    @property
    def model_spec(self) -> str:
        """The Hub id or the folder from which the model is loaded."""
        return paths.responder_spec(folder_first(self.model_name))

    @property
    def reply_tokens(self) -> int:
        """--max-new-tokens, or its default for this environment."""
        if self.model.max_new_tokens:
            return self.model.max_new_tokens
        if self.env == "math-code":
            return _SOLUTION_TOKENS
        return _AGENT_TOKENS if self.model.agent else _CHAT_TOKENS

    def fixed(self) -> dict[str, object]:
        """Return the settings that a resume may not change, as a checkpoint stores them."""
        return {name: value for name, value in self.flat().items() if name not in _CHANGEABLE}

    def is_given(self, name: str) -> bool:
        """Say whether a setting differs from its default."""
        return self.flat()[name] != _DEFAULTS[name]

    def checked(self) -> Self:
        """Refuse what cannot work, and return the settings with the defaults that depend on others filled in."""
        values = self.flat()
        for name, allowed in _RANGES.items():
            check_range(name, values[name], allowed)
        self._check_combinations()
        self._check_environment()
        workers = max(self.playing.workers, 1) if self.playing.ray_address else self.playing.workers
        return self.changed(model=self.model_name, max_new_tokens=self.reply_tokens, workers=workers)

    def warnings(self) -> list[str]:
        """Return a sentence for each flag that was given and will have no effect."""
        idle = []
        if not self.model.agent:
            idle.append(("max_calls", "without --agent"))
        if self.playing.rollouts:
            idle.append(("precision", "with --rollouts, where the server decides it"))
        if self.verifier.verifier_url:
            idle.append(("check_seconds", "with --verifier-url, where the verifier decides it"))
        if self.game.data_has_own_splits:
            idle.append(("split_seed", "on data that comes with its own splits"))
        if self.numbers.turns == 1:
            idle.append(("user", "with --turns 1, where the user is never asked"))
        return [f"{flag(name)} has no effect {where}." for name, where in idle if self.is_given(name)]

    def _check_combinations(self) -> None:
        fewest, most = self.numbers.sizes
        if not 1 <= fewest <= most <= MAX_NUMBERS:
            raise UserError(f"--sizes takes the fewest and the most numbers, from 1 to {MAX_NUMBERS}.")
        agent = self.model.agent
        if agent and not is_agent(agent):
            raise UserError("--agent is written adk:module:root_agent.")
        if agent and self.learner.warm_start:
            raise UserError("--warm-start would teach without the agent's own instruction and tools. Leave one out.")
        playing = self.playing
        if playing.rollouts and (playing.workers or playing.ray_address or self.model.temperature != 1):
            raise UserError("--rollouts goes with no --workers, and vLLM's log-probabilities need --temperature 1.")

    def _check_environment(self) -> None:
        if self.env not in _ENVIRONMENT_SETTINGS and ":" not in self.env:
            choices = ", ".join(_ENVIRONMENT_SETTINGS)
            raise UserError(f"There is no environment '{self.env}'. Choose from {choices}, or module:name.")
        own = _ENVIRONMENT_SETTINGS.get(self.env, ())
        for names in _ENVIRONMENT_SETTINGS.values():
            for name in names:
                if name not in own and self.is_given(name):
                    raise UserError(f"{flag(name)} does not go with --env {self.env}. Leave it out.")


_DEFAULTS = GrpoSettings().flat()
