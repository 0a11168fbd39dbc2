"""Making a new run folder, or checking that an old one may be resumed."""

import random
from dataclasses import asdict, replace
from pathlib import Path

from parl import paths, runs
from parl.agent import Agent, load_model
from parl.corpora.loading import Corpus, load_corpus
from parl.envs.users import SimulatedUser
from parl.envs.world import World
from parl.errors import UserError
from parl.history import History, alternating
from parl.observation import Observer
from parl.prompts.sets import load_prompts
from parl.prompts.spaces import build_space, reachable_prompts
from parl.rewards import HistoryReward, load_scorer
from parl.runs import Run
from parl.settings import CHANGEABLE, Settings, flag
from parl.speech import Speaker
from reward_models.rewards import parse_terms
from seq2seq.devices import pick_device

OBSERVER_HISTORIES = 600


def prepare(folder: Path, settings: Settings) -> tuple[Run, World, list[Corpus]]:
    parse_terms(settings.reward)
    # Absolute, so that the run opens from any working directory.
    places = {name: getattr(settings, name) for name in ("responder", "user", "reward_models", "prompts")}
    local = {
        k: str(Path(v).resolve()) for k, v in places.items() if v and v not in ("default", "paper") and Path(v).exists()
    }
    settings = replace(settings, **local)  # type: ignore[arg-type]
    # A run that failed before its first save holds nothing, so it must not stand in the way of the corrected command.
    return (_resume if Run.exists(folder) and Run.has_weights(folder) else _create)(folder, settings)


def _describe(corpora: list[Corpus]) -> list[dict[str, str]]:
    return [{"name": c.name, "source": c.source, "fingerprint": c.fingerprint} for c in corpora]


def _prompts(settings: Settings) -> dict[str, str]:
    return reachable_prompts(settings.action_space, load_prompts(settings.prompts))


def _create(folder: Path, settings: Settings) -> tuple[Run, World, list[Corpus]]:
    """Everything is loaded before anything is written, so a mistake leaves no half-made run."""
    if Run.has_weights(folder):
        raise UserError(f"{folder} holds weights but no {runs.CONFIG}. Restore that file, or use another --run-dir.")
    for part in (runs.REWARD_MODELS, runs.RESPONDER):
        if (folder / part).exists() and not Run.exists(folder):
            raise UserError(f"A run in {folder} would overwrite {folder / part}. Use a --run-dir of its own.")
    prompts = _prompts(settings)
    corpora = [load_corpus(data) for data in settings.data or (None,)]
    settings = replace(settings, data=tuple(corpus.source for corpus in corpora))

    def speaker(spec: str) -> Speaker:
        source = str(paths.SHIPPED_RESPONDER) if spec == "default" else spec
        model = load_model(source, settings, settings.device, precision=settings.precision)
        return Speaker(lambda: model, settings.drops_repeats(spec))

    speakers = {"responder": speaker(settings.responder)}
    speakers["user"] = (
        speakers["responder"] if settings.user in (None, settings.responder) else speaker(str(settings.user))
    )
    reward_models = paths.SHIPPED_REWARDS if settings.reward_models == "default" else Path(settings.reward_models)
    scorer = load_scorer(reward_models, str(pick_device(settings.device)))
    space = build_space(settings.action_space, prompts, lambda texts: scorer.encoder(texts)[0])
    observe = Observer.fit(scorer, _training_histories(corpora, settings.utterances))

    models = {
        role: {"revision": s.responder.revision, "precision": s.responder.precision} for role, s in speakers.items()
    }
    run = Run(folder, settings, _describe(corpora), models, {}, prompts, space.to_json(), observe.to_json())
    run.write_config()  # first, so that the copies are known to be the run's own
    runs.copy_files(reward_models, folder / runs.REWARD_MODELS)
    if "default" in (settings.responder, settings.user):
        runs.copy_files(paths.SHIPPED_RESPONDER, folder / runs.RESPONDER)
    run.weights = run.current_weights()
    run.write_config()
    agent = Agent(prompts, space, observe, speakers["responder"], HistoryReward(settings.reward, scorer))
    world = World(agent, SimulatedUser(speakers["user"]), agent.reward, settings.utterances)
    return run, world, corpora


def _training_histories(corpora: list[Corpus], utterances: int) -> list[History]:
    rng = random.Random(0)
    return [
        alternating(dialogue[: rng.randrange(1, min(len(dialogue), utterances) + 1, 2)])
        for dialogues in (corpus.dialogues("train") for corpus in corpora)
        for dialogue in rng.sample(dialogues, min(len(dialogues), OBSERVER_HISTORIES // len(corpora)))
    ]


def _resume(folder: Path, settings: Settings) -> tuple[Run, World, list[Corpus]]:
    run = Run.open(folder)
    # Data and prompts are compared by content, since their files may have moved.
    differences = [
        f"{flag(name)} is {getattr(settings, name)}, and the run has {stored}"
        for name, stored in asdict(run.settings).items()
        if name not in {*CHANGEABLE, "data", "prompts"} and getattr(settings, name) != stored
    ]
    current = run.current_weights()
    differences += [
        f"the weights of {flag(name)} have changed" for name in run.weights if current.get(name) != run.weights[name]
    ]
    file_is_gone = settings.prompts == run.settings.prompts and not Path(settings.prompts).is_file()
    if not file_is_gone and _prompts(settings) != run.prompts:
        differences.append(f"--prompts {settings.prompts} differs from the run's prompts")
    corpora = [] if differences else [load_corpus(data) for data in settings.data or run.settings.data]
    if corpora and [corpus.fingerprint for corpus in corpora] != [corpus["fingerprint"] for corpus in run.data]:
        differences.append(f"--data holds other dialogues than the run's ({', '.join(c['name'] for c in run.data)})")
    if differences:
        raise UserError(
            f"Cannot resume {folder}: {'; '.join(differences)}. To start a new run, give another --run-dir."
        )
    run.settings, run.data = replace(settings, data=tuple(corpus.source for corpus in corpora)), _describe(corpora)
    return run, World.from_run(run, settings.device, trained=False), corpora
