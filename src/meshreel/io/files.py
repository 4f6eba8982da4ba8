"""Writing that never harms what is already there: results are made aside, and moved into place when whole."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from meshreel.errors import MeshreelError


@contextmanager
def writing(label: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        blocked = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "a file stands where a folder is needed" if blocked else error.strerror or error
        raise MeshreelError(f"Cannot write {label}: {cause}.") from error


@contextmanager
def staging(folder: Path, label: object) -> Iterator[Path]:
    """A temporary folder whose files move into `folder` if the block succeeds. Entering tests that it can."""
    with writing(label):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".meshreel-", dir=folder) as aside:
            yield Path(aside)
            for made in sorted(Path(aside).iterdir()):
                made.replace(folder / made.name)


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Files are compared by identity, which no link, spelling or case of letters changes."""
    if (identity := file_identity(path)) and identity in map(file_identity, inputs):
        raise MeshreelError(f"Cannot write {path}: it would replace a file that this run reads. Give another name.")


def file_identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.expanduser().resolve().stat()
    except (OSError, ValueError, RuntimeError):  # no such file, or no name of one
        return None
    return status.st_dev, status.st_ino


def check_writable(path: Path) -> None:
    """For a file that is written only after long work."""
    target = path.expanduser().resolve()
    with staging(target.parent, path):
        _refuse_folder(target, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` if the block succeeds."""
    target = path.expanduser().resolve()
    with staging(target.parent, path) as aside:
        _refuse_folder(target, path)
        (aside / target.name).touch()
        yield aside / target.name


def check_name(path: Path) -> None:
    """Raises the OSError of a name that no file can have, which `exists` and `is_dir` pass over."""
    with suppress(FileNotFoundError):
        path.stat()


def _refuse_folder(target: Path, label: object) -> None:
    check_name(target)
    if target.is_dir():
        raise MeshreelError(f"Cannot write {label}: it is a folder.")
