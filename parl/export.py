"""Copy just the agent out of a run: no checkpoint, logs or corpus text, and no corpus's path."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import tyro

from parl import runs
from parl.cli import command
from parl.errors import UserError
from parl.runs import Run
from parl.tensors import write_tensors


def export(run_dir: Path, target: Path, /) -> None:
    """Copy the agent in RUN_DIR to TARGET, replacing any agent there. Only an adapter is copied as the responder."""
    run = Run.open(run_dir)
    if target.resolve() == run_dir.resolve() or (target / runs.CHECKPOINT).exists():
        raise UserError(f"{target} holds a run, which this would overwrite. Give another folder.")
    if Run.exists(target):
        Run.open(target)  # its config.json may be another program's
    write_tensors(target / runs.POLICY, run.read_policy())
    runs.copy_files(run_dir / runs.REWARD_MODELS, target / runs.REWARD_MODELS)
    settings = replace(run.settings, data=tuple(corpus["name"] for corpus in run.data), reward_models="default")
    responder = Path(run.model_spec(settings.responder))
    if (responder / "adapter_config.json").is_file() and settings.user in (None, settings.responder):
        runs.copy_files(responder, target / runs.RESPONDER)
        # Left unset, these two would follow the new name.
        settings = replace(settings, max_new_tokens=settings.reply_tokens, repeat_penalty=settings.penalty)
        settings = replace(settings, responder="default", user=None)
    elif (run_dir / runs.RESPONDER).is_dir():
        runs.copy_files(run_dir / runs.RESPONDER, target / runs.RESPONDER)
    data = [corpus | {"source": corpus["name"]} for corpus in run.data]
    exported = replace(run, folder=target, settings=settings, data=data)
    replace(exported, weights=exported.current_weights()).write_config()
    print(f"The agent is in {target}.")


@command()
def main(argv: Sequence[str] | None = None) -> None:
    tyro.cli(export, args=argv, prog="parl export")


if __name__ == "__main__":
    main()
