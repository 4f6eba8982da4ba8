"""Charts and keyframes kept between runs, where only the user can read them. A cache that fails only costs time."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import safetensors.numpy
from numpy.typing import NDArray

log = logging.getLogger(__name__)

# Past either limit, for one kind, the files that have gone unused for longest are deleted.
MOST_BYTES = 500_000_000
MOST_FILES = 500
_DIGEST_BYTES = 32


def load(key: str, kind: str = "charts") -> dict[str, NDArray[Any]] | None:
    path = _folder(kind) / f"{key}.{kind}"
    try:
        data = path.read_bytes()
    except OSError:
        return None
    if data[:_DIGEST_BYTES] != _digest(key, data[_DIGEST_BYTES:]):
        return None
    with suppress(OSError):
        os.utime(path)
    return safetensors.numpy.load(data[_DIGEST_BYTES:])


def save(key: str, arrays: Mapping[str, NDArray[Any]], kind: str = "charts") -> None:
    data = safetensors.numpy.save(dict(arrays))
    if _DIGEST_BYTES + len(data) > MOST_BYTES:
        return
    folder = _folder(kind)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_room(folder, _DIGEST_BYTES + len(data))
        # Private from the start. With the suffix, the file of a run that is killed is deleted in its turn.
        handle, partial = tempfile.mkstemp(f".{kind}", dir=folder)
        try:
            with os.fdopen(handle, "wb") as file:
                file.writelines([_digest(key, data), data])
            Path(partial).replace(folder / f"{key}.{kind}")
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        log.info("The %s are not kept for the next run: %s. Set MESHREEL_CACHE to a folder with room.", kind, error)


@cache
def code_digest() -> bytes:
    """Changes with any of meshreel's own source files."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))).digest()


def _folder(kind: str) -> Path:
    root = os.environ.get("MESHREEL_CACHE") or platformdirs.user_cache_dir("meshreel", appauthor=False)
    return Path(os.path.expanduser(root), kind)  # noqa: PTH111 (Path's raises for a user without a home)


def _digest(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _make_room(folder: Path, size: int) -> None:
    files = {}
    for path in folder.glob(f"*.{folder.name}"):
        with suppress(FileNotFoundError):  # another run was quicker
            files[path] = path.stat()
    for count, path in enumerate(sorted(files, key=lambda path: -files[path].st_mtime_ns), 2):
        size += files[path].st_size
        if size > MOST_BYTES or count > MOST_FILES:
            path.unlink(missing_ok=True)
