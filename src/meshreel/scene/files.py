"""Opening a file, and the others that a scene names: buffers, materials and textures."""

import re
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from meshreel import limits
from meshreel.errors import MeshreelError

# True while a scene from someone else is read: it may then name only files in its own folder.
CONFINED = ContextVar("confined", default=False)


def read_beside(scene: Path, name: str, kind: str, most: int = limits.FILE_BYTES, confined: bool = False) -> bytes:
    """Tries the name unescaped, as it stands, and without its folders, which are often another machine's."""
    plain = unquote(name).replace("\\", "/")
    if re.match(r"[A-Za-z][\w+.-]+:|//", plain):
        raise MeshreelError(f"Its {kind} is at {name!r}, and meshreel opens no URL. Keep that file beside it.")
    for candidate in ([] if confined or CONFINED.get() else [plain, name]) + [PurePosixPath(plain).name]:
        if (path := scene.parent / candidate).is_file():
            with path.open("rb") as file:
                return file.read(min(most, path.stat().st_size))
    raise MeshreelError(
        f"Its {kind} {plain!r} is missing. Keep that file beside it, or export one file with all in it."
    )


def check_file(path: Path) -> bytes:
    """Name the ways in which a file of any format commonly fails to arrive. Returns its first bytes."""
    if not path.is_file():
        raise MeshreelError("It is a folder, not a file." if path.is_dir() else "There is no such file.")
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
