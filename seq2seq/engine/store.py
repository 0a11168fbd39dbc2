"""The weight cache: converted weights on disk, which are mapped into memory and shared between processes.

A file holds the arrays' bytes, each on a cache line; then an index as JSON; then the index's offset and a checksum of
everything before the checksum. It is written under another name and renamed, so a reader sees all of it or none.
"""

import errno
import json
import logging
import mmap
import os
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import xxhash
from filelock import FileLock

from seq2seq.engine.vectors import CACHE_LINE

log = logging.getLogger(__name__)

FOLDER_VARIABLE = "PARL_CACHE_DIR"
MAX_BYTES = 20 * 10**9  # beyond this, the files that were used longest ago are removed

NamedArrays = Iterable[tuple[str, np.ndarray]]

_SUFFIX = ".weights"
_UNFINISHED = "unfinished"  # only the lock's holder writes it, so the next one replaces what a killed process left
_NUMBER = struct.Struct("<Q")
_CHECKED_AT_ONCE = 2**26  # bytes


def cache_folder() -> Path:
    """Return the folder of the weight cache, which may not exist yet."""
    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("parl")).expanduser() / "weights"


def cached_arrays(name: str, convert: Callable[[], NamedArrays], size: int) -> dict[str, np.ndarray]:
    """Return the arrays stored under `name`. If they are missing or damaged, store what `convert` gives first.

    `size` is about the bytes that they take. Where they cannot be stored, they are kept in memory, with a notice.
    """
    path = cache_folder() / (name + _SUFFIX)
    arrays = _read(path)
    if arrays is not None:
        return arrays
    try:
        return _fill(path, convert, size)
    except OSError as error:
        log.warning(
            "Cannot keep the converted weights in %s (%s), so each start converts them again. %s names another folder.",
            path.parent,
            error.strerror or error,
            FOLDER_VARIABLE,
        )
    return dict(convert())


def _fill(path: Path, convert: Callable[[], NamedArrays], size: int) -> dict[str, np.ndarray]:
    folder = path.parent
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        arrays = _read(path)  # another process may have written it meanwhile
        if arrays is not None:
            return arrays
        if path.exists():
            log.warning("%s is damaged: converting the weights again.", path)
            path.unlink()
        unfinished = folder / _UNFINISHED
        unfinished.unlink(missing_ok=True)
        _make_room(folder, size)
        try:
            with unfinished.open("wb") as file:
                file.writelines(_with_checksum(_pieces(convert())))
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
        arrays = _read(path)
    if arrays is None:
        raise OSError(errno.EIO, "they do not read back as they were written")
    return arrays


def _make_room(folder: Path, size: int) -> None:
    """Remove the files that were used longest ago until `size` more bytes keep within MAX_BYTES."""
    total = size
    for path in sorted(folder.glob("*" + _SUFFIX), key=lambda path: path.stat().st_mtime, reverse=True):
        total += path.stat().st_size
        if total > MAX_BYTES:
            with suppress(PermissionError):  # Windows keeps a file that is in use
                path.unlink()
    if shutil.disk_usage(folder).free < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _pieces(arrays: NamedArrays) -> Iterator[bytes | memoryview]:
    """A file's content, up to its checksum."""
    index = {}
    offset = 0
    for name, array in arrays:
        index[name] = {"offset": offset, "dtype": array.dtype.str, "shape": array.shape}
        padding = bytes(-array.nbytes % CACHE_LINE)
        yield array.reshape(-1).view(np.uint8).data
        yield padding
        offset += array.nbytes + len(padding)
    yield json.dumps(index).encode()
    yield _NUMBER.pack(offset)


def _with_checksum(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    checksum = xxhash.xxh3_64()
    for piece in pieces:
        checksum.update(piece)
        yield piece
    yield _NUMBER.pack(checksum.intdigest())


def _read(path: Path) -> dict[str, np.ndarray] | None:
    """The file's arrays, which are read-only; None if it is missing or damaged."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return None
    _advise(content, "MADV_HUGEPAGE", 0, len(content))
    if not _is_whole(content):
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as used
    index_end = len(content) - 2 * _NUMBER.size
    (index_start,) = _NUMBER.unpack_from(content, index_end)
    index = json.loads(content[index_start:index_end])
    return {name: np.ndarray(buffer=content, **place) for name, place in index.items()}


def _is_whole(content: mmap.mmap) -> bool:
    end = len(content) - _NUMBER.size
    if end < _NUMBER.size:
        return False
    checksum = xxhash.xxh3_64()
    for start in range(0, end, _CHECKED_AT_ONCE):
        length = min(_CHECKED_AT_ONCE, end - start)
        checksum.update(memoryview(content)[start : start + length])
        _advise(content, "MADV_DONTNEED", start, length)  # most of the embeddings are never read again
    return _NUMBER.pack(checksum.intdigest()) == content[end:]


def _advise(content: mmap.mmap, advice: str, start: int, length: int) -> None:
    """Give the system a hint about the pages, if it knows that hint."""
    with suppress(AttributeError, OSError):
        content.madvise(getattr(mmap, advice), start, length)
