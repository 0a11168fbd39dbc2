"""The bandit as a learner of the training loop, for `parl train --from-decisions`."""

from collections.abc import Sequence

import numpy as np

from parl.agent.policy import Policy
from parl.core.seeds import derive
from parl.learners.bandit import Bandit
from parl.learners.learner import Problem
from parl.learners.logged import Examples, fit_bandit
from parl.prompts.sets import NONE
from parl.simulation.batch import SiblingGroup
from parl.storage.tensors import Tensors


class LogLearner:
    """Fits the bandit afresh to each step's groups, which are a whole log in order of time. It starts from `none`."""

    def __init__(self, problem: Problem, minimise: bool) -> None:
        self.timesteps = 0
        self._problem = problem
        self._minimise = minimise
        self._none = problem.space.names.index(NONE)
        self._bandit = Bandit.untrained(len(problem.space.names))

    def act(self, observations: np.ndarray) -> np.ndarray:
        """Return the points of prompts that are drawn by the bandit's probabilities."""
        rng = np.random.default_rng(derive(self._problem.seed, self.timesteps))
        chances = self._bandit.probabilities(observations, np.full(len(observations), self._none))
        return self._problem.space.points[rng.multinomial(1, chances).argmax(1)]

    def update(self, groups: Sequence[SiblingGroup]) -> None:
        """Fit to the one prompt that was sent in each group."""
        space = self._problem.space
        order = np.arange(len(groups))
        examples = Examples(
            ids=list(map(str, order)),
            times=order,
            embeddings=np.stack([group.observation for group in groups]),
            prompts=space.indices(np.stack([group.actions[0] for group in groups])),
            preferred=np.full(len(groups), self._none),
            outcomes=np.array([group.rewards[0] for group in groups]),
            weights=np.array([group.weight for group in groups]),
        )
        self._bandit = fit_bandit(examples, len(space.names), self._minimise, self._problem.seed)
        self.timesteps += len(groups)

    def export(self) -> Policy:
        """Return the linear policy that sends the prompt with the best expected outcome."""
        space = self._problem.space
        if self._bandit.is_trained:
            weight, bias = self._bandit.linear_scores(self._none)
        else:
            weight = np.zeros((len(space.names), self._problem.observation_size), np.float32)
            bias = np.eye(len(space.names), dtype=np.float32)[self._none]
        return Policy({"scores.weight": weight, "scores.bias": bias}, space)

    def behaviour(self) -> Tensors | None:
        """Return the policy's tensors, once it has learnt anything."""
        return self.export().tensors if self._bandit.is_trained else None

    def figures(self) -> dict[str, float]:
        """Return the number of the message's coordinates that the fit uses."""
        return {"train/coordinates": len(self._bandit.axes)}

    def state(self) -> Tensors:
        """Return the bandit and the timesteps. No example is kept, so a run holds nothing of any one user's."""
        return self._bandit.tensors() | {"counters": np.array([self.timesteps])}

    def restore(self, tensors: Tensors) -> None:
        """Go on from what `state` gave."""
        self._bandit = Bandit.from_tensors(tensors)
        self.timesteps = int(tensors["counters"][0])
