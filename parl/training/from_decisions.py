"""`parl train --from-decisions`: a policy from a server's log, with no responder, user or reward."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from parl.agent import Agent
from parl.agent.features import PlainFeatures
from parl.agent.observation import Observer
from parl.core.conclusions import Conclusion
from parl.core.flags import flag
from parl.core.history import alternating
from parl.core.intervals import Interval
from parl.core.results import INLINE, NOT_DUMPED
from parl.errors import UserError
from parl.learners import Learner, Problem
from parl.learners.from_log import LogLearner
from parl.learners.logged import Examples, coordinates_for
from parl.prompts.sets import NONE, prompts_from
from parl.prompts.spaces import ActionSpace, build_space, principal_axes
from parl.proof.on_traffic import MessageEmbedder, Origin, candidate_of, examples_in
from parl.runs.access import Access
from parl.runs.arguments import PROMPTS_IN_CONFIG, Arguments
from parl.runs.assembly import load_agent
from parl.runs.folder import Run
from parl.runs.models import ModelLoader
from parl.runs.preparing import prompts_of, write_in_place
from parl.runs.resuming import settings_for
from parl.runs.scoring import RewardLoader
from parl.runs.settings import BudgetSettings, Settings
from parl.simulation.batch import Experience, SiblingGroup
from parl.storage.files import locked
from parl.traffic.conclusions import TrafficCheck, check_traffic
from parl.traffic.estimates.metric import Metric, metric_in
from parl.traffic.estimates.wordings import latest_prompts
from parl.traffic.log import read_traffic
from parl.traffic.records import Traffic
from parl.training.journal import Journal
from parl.training.keeping import Keeper
from parl.training.loop import Loop
from reward_models.encoder import Memory

log = logging.getLogger(__name__)

FEWEST_DECISIONS = 20  # with an outcome, for a policy that will not go on learning


@dataclass(frozen=True, repr=False)
class LearntResult:
    """A policy that was learnt from a log, and what that log says of it. It reads like a rehearsal's `Result`."""

    load_agent: Callable[[], Agent] = field(metadata=NOT_DUMPED)
    check: TrafficCheck = field(metadata=INLINE)
    timesteps: int  # the decisions that it learnt from

    def __repr__(self) -> str:
        """Give the verdict, which is what a notebook should show."""
        return f"LearntResult({self.verdict!r})"

    @cached_property
    def agent(self) -> Agent:
        """The agent, with any functions that were handed in."""
        return self.load_agent()

    @property
    def gain(self) -> Interval | None:
        """The policy's estimated outcome less the best fixed prompt's, if the log supports both."""
        return self.check.estimates.gain_over.get("best_fixed")

    @property
    def table(self) -> pd.DataFrame:
        """The estimated outcome of the policy, and of each fixed prompt that the log supports."""
        estimates = self.check.estimates
        rows = {"The policy": estimates.estimate} | {
            f"Always {name}": each for name, each in estimates.fixed_prompts.items()
        }
        return pd.DataFrame.from_dict({label: asdict(each) for label, each in rows.items() if each}, orient="index")

    @property
    def conclusion(self) -> Conclusion:
        """What was found, how sure that is, and what to do next."""
        return self.check.conclusion

    @property
    def verdict(self) -> str:
        """One sentence on whether the policy is worth serving."""
        return self.conclusion.finding


class LoggedDecisions:
    """The `Source` that gives a whole log in one step: a group of one sibling for each decision."""

    def __init__(self, examples: Examples, observer: Observer, space: ActionSpace) -> None:
        self._examples = examples
        self._space = space
        # Only the last message counts. The rest of the observation stays at zero here, and so gets no weight.
        coordinates = examples.embeddings @ observer.utterance_axes.T
        self._observations = np.pad(coordinates, ((0, 0), (0, observer.size - coordinates.shape[1])))

    def collect(self, learner: Learner) -> Experience:
        """Return what was sent and what came of it. The learner has no say in that."""
        examples = self._examples
        actions = self._space.points[examples.prompts]
        ends = np.ones(1, bool)
        groups = [
            SiblingGroup(seen, action[None], outcome[None], seen[None], ends, is_last=True, weight=weight)
            for seen, action, outcome, weight in zip(
                self._observations, actions, examples.outcomes, examples.weights, strict=True
            )
        ]
        return Experience(groups, followed=[])

    def state(self) -> dict[str, Any]:
        """Return nothing, since training again reads the log again."""
        return {}


def learn_from_log(folder: Path, location: str | Path, wanted: Mapping[str, Any], arguments: Arguments) -> LearntResult:
    """Learn a policy from a log as it is now, and write it as a run. `wanted` holds any arguments of `metric_in`."""
    _check_holds_no_rehearsal(folder)
    settings = _checked_settings(folder, arguments)
    traffic = read_traffic(location)
    now = time.time()
    if not traffic.outcomes:
        raise UserError("The log has no outcome to learn from. Send some to /v1/feedback, or use `parl log import`.")
    metric = metric_in(traffic.metrics, **wanted)
    if "prompts" in arguments.values:
        prompts = prompts_of(settings.models, arguments.given)
    else:
        settings = settings.changed(prompts=PROMPTS_IN_CONFIG)
        prompts = _logged_prompts(traffic)

    access = Access(settings.models.device, given=arguments.given)
    features = PlainFeatures(Memory(RewardLoader(ModelLoader(settings, access)).encoder()))
    embed = MessageEmbedder(features.embed)
    examples = examples_in(traffic, metric, now, prompts, embed)
    _check_can_learn(examples, list(prompts), metric)
    observer = _observer(features, examples.embeddings)
    space = build_space(settings.models.action_space, prompts, features.embed)

    run = Run(
        folder,
        settings,
        data=[],
        models={},
        weights={},
        prompts=prompts,
        action_space=space.to_json(),
        observation=observer.to_json(),
        learnt_from=asdict(Origin.of(traffic, metric, now)),
    )
    with locked(folder):
        _check_holds_no_rehearsal(folder)  # one may have been saved while the messages were embedded
        run = write_in_place(run)
        learner = LogLearner(Problem(space, observer.size, branches=1, seed=settings.seed), metric.minimise)
        budget = BudgetSettings(total_timesteps=len(examples))
        Loop(
            learner, LoggedDecisions(examples, observer, space), Keeper(folder, space), Journal(folder, 0), budget
        ).run()
    log.info(
        "Trained %s on the %d of %d decisions that can be learnt from.", folder, len(examples), len(traffic.decisions)
    )

    candidate = candidate_of(run, load_agent(run, access), traffic, embed)
    return LearntResult(partial(load_agent, run, access), check_traffic(traffic, metric, now, candidate), len(examples))


def _check_holds_no_rehearsal(folder: Path) -> None:
    if Run.exists(folder) and not Run.open(folder).learnt_from and Run.has_weights(folder):
        raise UserError(f"{folder} holds a rehearsed run, which this would overwrite. Give another --run-dir.")


def _checked_settings(folder: Path, arguments: Arguments) -> Settings:
    settings = settings_for(folder, arguments)
    if settings.has_goal:
        raise UserError("A log does not store a goal task's cases, so --from-decisions takes no --task.")
    of_rehearsals = {"from_logs", "IO", "observation", *asdict(settings.learner), *asdict(settings.budget)}
    for name in sorted(of_rehearsals & arguments.values.keys()):
        log.warning("%s has no effect with --from-decisions.", flag(name))
    return settings


def _logged_prompts(traffic: Traffic) -> dict[str, str]:
    prompts = {name: text for name, text in latest_prompts(traffic).items() if name != NONE}
    if not prompts or not all(prompts.values()):
        raise UserError(
            "This log does not hold the texts of its prompts. Give the ones that it was served with as --prompts."
        )
    return prompts_from(prompts)


def _check_can_learn(examples: Examples, names: list[str], metric: Metric) -> None:
    if len(examples) < FEWEST_DECISIONS:
        raise UserError(
            f"Only {len(examples)} decisions can be learnt from, and at least {FEWEST_DECISIONS} are needed. Such a "
            f"decision has an outcome named '{metric.name}' and still has its texts, was not forced, is older than "
            "--wait-hours, and sent one of the run's prompts with the same text."
        )
    if not np.ptp(examples.outcomes):
        raise UserError(
            f"Every '{metric.name}' in the log is {examples.outcomes[0]:g}, so no prompt can be told from another. "
            "If only successes are reported, add --missing 0 and --wait-hours."
        )
    tried = {names[prompt] for prompt in np.unique(examples.prompts)}
    if len(tried) == 1:
        raise UserError(
            f"The log has outcomes for the prompt '{tried.pop()}' alone. Serve with --explore 0.3 to try others."
        )
    untried = [name for name in names if name not in tried]
    if untried:
        log.warning("The log has no outcome for these prompts with their present texts: %s.", ", ".join(untried))


def _observer(features: PlainFeatures, embeddings: np.ndarray) -> Observer:
    """Return an observer that keeps the messages' main axes at their own scale, which the bandit's prior relies on."""
    axes = principal_axes(embeddings, coordinates_for(len(embeddings)))
    no_axis = np.zeros_like(axes[:1])
    _, _, numbers = features.describe([alternating(["Hello."])])
    size = len(axes) + len(no_axis) + numbers.shape[1]
    return Observer(features, axes, no_axis, np.zeros(size, np.float32), np.ones(size, np.float32), counts_turns=False)
