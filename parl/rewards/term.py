"""What every term of a reward is. The terms themselves are in `terms/`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import TYPE_CHECKING, Protocol

from parl.core.history import History
from reward_models.rewards import Scores

if TYPE_CHECKING:
    from reward_models.quality.model import QualityModel
    from reward_models.ratings import RatingsModel
    from reward_models.scorer import Scorer
    from seq2seq.types import Responder


class Need(Flag):
    """What a term needs beside the history and the reply. The rest of PARL asks this, and never a term's name."""

    NOTHING = 0
    USER_ANSWER = auto()  # what the user says next, so that every sibling must be answered
    WHOLE_DIALOGUE = auto()  # it scores a dialogue once, when that ends
    SCORER = auto()  # the models of `parl fit_rewards`, which a run then keeps a copy of
    RATINGS_MODEL = auto()  # that of `parl fit_rewards --from-ratings`, likewise
    JUDGE = auto()  # the model of --judge, and a --rubric
    USERS_CODE = auto()
    QUALITY_MODEL = auto()  # the weights of `quality`, which a run keeps a copy of too


@dataclass(frozen=True)
class Turns:
    """A batch of replies to score."""

    histories: Sequence[History]
    replies: Sequence[str]
    user_answers: Sequence[str] = ()  # one for each reply, if a term needs them
    finished: Mapping[int, History] = field(default_factory=dict)  # the whole dialogue of each row that ends one
    outcomes: Mapping[int, float] = field(default_factory=dict)  # the value of each row that reaches a task's end


class Sources(Protocol):
    """Loads what terms need, so that a term knows nothing of runs, folders or devices."""

    def scorer(self) -> "Scorer":
        """Return the fitted reward models."""

    def ratings_model(self) -> "RatingsModel":
        """Return the model that was fitted to users' ratings."""

    def quality_model(self) -> "QualityModel":
        """Return the model of how people rate replies."""

    def judge(self) -> "Responder":
        """Return the judge's model."""

    def rubric(self) -> str:
        """Return what the judge marks by."""

    def function(self, name: str, for_dialogues: bool = False) -> Callable[..., object]:
        """Return the user's function of that name."""


class Term(ABC):
    """One summand of a reward."""

    needs = Need.NOTHING
    # The lowest and the highest score. A blank reply gets the worse of them, or without them the worst in its batch.
    bounds: tuple[float, float] | None = None
    warnings: Sequence[str] = ()  # what the reader of any result that it scored must know

    def __init__(self, name: str, sources: Sources) -> None:
        self.name = name
        self.sources = sources

    @abstractmethod
    def score(self, turns: Turns) -> Scores:
        """Return one score for each reply as `total`, and any further figures to log as `parts`."""

    def counts(self) -> Mapping[str, int]:
        """Return the term's running counts of attempts and faults, if it keeps any."""
        return {}
