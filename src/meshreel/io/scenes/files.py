"""Opening a file, and the others that a scene names: buffers, materials and textures."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from meshreel.config import limits
from meshreel.errors import MeshreelError

# True while a scene from someone else is read: it may then name only files in its own folder.
CONFINED = ContextVar("confined", default=False)
# Some programs end a text with a NUL, as ZBrush does, or with the end-of-file mark of DOS.
TEXT_PADDING = b"\0\x1a \t\r\n"
_NOTED: ContextVar[list[Path]] = ContextVar("noted")
_URL = re.compile(r"[A-Za-z][\w+.-]+:|//")
_PICTURES = (".png", ".jpg", ".jpeg", ".tga", ".tif", ".tiff", ".bmp", ".webp", ".dds")


class MissingFileError(MeshreelError):
    """A file that a scene names cannot be had, though nothing is damaged."""


@contextmanager
def noting_files() -> Iterator[list[Path]]:
    """Collects the files that readers open or come across, so that no output replaces one."""
    before = _NOTED.set([])
    try:
        yield _NOTED.get()
    finally:
        _NOTED.reset(before)


def note_file(path: Path) -> None:
    _NOTED.get([]).append(path.absolute())


def note_beside(scene: Path, name: str) -> None:
    """A file that the scene names, whether or not it is ever read: where it is, or else where it is said to be."""
    if places := _places(scene, name, CONFINED.get()):
        note_file(next(filter(os.path.isfile, places), places[0]))


def _places(scene: Path, name: str, confined: bool) -> list[Path]:
    """The name unescaped, as it stands, and without its folders, which are often another machine's."""
    plain = _unescaped(name)
    if _URL.match(plain) or "\0" in plain:
        return []
    spellings = [] if confined else [plain, name]
    places = [scene.parent / spelling for spelling in (*spellings, PurePosixPath(plain).name)]
    if confined or not plain.lower().endswith(_PICTURES) or any(map(os.path.isfile, places)):
        return places
    return places + _pictures_nearby(scene, PurePosixPath(plain).name)


def _pictures_nearby(scene: Path, name: str) -> list[Path]:
    """Downloads keep them in `textures`, beside the scene or its folder, and may change case, spaces and `.jpg`."""

    def plain(name: str) -> str:
        return name.casefold().replace(" ", "_").replace(".jpeg", ".jpg")

    home = scene.absolute().parent
    named = (folder for parent in (home, home.parent) for folder in parent.glob("textures", case_sensitive=False))
    folders = [home, scene.with_suffix(".fbm"), *named]
    return [file for folder in folders for file in sorted(folder.glob("*")) if plain(file.name) == plain(name)]


def _unescaped(name: str) -> str:
    return unquote(name).replace("\\", "/")


def read_beside(scene: Path, name: str, kind: str, most: int = limits.FILE_BYTES, confined: bool = False) -> bytes:
    plain = _unescaped(name)
    if _URL.match(plain):
        raise MissingFileError(f"Its {kind} is at {name!r}, and meshreel opens no URL. Keep that file beside it.")
    for path in filter(os.path.isfile, _places(scene, name, confined or CONFINED.get())):
        note_file(path)
        with path.open("rb") as file:
            return file.read(min(most, path.stat().st_size))
    raise MissingFileError(
        f"Its {kind} {plain!r} is missing. Keep that file beside it, or export one file with all in it."
    )


def check_file(path: Path) -> bytes:
    """Name the ways in which a file of any format commonly fails to arrive. Returns its first bytes."""
    if not path.is_file():
        raise MeshreelError("It is a folder, not a file." if path.is_dir() else "There is no such file.")
    note_file(path)
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise MeshreelError("The file is empty. Copy or export it again.")
    if start.startswith(b"version https://git-lfs"):
        raise MeshreelError("It is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    # Blender and USD read caches of any size frame by frame. The other formats are read whole.
    if path.stat().st_size > limits.FILE_BYTES and not path.suffix.lower().startswith((".abc", ".blend", ".usd")):
        raise MeshreelError(f"It is over the limit of {limits.FILE_BYTES / 1e9:g} GB. Simplify it.")
    return start
