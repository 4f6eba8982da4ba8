"""Finds the files of a numbered sequence, and plays them one to a frame."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from meshreel.config.options import DEFAULT_FPS
from meshreel.errors import MeshreelError
from meshreel.io.scenes.files import check_file
from meshreel.io.scenes.obj import read_obj
from meshreel.io.scenes.ply import read_ply
from meshreel.io.scenes.recorded import recorded, recording_limits
from meshreel.io.scenes.recorders.recording import Z_UP, Recording, Surface
from meshreel.io.scenes.stl import read_stl
from meshreel.scene.assets import Asset
from meshreel.scene.names import listing
from meshreel.scene.rig import Rig

log = logging.getLogger(__name__)

READERS = {".obj": read_obj, ".ply": read_ply, ".stl": read_stl}
PLACEHOLDER = re.compile(r"#+|\*|%0?\d*d|\$F\d?")
# A model stands on a plane if its lowest point is within this share of its height from it.
STANDING = 0.01
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")


def find_sequence(path: Path) -> tuple[list[Path], int]:
    """The numbered files of a folder, or of a name such as `walk_####.obj`, in order, and the first one's number."""
    if path.is_dir():
        folder, pattern = path, _NUMBERED
    else:
        *_, place = PLACEHOLDER.finditer(path.name)
        before, after = map(re.escape, (path.name[: place.start()], path.name[place.end() :]))
        anything = ".*?" * (place[0] == "*")
        folder, pattern = path.parent, re.compile(rf"({before}{anything})(\d+)({after})", re.IGNORECASE)
    groups: dict[str, list[tuple[int, Path]]] = {}
    for file in folder.iterdir():
        # macOS leaves a hidden ._ file beside each file on other disks.
        if (
            file.suffix.lower() in READERS
            and not file.name.startswith("._")
            and (match := pattern.fullmatch(file.name))
        ):
            groups.setdefault(f"{match[1]}####{match[3].lower()}", []).append((int(match[2]), file))
    if not groups:
        what = "It is a folder without" if path.is_dir() else "There is no such file, and it matches no"
        raise MeshreelError(f"{what} numbered OBJ, PLY or STL files.")
    if len(groups) > 1:
        raise MeshreelError(f"It holds several sequences. Name one of {listing(sorted(groups))}.")
    numbers, files = zip(*sorted(*groups.values()), strict=True)
    gaps = np.diff(numbers)
    if not gaps.all():
        raise MeshreelError(f"Two of its files have the number {numbers[gaps.argmin()]}. Remove one.")
    if len(set(gaps)) > 1:
        last = int((gaps > gaps.min()).argmax())
        raise MeshreelError(
            f"Its numbers skip from {files[last].name} to {files[last + 1].name}, so the motion would jump.\n"
            "Export the missing frames, or renumber the files evenly."
        )
    if gaps.max(initial=1) > 1:
        log.info("The numbers in %s go up by %d. Its files play one to a frame, at the rate of --fps.", path, gaps[0])
    return list(files), numbers[0]


def read_still(path: Path) -> Asset:
    if match := _NUMBERED.fullmatch(path.name):
        following = f"{match[1]}{int(match[2]) + 1:0{len(match[2])}}{match[3]}"
        if path.with_name(following).is_file():
            log.info("%s is one pose. To play its sequence, name it as %s####%s.", path.name, match[1], match[3])
    return read_sequence([path])


def read_sequence(files: Sequence[Path], first_frame: int = 0) -> Asset:
    def record(folder: Path) -> None:
        recording = Recording(folder, recording_limits())
        nodes: dict[str, int] = {}
        for frame, file in enumerate(files):
            time = frame / DEFAULT_FPS
            surfaces = _read_frame(file, is_alone=len(files) == 1)
            if len(nodes) == len(surfaces) == 1:  # exporters may name a lone object after each frame's file
                surfaces = dict(zip(nodes, surfaces.values(), strict=True))
            for name, surface in surfaces.items():
                if name not in nodes:
                    nodes[name] = recording.node(name or file.stem)
                recording.deform(name or files[0].stem, nodes[name], surface, time, partial(replace, surface))
            recording.show(time, {nodes[name] for name in surfaces})
        recording.end_clip("Sequence", (len(files) - 1) / DEFAULT_FPS, first_frame)
        recording.save(None, timeline=True)

    asset = recorded(record, files[0])
    return replace(asset, rig=replace(asset.rig, root=Z_UP)) if _is_z_up(files[0], asset.rig) else asset


def _read_frame(file: Path, *, is_alone: bool) -> dict[str, Surface]:
    try:
        check_file(file)
        return {name: surface for name, surface in READERS[file.suffix.lower()](file).items() if surface.triangles}
    except (MeshreelError, ValueError) as error:
        raise error if is_alone else MeshreelError(f"In {file.name}: {error}") from None


def _is_z_up(file: Path, rig: Rig) -> bool:
    """These formats state no axes. Exporters turn OBJ to Y up, and leave PLY and STL as their program has them."""
    if file.suffix.lower() == ".obj" or not rig.meshes:
        return False
    points = np.concatenate([mesh.positions for mesh in rig.meshes])
    _, on_y, on_z = np.abs(points.min(0)) < STANDING * np.ptp(points, axis=0)
    with file.open("rb") as stream:
        return (on_z and not on_y) or b"Blender" in stream.read(200)
