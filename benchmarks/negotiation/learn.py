"""Three learners on the same experience, in which every prompt was tried at every state.

Both sides say their moves in fixed sentences here, which affords far more states than the model would.

python -m benchmarks.negotiation.learn savedmodels/negotiation-study
"""

from dataclasses import replace
from pathlib import Path

import tyro

from parl.core.specs import NEGOTIATION
from parl.learners import Learner, Problem, make_learner
from parl.runs.arguments import read_arguments
from parl.runs.exporting import export_agent
from parl.runs.folder import Run
from parl.runs.preparing import access_for, prepare
from parl.runs.resuming import settings_for
from parl.simulation.batch import DialogueBatch
from parl.storage import layout
from parl.storage.tensors import write_tensors

from .partners import in_plain_words

POLICY = "look-ahead"
# Picked on validation scenarios.
SETTINGS = {"total_timesteps": 80_000, "critic_noise": 0.15, "updates_per_state": 0.125, "batch_size": 128}
# Each baseline's changes to the policy's settings.
BASELINES: dict[str, dict[str, object]] = {"no look-ahead": {"gamma": 0.0}, "ridge": {"learner": "ridge", "gamma": 0.0}}


def main(folder: Path, /) -> None:
    """Write each learner's agent into a folder of its name."""
    home = folder / POLICY
    settings = settings_for(home, read_arguments({"task": NEGOTIATION, **SETTINGS}))
    prepared = prepare(home, settings, access_for(home, settings))
    world = in_plain_words(prepared.parts.world)
    problem = Problem(world.agent.space, world.agent.observe.size, settings.learner.branches, settings.seed)
    batch = DialogueBatch(world, prepared.starts("train"), settings.learner.envs, settings.seed, problem.branches)

    policy = make_learner(settings.learner, problem)
    steps = []
    while policy.timesteps < settings.budget.total_timesteps:
        steps.append(batch.collect(policy.act, policy.timesteps).groups)
        policy.update(steps[-1])
    _write_policy(prepared.run, policy)

    for name, changes in BASELINES.items():
        export_agent(home, folder / name)
        run = Run.open(folder / name)
        run = replace(run, settings=run.settings.changed(**changes))
        run.write_config()
        baseline = make_learner(run.settings.learner, problem)
        all_at_once = [[group for step in steps for group in step]]  # ridge fits anew at each update
        for groups in steps if run.settings.learner.is_sac else all_at_once:
            baseline.update(groups)
        _write_policy(run, baseline)


def _write_policy(run: Run, learner: Learner) -> None:
    write_tensors(run.folder / layout.POLICY, learner.export().tensors)


if __name__ == "__main__":
    tyro.cli(main)
