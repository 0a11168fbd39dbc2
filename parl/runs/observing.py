"""Fitting a new run's observation to the dialogues that it will meet."""

import logging
import random
from collections.abc import Sequence

from parl.agent.features import Features, unfitted_features
from parl.agent.observation import Observer
from parl.core.history import History, alternating
from parl.core.seeds import derive
from parl.corpora.loading import Corpus
from parl.rewards.term import Need
from parl.runs.scoring import RewardLoader
from parl.runs.settings import Settings
from parl.simulation.playing import follow_chance, play_out
from parl.simulation.world import World
from parl.tasks.checker import opening_of
from parl.tasks.guarded import GuardedTask
from reward_models.encoder import Memory

log = logging.getLogger(__name__)

OBSERVER_HISTORIES = 600  # that the observation's axes and scale are fitted to
OBSERVER_DIALOGUES = 32  # that a goal task plays for that purpose, having no corpus


def new_features(settings: Settings, task: GuardedTask, rewards: RewardLoader) -> Features:
    """Return what a new run's observation is made from."""
    if settings.uses_scorer and settings.models.observation != "plain" and not task.has_goal:
        return task.fitted_features(rewards.scorer())
    return unfitted_features(settings.models.observation, Memory(rewards.encoder()))


def first_observer(settings: Settings, task: GuardedTask, features: Features, corpora: Sequence[Corpus]) -> Observer:
    """Return the observer that suits the corpora. A goal task's is a stand-in until there are models to play with."""
    if task.has_goal:
        case = task.cases("train")[0]
        return Observer.fit(features, [opening_of(case)], True, task, [case.agent])
    histories = _training_histories(corpora, settings.models.utterances)
    return Observer.fit(features, histories, counts_turns=Need.WHOLE_DIALOGUE in settings.reward.needs)


def observer_from_play(world: World, features: Features, seed: int) -> Observer:
    """Return the observer that suits a goal task's dialogues, as they go under random prompts."""
    cases = world.task.cases("train")[:OBSERVER_DIALOGUES]
    log.info("Playing %d dialogues with random prompts, to fit the observation to them.", len(cases))
    states = [turn.episode for turn in play_out(world, cases, follow_chance(world), derive(seed, "observer"))]
    histories = [state.history for state in states]
    return Observer.fit(features, histories, True, world.task, [state.facts for state in states])


def _training_histories(corpora: Sequence[Corpus], utterances: int) -> list[History]:
    """Return the starts of some training dialogues, each cut after one of the user's turns."""
    rng = random.Random(0)
    histories = []
    for corpus in corpora:
        dialogues = corpus.dialogues("train")
        for dialogue in rng.sample(dialogues, min(len(dialogues), OBSERVER_HISTORIES // len(corpora))):
            length = rng.randrange(1, min(len(dialogue), utterances) + 1, 2)
            histories.append(alternating(dialogue[:length]))
    return histories
