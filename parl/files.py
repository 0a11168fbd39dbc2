"""Writing files so that a crash cannot leave one half done."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from parl.errors import UserError


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(content)
        _put_in_place(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode("utf-8", "backslashreplace"))  # a lone surrogate becomes JSON's own escape


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A place for a library to save a model in. Its files then move to `folder`, the weights last."""
    staging = folder / "model.partial"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        for file in sorted(staging.iterdir(), key=lambda file: file.suffix == ".safetensors"):
            if file.name != "README.md":  # peft's empty form
                _put_in_place(file, folder / file.name)
    except SafetensorError as error:
        raise OSError(f"Cannot write to {folder}: {error}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _put_in_place(written: Path, path: Path) -> None:
    with written.open("rb+") as file:
        os.fsync(file.fileno())
    written.replace(path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder. The system frees the lock when its holder dies."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(f"Another process is writing to {folder}. Wait for it to end, or use another folder.") from None
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Use another folder, or a copy of this."
        ) from error
    try:
        yield
    finally:
        lock.release()
