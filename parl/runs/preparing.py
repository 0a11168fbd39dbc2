"""Making a new run, or opening a stored one to train it further."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from parl.core import paths
from parl.corpora.loading import Corpus, load_corpora
from parl.errors import UserError
from parl.prompts.sets import BUNDLED_SETS, load_prompts, prompts_from
from parl.prompts.spaces import build_space, reachable_prompts
from parl.rewards.fitted import quality_folder
from parl.rewards.term import Need
from parl.runs import resuming
from parl.runs.access import Access
from parl.runs.arguments import PROMPTS_IN_CONFIG, Given
from parl.runs.assembly import Parts, assemble, assemble_with
from parl.runs.folder import Run
from parl.runs.licence import rests_on_non_commercial
from parl.runs.models import ModelLoader
from parl.runs.observing import first_observer, new_features, observer_from_play
from parl.runs.scoring import RewardLoader
from parl.runs.settings import PROMPTS_IN_TASK, ROLES, ModelSettings, RewardSettings, Settings
from parl.runs.task_choice import task_of
from parl.simulation.users import SimulatedUser
from parl.storage import layout
from parl.storage.model_files import copy_files
from parl.tasks.checker import check_with_prompts
from parl.tasks.guarded import GuardedTask
from parl.tasks.task import Start
from reward_models import ratings, scorer
from reward_models.quality.model import CARD as QUALITY_CARD
from seq2seq import CARD
from seq2seq.ledger import Ledger

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    """A run that is ready to be trained. Its agent has no policy yet."""

    run: Run
    parts: Parts
    corpora: list[Corpus]  # none for a goal task

    def starts(self, split: str) -> Sequence[Start]:
        """Return what the dialogues of a split begin from."""
        return self.parts.world.task.starts(self.corpora, split, self.run.settings.data.from_logs)


def access_for(folder: Path, settings: Settings, trust: bool = True, given: Given | None = None) -> Access:
    """Return the access with which a run in `folder` is trained. Its remote calls go into the folder's ledger."""
    ledger = Ledger(folder / layout.CALLS, settings.limits.max_requests, settings.limits.max_cost)
    return Access(settings.models.device, trust, ledger, given or Given())


def prepare(folder: Path, settings: Settings, access: Access) -> Prepared:
    """Resume the run in `folder`, or create one there. The settings must have been checked."""
    settings = _with_absolute_paths(settings)
    # A run that failed before its first save holds nothing, so it must not stand in the way of the corrected command.
    if Run.exists(folder) and Run.has_weights(folder):
        return _resume(folder, settings, access)
    _check_is_free(folder)
    prepared = build(folder, settings, access)
    _write(prepared.run)
    return prepared


def build(folder: Path, settings: Settings, access: Access) -> Prepared:
    """Return a new run with everything loaded and nothing written, so that a mistake leaves no half-made folder."""
    task = task_of(settings, access)
    prompts = prompts_of(settings.models, access.given, task)
    corpora = corpora_of(settings)
    settings = settings.changed(data=tuple(corpus.source for corpus in corpora))
    models = ModelLoader(settings, access)
    rewards = RewardLoader(models, _reward_models(settings.reward))

    features = new_features(settings, task, rewards)
    observer = first_observer(settings, task, features, corpora)
    space = build_space(settings.models.action_space, prompts, observer.embed)
    run = Run(
        folder,
        settings,
        data=_describe(settings, task, corpora),
        models={},
        weights={},
        prompts=prompts,
        action_space=space.to_json(),
        observation=observer.to_json(),
        non_commercial=_non_commercial_parts(settings, corpora),
    )
    parts = assemble_with(run, models, rewards, trained=False, features=features, task=task)
    _check_reward(parts, settings)
    run.models = _load_and_pin(parts)
    if task.has_goal:
        parts.agent.observe = observer_from_play(parts.world, features, settings.seed)
        run.observation = parts.agent.observe.to_json()
    return Prepared(run, parts, corpora)


def write_in_place(run: Run) -> Run:
    """Write a run that was made without any model, in place of any run in its folder, and return it as written."""
    settings = _with_absolute_paths(run.settings)
    if Run.exists(run.folder):
        for weights in (layout.POLICY, layout.CHECKPOINT):  # first, since they do not fit the new observation
            (run.folder / weights).unlink(missing_ok=True)
    else:
        _check_is_free(run.folder)
    written = replace(run, settings=settings, non_commercial=_non_commercial_parts(settings, []))
    _write(written)
    return written


def corpora_of(settings: Settings) -> list[Corpus]:
    """Return the corpora that the settings name. A goal task has cases in their place."""
    return [] if settings.has_goal else load_corpora(settings.data.data, settings.data.split_seed)


def prompts_of(models: ModelSettings, given: Given, task: GuardedTask | None = None) -> dict[str, str]:
    """Return the prompts that the settings' action space can send: a dict's, a file's, or a goal task's own.

    A goal task is checked together with them.
    """
    if models.prompts == PROMPTS_IN_CONFIG and given.prompts is None:
        raise UserError("This run's prompts were given as a dict, and it was never saved. Pass them again as prompts=.")
    if task and models.prompts == PROMPTS_IN_TASK:
        prompts = prompts_from(task.task.prompts)
    else:
        prompts = given.prompts or load_prompts(models.prompts)
    if task and task.has_goal:
        check_with_prompts(task, prompts)
    return reachable_prompts(models.action_space, prompts)


def _resume(folder: Path, settings: Settings, access: Access) -> Prepared:
    stored = Run.open(folder)
    if stored.learnt_from:
        raise UserError(
            f"{folder} was learnt from a log. Give --from-decisions again, or rehearse in another --run-dir."
        )
    task = task_of(settings, access)
    source = settings.models.prompts
    has_no_other_prompts = source == stored.settings.models.prompts and not (
        access.given.prompts or source == PROMPTS_IN_TASK or Path(source).is_file()
    )
    prompts = stored.prompts if has_no_other_prompts else prompts_of(settings.models, access.given, task)
    resuming.check_settings(stored, settings, prompts)
    corpora = corpora_of(settings.changed(data=settings.data.data or stored.settings.data.data))
    data = _describe(settings, task, corpora)
    resuming.check_data(stored, data)

    settings = settings.changed(data=tuple(corpus.source for corpus in corpora))
    run = replace(stored, settings=settings, data=data)
    for setting in settings.naming_functions():
        access.given.function(setting)  # one that is missing should be named now
    parts = assemble(run, access, trained=False)
    _check_reward(parts, settings)
    return Prepared(run, parts, corpora)


def _with_absolute_paths(settings: Settings) -> Settings:
    """A run must open from any working directory."""
    values = settings.flat()
    places = {name: values[name] for name in (*ROLES, "reward_models", "prompts")}
    local = {name: Path(place) for name, place in places.items() if place and place not in BUNDLED_SETS}
    absolute = {name: str(path.resolve()) for name, path in local.items() if path.exists()}
    file, _, name = settings.task.rpartition(":")
    if file.endswith(".py"):
        absolute["task"] = f"{Path(file).resolve()}:{name}"
    return settings.changed(**absolute)


def _check_is_free(folder: Path) -> None:
    if Run.has_weights(folder):
        raise UserError(f"{folder} holds weights but no {layout.CONFIG}. Restore that file, or use another --run-dir.")
    if Run.exists(folder):
        Run.open(folder)  # another program's config.json, or a newer PARL's, must not be overwritten
        log.info("The run in %s was never saved, so it starts anew.", folder)
        return
    for part in (layout.REWARD_MODELS, layout.RESPONDER):
        if (folder / part).exists():
            raise UserError(f"A run in {folder} would overwrite {folder / part}. Use a --run-dir of its own.")


def _write(run: Run) -> None:
    settings = run.settings
    run.write_config()  # first, so that the copies are known to be the run's own
    if settings.uses_scorer or Need.RATINGS_MODEL in settings.reward.needs:
        copy_files(_reward_models(settings.reward), run.folder / layout.REWARD_MODELS)
    if Need.QUALITY_MODEL in settings.reward.needs:
        copy_files(quality_folder(_reward_models(settings.reward)), run.folder / layout.REWARD_MODELS)
    if "default" in (settings.models.responder, settings.models.user):
        copy_files(paths.SHIPPED_RESPONDER, run.folder / layout.RESPONDER)
    run.weights = run.current_weights()
    run.write_config()


def _check_reward(parts: Parts, settings: Settings) -> None:
    """Load the reward, so that a wrong one fails now. Only then is it known what a user's function needs."""
    if parts.world.reward.needs_user_turn and settings.data.from_logs:
        raise UserError(
            f"'{settings.reward.reward}' needs the user's answers, and --from-logs has none. Leave one out."
        )


def _load_and_pin(parts: Parts) -> dict[str, dict[str, object]]:
    """Load the models, and return the revision and precision that each turns out to have."""
    models = {"responder": parts.agent.speaker.load()}
    if isinstance(parts.world.user, SimulatedUser):
        models["user"] = parts.world.user.speaker.load()
    return {role: {"revision": model.revision, "precision": model.precision} for role, model in models.items()}


def _describe(settings: Settings, task: GuardedTask, corpora: Sequence[Corpus]) -> list[dict[str, str]]:
    if task.has_goal:
        return [{"name": task.name, "source": settings.task, "fingerprint": task.fingerprint()}]
    return [{"name": corpus.name, "source": corpus.source, "fingerprint": corpus.fingerprint} for corpus in corpora]


def _reward_models(reward: RewardSettings) -> Path:
    return paths.SHIPPED_REWARDS if reward.reward_models == "default" else Path(reward.reward_models)


def _non_commercial_parts(settings: Settings, corpora: Sequence[Corpus]) -> list[str]:
    specs = {"responder": settings.models.responder, "user": settings.models.user}
    cards = {role: [Path(paths.responder_spec(spec), CARD)] for role, spec in specs.items() if spec}
    reward_models = _reward_models(settings.reward)
    cards["reward_models"] = [reward_models / scorer.CARD] if settings.uses_scorer else []
    if Need.RATINGS_MODEL in settings.reward.needs:
        cards["reward_models"].append(reward_models / ratings.CARD)
    if Need.QUALITY_MODEL in settings.reward.needs:
        cards["reward_models"].append(quality_folder(reward_models) / QUALITY_CARD)

    parts = ["data"] if rests_on_non_commercial(corpus.name for corpus in corpora) else []
    return parts + [name for name, own in cards.items() if rests_on_non_commercial(cards=own)]
