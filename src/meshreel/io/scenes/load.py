"""Opens a scene by its name, with the reader for its format."""

import logging
import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from meshreel.config.kinds import UP, checked
from meshreel.errors import MeshreelError, errors_of
from meshreel.io.scenes import sequence, subprocesses
from meshreel.io.scenes.cutouts import with_cutouts
from meshreel.io.scenes.files import CONFINED, check_file, noting_files
from meshreel.io.scenes.gltf.reader import read_gltf
from meshreel.io.scenes.hiding import kept_lamps, kept_objects
from meshreel.io.scenes.lamps import strongest
from meshreel.io.scenes.lead_in import without_lead_in
from meshreel.io.scenes.recorded import read_reel
from meshreel.io.scenes.recorders.recording import Z_UP
from meshreel.scene.assets import Asset
from meshreel.scene.examples import EXAMPLES
from meshreel.scene.names import distinct, find_name
from meshreel.scene.retarget import borrow_clip, with_armatures
from meshreel.scene.scene import Scene

log = logging.getLogger(__name__)

READERS: dict[str, Callable[[Path], Asset]] = {
    **dict.fromkeys((".glb", ".gltf"), read_gltf),
    ".fbx": subprocesses.read_fbx,
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), subprocesses.read_usd),
    **dict.fromkeys(sequence.READERS, sequence.read_still),
    **dict.fromkeys((".blend", ".abc"), subprocesses.read_with_blender),
    ".reel": read_reel,
}
EXAMPLE = "example:"
ROOTS = {"y": np.eye(4), "z": Z_UP}
# How files of a format begin, to name the one that a wrong ending hides.
_SIGNATURES = {
    b"glTF": (".glb", ".gltf"),
    b"Kaydara FBX": (".fbx",),
    b"; FBX": (".fbx",),
    b"BLENDER": (".blend",),
    b"Ogawa": (".abc",),
    b"PXR-USDC": (".usdc", ".usd"),
    b"#usda": (".usda", ".usd"),
    b"ply": (".ply",),
}
_CLIP_FILE = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, READERS))}))(?::(.+))?", re.IGNORECASE | re.DOTALL)


def load_scene(
    source: str | os.PathLike[str],
    *,
    clip: str | os.PathLike[str] | Sequence[str] | None = None,
    up: str | None = None,
    hide: str | Sequence[str] | None = None,
    show: str | Sequence[str] | None = None,
    confined: bool = False,
) -> Scene:
    """Read a scene file, or make a shipped example such as `example:walk`.

    `clip` names one clip or several, or a file that holds one, as `run.fbx` or `moves.glb:Run`.
    `up="z"` stands up a scene that lies on its back, and `up="y"` leaves a PLY or STL file as it is,
    where it would be taken for Z up.
    `hide` leaves out objects or lights by their own names or their parents', where `*` stands for any text.
    `show` keeps those that `hide` would leave out, or that are named as lower levels of detail or collision shapes.
    A scene from someone else can be `confined`: it may then name only files in its own folder.
    """
    before = CONFINED.set(confined)
    try:
        scene = read_scene(source, _listed(clip), up, _listed(hide), _listed(show))
    finally:
        CONFINED.reset(before)
    if not scene.objects:
        raise MeshreelError(
            f"{source}: It has no mesh with triangles. Export it with its meshes included"
            + (", or give it to --clip to play it on a character." if scene.clips else ".")
        )
    return scene


def read_scene(
    source: str | os.PathLike[str],
    clips: Sequence[str] = (),
    up: str | None = None,
    hide: Sequence[str] = (),
    show: Sequence[str] = (),
) -> Scene:
    """Like `load_scene`, but a file may hold only cameras."""
    root = None if up is None else ROOTS[checked("--up", UP, up)]
    clips = list(map(os.fspath, clips))
    with noting_files() as files:
        asset = _read(source, clips)
        own = {clip.name for clip in asset.clips}
        borrowed = {clip: named for clip in clips if clip not in own and (named := _clip_file(clip))}
        with _blaming(source):
            asset = without_lead_in(asset, [clip for clip in clips if clip not in borrowed])
        for text, named in borrowed.items():
            asset = _with_clip_of(asset, source, *named)
            clips = [asset.clips[-1].name if clip == text else clip for clip in clips]
    if Path(source).suffix.lower() in (".blend", ".reel"):
        asset = replace(asset, active_camera_first=True)
    if root is not None:
        asset = replace(asset, rig=replace(asset.rig, root=root))
    elif np.array_equal(asset.rig.root, Z_UP):
        log.info("%s states no axes, and is taken to have Z up. If it has not, give --up y.", source)
    name = str(source) if str(source).startswith(EXAMPLE) else Path(source).name
    with _blaming(source):
        kept = kept_objects(asset, hide, show)
        scene = replace(asset, lamps=strongest(asset, kept_lamps(asset, hide, show))).play(name, clips, kept)
        objects = with_cutouts(scene.objects)
    return replace(scene, objects=objects, files=tuple(dict.fromkeys(files)))


def _listed(names: str | os.PathLike[str] | Sequence[str] | None) -> list[str]:
    return [os.fspath(names)] if isinstance(names, str | os.PathLike) else list(names or ())


def _clip_file(text: str) -> tuple[str, str | None] | None:
    """The file and the clip of `moves.glb:Run`, or of `run.fbx`."""
    match = _CLIP_FILE.fullmatch(text)
    return (match[1], match[2]) if match else None


def _with_clip_of(asset: Asset, source: str | os.PathLike[str], file: str, name: str | None) -> Asset:
    donor = _read(file, armatures=True)
    armatures = _read(source, armatures=True) if Path(source).suffix.lower() == ".blend" else None
    label = distinct([*(clip.name for clip in asset.clips), Path(file).stem + (f": {name}" if name else "")])[-1]
    with _blaming(file):
        if name:
            name = find_name(name, [clip.name for clip in donor.clips], "clip")
            donor = replace(donor, clips=[clip for clip in donor.clips if clip.name == name])
        donor = without_lead_in(donor, ())
        if armatures:
            asset = with_armatures(asset, armatures, donor.rig)
        return replace(
            asset,
            clips=[*asset.clips, borrow_clip(asset, donor, label)],
            fps=donor.fps or asset.fps,
            ends_on_frame=asset.ends_on_frame or donor.ends_on_frame,
        )


def _read(source: str | os.PathLike[str], clips: Sequence[str] = (), *, armatures: bool = False) -> Asset:
    """Blender has to play a clip to give its meshes, so it needs to know which `clips` are wanted.

    With `armatures`, a .blend gives only its bones and the meshes that they move, as skins.
    """
    with _blaming(source), np.errstate(all="ignore"):
        if str(source).startswith(EXAMPLE):
            return EXAMPLES[find_name(str(source).removeprefix(EXAMPLE), list(EXAMPLES), "example")]()
        path, ending = Path(source).expanduser(), Path(source).suffix.lower()
        if path.is_dir() or (not path.exists() and sequence.PLACEHOLDER.search(path.name)):
            return sequence.read_sequence(*sequence.find_sequence(path))
        start = check_file(path)
        if ending not in READERS:
            raise MeshreelError(f"meshreel reads {', '.join(list(READERS)[:-1])}. Export it as one of these.")
        if CONFINED.get() and ending in (".blend", ".reel"):
            raise MeshreelError("It can name any file on this machine. Export it as glTF, or use the Blender add-on.")
        for signature, endings in _SIGNATURES.items():
            if start.startswith(signature) and ending not in endings:
                raise MeshreelError(f"It is not what its ending says, but a {endings[0]} file. Rename it.")
        if ending == ".blend" and armatures:
            return subprocesses.read_with_blender(path, "blender_bones")
        if ending == ".blend":
            files = [clip for clip in clips if (named := _clip_file(clip)) and Path(named[0]).expanduser().is_file()]
            return subprocesses.read_blend(path, [clip for clip in clips if clip not in files])
        return READERS[ending](path)


@contextmanager
def _blaming(source: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever a reader trips over in a file, the user hears of that file. A wrong type is the reader's own fault."""
    try:
        with errors_of(source):
            yield
    except KeyError as error:
        raise MeshreelError(f"{source}: It is not valid: {error} is missing or unknown. Export it again.") from error
    except (ValueError, IndexError, OverflowError, RecursionError, struct.error) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise MeshreelError(f"{source}: It is not valid: {cause:.300}. Export it again.") from error
