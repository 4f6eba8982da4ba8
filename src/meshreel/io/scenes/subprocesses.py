"""Starts the readers that run in a child process."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from meshreel.errors import MeshreelError, require
from meshreel.io.scenes.files import CONFINED
from meshreel.io.scenes.recorded import recorded, recording_limits, unwritable
from meshreel.io.scenes.recorders.recording import CANNOT_WRITE, INDEX
from meshreel.scene.assets import Asset
from meshreel.scene.names import find_name
from meshreel.scene.scene import SceneObject

# The folder of the recorders comes as an argument, so that no path is ever read as code.
_START = (
    "import sys; sys.path.append(sys.argv[-4]); "
    "from recorders.recording import serve; from recorders.{} import record; serve(record)"
)
_BLENDER_HOMES = (
    "/Applications/Blender*.app/Contents/MacOS/Blender",
    "/Program Files/Blender Foundation/*/blender.exe",
)


def read_fbx(path: Path) -> Asset:
    require("ufbx", "Reading FBX", "fbx")
    return _record(path, _python(sys.executable, "fbx"))


def read_usd(path: Path) -> Asset:
    require("pxr", "Reading USD", "usd")
    return _record(path, _python(sys.executable, "usd") + ["confined"] * CONFINED.get())


def read_blend(path: Path, wanted: Sequence[str]) -> Asset:
    """Only the wanted clips get tracks, since Blender must play each one to give its meshes."""
    asset = read_with_blender(path, wanted=wanted)
    exact = [find_name(name, [clip.name for clip in asset.clips], "clip") for name in wanted]
    if exact != list(wanted):
        asset = read_with_blender(path, wanted=exact)
    return replace(asset, bake=partial(_baked_objects, path.absolute(), exact))


def _baked_objects(path: Path, wanted: Sequence[str]) -> Sequence[SceneObject]:
    return read_with_blender(path, "blender_colours", wanted).objects


def read_with_blender(path: Path, recorder: str = "blender", wanted: Sequence[str] = ()) -> Asset:
    if path.suffix.lower() == ".abc":
        with path.open("rb") as file:
            if file.read(5) != b"Ogawa":  # Blender would import nothing, without an error
                raise MeshreelError("It is not an Alembic file in the Ogawa format. Export it again.")
    program = find_blender()
    if Path(program).name.lower().startswith("python"):
        return _record(path, _python(program, recorder), wanted)
    flags = ["--background", "--factory-startup", "--disable-autoexec", "-noaudio"]  # factory settings are offline
    return _record(path, [program, *flags, "--python-expr", _START.format(recorder), "--"], wanted)


def find_blender() -> str:
    """Blender, or a Python that has `bpy`."""
    if named := os.environ.get("MESHREEL_BLENDER"):
        if not (program := shutil.which(named)):
            raise MeshreelError(f"MESHREEL_BLENDER is {named!r}, which is not a program. Set it to Blender's path.")
        return program
    if importlib.util.find_spec("bpy"):
        return sys.executable
    installed = [str(path) for home in _BLENDER_HOMES for path in sorted(Path("/").glob(home[1:]))]
    if program := shutil.which("blender") or next(reversed(installed), None):
        return program
    raise MeshreelError(
        "Reading it needs Blender 4.2 or later, which was not found.\n"
        "Install Blender and set MESHREEL_BLENDER to its path, or run `pip install bpy`."
    )


def _python(program: str, recorder: str) -> list[str]:
    # -P keeps the current folder, which may be a downloaded scene's, off the import path.
    return [program, "-P", "-c", _START.format(recorder)]


def _record(path: Path, command: list[str], wanted: Sequence[str] = ()) -> Asset:
    def run(folder: Path) -> None:
        arguments = [Path(__file__).parent, path.absolute(), folder, json.dumps([recording_limits(), wanted])]
        child = subprocess.run([*command, *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True)
        last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if child.returncode == CANNOT_WRITE:
            raise unwritable(last)
        if os.name == "posix" and child.returncode == -signal.SIGKILL:
            raise MeshreelError("Its reader was killed, as happens when memory runs out. Free some, or simplify it.")
        if not (folder / INDEX).exists():
            raise MeshreelError(f"Its reader stopped with status {child.returncode}, so it may be damaged. {last:.200}")

    return recorded(run, path)
