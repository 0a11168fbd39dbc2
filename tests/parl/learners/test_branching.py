"""The SAC that learns from siblings, on groups that are made by hand."""

import numpy as np
import pytest

from parl.learners import Problem, make_learner
from parl.prompts.spaces import build_space
from parl.runs.settings import LearnerSettings
from parl.simulation.batch import SiblingGroup

SPACE = build_space("embedding", {"low": "Low.", "middle": "Middle.", "high": "High."}, lambda _: np.eye(3))


def group_at(level):
    """The middle prompt pays only in a band that is narrower than the default noise."""
    rewards = np.array([level < -0.3, abs(level) <= 0.3, level > 0.3], float)
    observation = np.array([level], np.float32)
    return SiblingGroup(observation, SPACE.points, rewards, observation[None], np.ones(3, bool))


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "is_found"), [(0.05, True), (1.0, False)])
def test_only_with_little_critic_noise_does_it_find_a_narrow_band(noise, is_found):
    settings = LearnerSettings(branches=3, batch_size=64, updates_per_state=5, learning_starts=0, critic_noise=noise)
    learner = make_learner(settings, Problem(SPACE, observation_size=1, branches=3, seed=0))
    learner.update(list(map(group_at, np.linspace(-2, 2, settings.envs))))
    (chosen,) = SPACE.indices(learner.export()(np.zeros((1, 1), np.float32)))
    assert (SPACE.names[chosen] == "middle") == is_found
