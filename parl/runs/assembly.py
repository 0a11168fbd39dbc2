"""From a run to its working parts. This is the one place where they are put together."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from parl.agent import Agent
from parl.agent.features import Features, unfitted_features
from parl.agent.observation import Observer
from parl.agent.policy import Policy
from parl.core import paths
from parl.corpora.loading import load_corpora
from parl.errors import UserError, damaged
from parl.prompts.spaces import space_from_json
from parl.rewards import HistoryReward
from parl.runs.access import Access
from parl.runs.arguments import Arguments, read_arguments
from parl.runs.folder import Run
from parl.runs.model_names import profile_of
from parl.runs.models import ModelLoader
from parl.runs.scoring import RewardLoader
from parl.runs.settings import ROLES, Settings
from parl.runs.shipped import shipped_agent_for, start_best_shipped
from parl.runs.task_choice import task_of
from parl.simulation.situated_user import SituatedUser
from parl.simulation.users import SimulatedUser
from parl.simulation.world import World
from parl.storage import layout
from parl.tasks.guarded import GuardedTask
from reward_models.encoder import Memory

__all__ = ["Access", "Parts", "assemble", "assemble_with", "load", "load_agent", "load_reward", "with_arguments"]

# The settings that a trained run can be used with others of.
REPLACEABLE = (*ROLES, "reward", "dialogue_reward", "task")


@dataclass(frozen=True)
class Parts:
    """A run's agent, the world around it, and the loaders behind both. Models and rewards load on first use."""

    agent: Agent
    world: World
    models: ModelLoader
    rewards: RewardLoader


def assemble(run: Run, access: Access | None = None, trained: bool = True) -> Parts:
    """Return the parts of a stored run. Unless `trained`, the agent has no policy."""
    models = ModelLoader(run.settings, access or Access(), run.folder / layout.RESPONDER, run.models)
    rewards = RewardLoader(models, run.reward_models)
    return assemble_with(run, models, rewards, trained)


def assemble_with(
    run: Run,
    models: ModelLoader,
    rewards: RewardLoader,
    trained: bool,
    features: Features | None = None,
    task: GuardedTask | None = None,
) -> Parts:
    """Return the parts of a run whose models lie elsewhere, as those of a new run do until it is written."""
    task = task or task_of(run.settings, models.access)
    tensors = run.read_policy() if trained else None
    features = features or _stored_features(run, task, rewards)
    goal = task if task.has_goal else None
    try:
        space = space_from_json(run.action_space)
        observer = Observer.from_json(features, run.observation, goal)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(run.folder / layout.CONFIG, error) from error

    settings = run.settings
    agent = Agent(
        prompts=run.prompts,
        space=space,
        observe=observer,
        speaker=models.speaker("responder"),
        load_reward=rewards.reward,
        policy=Policy(tensors, space) if tensors else None,
        system_prompt=settings.models.system_prompt,
        task=goal,
    )
    user = None if settings.data.from_logs else _simulated_user(agent, models)
    world = World(agent, user, rewards.full_reward, task, settings.models.utterances)
    return Parts(agent, world, models, rewards)


def load_agent(run: Run, access: Access) -> Agent:
    """Return a trained run's agent for use, outside any ledger: equal messages are answered anew, and not stored."""
    return assemble(run, replace(access, ledger=None)).agent


def _stored_features(run: Run, task: GuardedTask, rewards: RewardLoader) -> Features:
    encoder = run.observation.get("encoder")
    if not encoder:
        return task.fitted_features(rewards.scorer())
    return unfitted_features(run.settings.models.observation, Memory(rewards.encoder(*encoder)))


def _simulated_user(agent: Agent, models: ModelLoader) -> SimulatedUser:
    settings = models.settings
    # Two functions may have the same name, and so the same spec.
    shares_the_model = settings.model("user") == settings.models.responder and "user" not in settings.naming_functions()
    speaker = agent.speaker if shares_the_model else models.speaker("user")
    if profile_of(settings.model("user")).tells_a_story and not settings.has_goal:  # a goal task briefs its user itself
        corpora = partial(load_corpora, settings.data.data, settings.data.split_seed)
        return SituatedUser(speaker, settings.models.personas, corpora)
    return SimulatedUser(speaker, settings.models.personas)


def with_arguments(run: Run, arguments: Arguments) -> Run:
    """Return a run, in memory only, with other models or rewards in place of its own."""
    values = dict(arguments.values)
    if "default" not in (run.settings.models.responder, run.settings.models.user):
        # `default` stands for the run's own copy of the small model, and this run has none.
        values |= {role: paths.SMALL for role in ROLES if values.get(role) == "default"}
    settings = run.settings.changed(**values)
    if settings.has_goal != run.settings.has_goal:
        raise UserError(f"This run was made for the task {run.settings.task}, and cannot be used for {settings.task}.")
    pins = {role: pin for role, pin in run.models.items() if settings.model(role) == run.settings.model(role)}
    return replace(run, settings=settings, models=pins)


def load(run_dir: str | Path | None = None, device: str = "auto", trust: bool = False, **parts: object) -> Agent:
    """Return the agent of a run folder, or the shipped agent `large` or `small`.

    Without a name it is `large`, whose model is loaded at once, or `small` with a warning if that cannot run.
    `responder=` and `reward=` take a spec or a function in place of the run's own. A function that the run was trained
    with must be given again, though `choose` needs none. So must a `task=` that was given as an object. With `trust`,
    code that the run names may be imported.
    """
    arguments = read_arguments({name: part for name, part in parts.items() if part is not None}, REPLACEABLE)

    def agent_of(stored: Run) -> Agent:
        run = with_arguments(stored, arguments)
        return assemble(run, Access(device, trust or arguments.trusts(run.settings), given=arguments.given)).agent

    def loaded_agent_of(stored: Run) -> Agent:
        agent = agent_of(stored)
        agent.speaker.load()
        return agent

    if run_dir:
        return agent_of(Run.open(Path(run_dir)))
    if "responder" in arguments.values:
        return agent_of(Run.open(shipped_agent_for(arguments.values["responder"])))
    return start_best_shipped(loaded_agent_of)


def load_reward(name: str = "default", folder: str | Path | None = None) -> HistoryReward:
    """Return a named reward or a weighted sum of them, with the shipped weights or those of `parl fit_rewards`."""
    models = ModelLoader(Settings(), Access("cpu", trust=True))
    return RewardLoader(models, Path(folder or paths.SHIPPED_REWARDS)).reward(name)
