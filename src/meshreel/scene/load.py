"""Opens a scene by its name, with the reader for its format."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from meshreel.errors import MeshreelError
from meshreel.scene.examples import EXAMPLES
from meshreel.scene.gltf.reader import read_gltf
from meshreel.scene.names import find_name
from meshreel.scene.scene import Scene

READERS: dict[str, Callable[[Path, Sequence[str]], Scene]] = {".glb": read_gltf, ".gltf": read_gltf}
EXAMPLE = "example:"


def load_scene(source: str | os.PathLike[str], *, clip: str | Sequence[str] | None = None) -> Scene:
    """Read a scene file, or make a shipped example such as `example:walk`. `clip` names one clip or several."""
    scene = read_scene(source, [clip] if isinstance(clip, str) else list(clip or ()))
    if not scene.objects:
        raise MeshreelError(f"{source}: It has no mesh with triangles. Export it with its meshes included.")
    return scene


def read_scene(source: str | os.PathLike[str], clips: Sequence[str] = ()) -> Scene:
    """Like `load_scene`, but a file may hold only cameras."""
    try:
        if str(source).startswith(EXAMPLE):
            scene = EXAMPLES[find_name(str(source).removeprefix(EXAMPLE), list(EXAMPLES), "example")]()
            for clip in clips:
                find_name(clip, list(scene.clips), "clip")
            return scene
        path = Path(source).expanduser()
        check_file(path)
        if path.suffix.lower() not in READERS:
            raise MeshreelError("meshreel reads .glb and .gltf scenes. Export it as glTF 2.0.")
        return READERS[path.suffix.lower()](path, clips)
    except MeshreelError as error:
        raise MeshreelError(f"{source}: {error}") from error
    except OSError as error:
        raise MeshreelError(f"{source}: It cannot be read: {error.strerror}.") from error


def check_file(path: Path) -> None:
    """Name the ways in which a file of any format commonly fails to arrive."""
    if not path.is_file():
        raise MeshreelError("It is a folder, not a file." if path.is_dir() else "There is no such file.")
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise MeshreelError("The file is empty. Copy or export it again.")
    if start.startswith(b"version https://git-lfs"):
        raise MeshreelError("It is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
