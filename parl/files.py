"""Reading text as people save it, and writing files that a crash cannot leave half done."""

import codecs
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from parl.errors import UserError


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16 with or without a byte-order mark, else Windows-1252; any line ending becomes a newline."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if utf16 else ("utf-8-sig", "cp1252"):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise UserError(f"{path} is not a text file. Save it as UTF-8.")


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    return [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]


def read_json_lines(path: Path) -> list[tuple[int, Any]]:
    records = []
    for number, line in read_lines(path):
        try:
            records.append((number, json.loads(line)))
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {number}: not valid JSON ({error.msg}). Mend or delete the line.") from error
    return records


def read_yaml(path: Path, typed: bool = False) -> Any:
    """YAML or JSON, with every value left as text unless `typed`."""
    try:
        return yaml.load(read_text(path), yaml.SafeLoader if typed else yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML or JSON: {' '.join(str(error).split())}") from error


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode("utf-8"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder. The system frees the lock when its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another process is writing to {folder}. Wait for it to end, or use another folder.") from None
    try:
        yield
    finally:
        lock.release()
