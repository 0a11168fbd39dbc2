"""Copy what an agent needs out of a run: no checkpoint, logs or corpus text, and no corpus's path.

python -m parl.sac.export RUN_DIR TARGET
"""

from dataclasses import replace
from pathlib import Path

import tyro

from parl import runs
from parl.cli import command
from parl.runs import Run


def export(run_dir: Path, target: Path, /) -> None:
    """Copy the agent in RUN_DIR to TARGET, replacing any agent there."""
    run = Run.open(run_dir)
    runs.write_tensors(target / runs.POLICY, run.read_policy())
    for part in (runs.RESPONDER, runs.REWARD_MODELS):
        if (run_dir / part).is_dir():
            runs.copy_files(run_dir / part, target / part)
    settings = replace(run.settings, data=tuple(corpus["name"] for corpus in run.data))
    data = [corpus | {"source": corpus["name"]} for corpus in run.data]
    replace(run, folder=target, settings=settings, data=data).write_config()


if __name__ == "__main__":
    with command():
        tyro.cli(export)
