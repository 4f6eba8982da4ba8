"""The one error that meshreel raises for input that it cannot use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class MeshreelError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy in one or two lines."""


def require(module: str, purpose: str, extra: str) -> None:
    """Name the command that installs an optional library, if it is missing."""
    if find_spec(module) is None:
        from importlib.metadata import requires

        packages = [text.partition(";")[0].strip() for text in requires("meshreel") or () if f"'{extra}'" in text]
        quoted = " ".join(f'"{package}"' for package in packages)
        raise MeshreelError(f"{purpose} needs the [{extra}] extra. Run: pip install {quoted}")


@contextmanager
def errors_of(file: object) -> Iterator[None]:
    """Puts the file's name before whatever stops it from being read."""
    try:
        yield
    except MeshreelError as error:
        raise MeshreelError(f"{file}: {error}") from error
    except OSError as error:
        raise MeshreelError(f"{file}: It cannot be read: {error.strerror or error}.") from error
