"""Tells, of files that were dropped together, which are scenes and which lend them their clips."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import meshreel
from meshreel.errors import MeshreelError
from meshreel.io.scenes import sequence
from meshreel.io.scenes.files import CONFINED
from meshreel.io.scenes.load import READERS, read_scene
from meshreel.scene.matching import match_objects
from meshreel.scene.scene import Scene

# Mixamo's characters come with a clip of two frames.
POSE_SECONDS = 0.1


def find_scenes(folder: Path) -> tuple[list[str], list[str]]:
    """Their names in the folder, with the one that the user most likely means first; and why others cannot be read."""
    files = sorted(folder.iterdir())
    names = _with_sequences(_scene_files(files)) or [files[0].name]
    read, errors = {}, []
    for name in names:
        try:
            read[name] = _contents(folder / name)
        except MeshreelError as error:
            errors.append(error)
    # A USD stage names its layers, which are no scenes of their own.
    named = {file for name, scene in read.items() for file in scene.files if file.name != name}
    drawn = [name for name, scene in read.items() if scene.objects and (folder / name).absolute() not in named]
    if not drawn and errors:
        raise errors[0]
    if not drawn:
        raise MeshreelError(f"{names[0]} has no mesh. If it is an animation, drop it together with its character.")
    scenes: list[str] = []
    for name in sorted(drawn, key=lambda name: _rank(folder / name, read[name]), reverse=True):
        if not any(_lends(folder / name, read[name], folder / other, read[other]) for other in scenes):
            scenes.append(name)
    return scenes, [str(error) for error in errors]


def lent_clips(scene: Path, character: Scene) -> dict[str, str]:
    """Of the files beside a scene that can play on it: each clip's label, by its name as `--clip` takes it."""
    clips: dict[str, str] = {}
    for file in _scene_files(sorted(scene.parent.iterdir())):
        if file != scene and file.suffix.lower() not in sequence.READERS:
            with suppress(MeshreelError):
                donor = _contents(file)
                if _plays_on(scene, character, file, donor):
                    each = {f"{file.name}:{clip}": f"{file.name}: {clip}" for clip in donor.clips}
                    clips |= each if len(each) > 1 else {file.name: file.name}
    return clips


def is_animation(file: Path) -> bool:
    """With no mesh to play on."""
    if file.suffix.lower() not in READERS or file.suffix.lower() in sequence.READERS:
        return False
    with suppress(MeshreelError):
        contents = _contents(file)
        return bool(contents.clips) and not contents.objects
    return False


def _scene_files(files: Iterable[Path]) -> list[Path]:
    """macOS leaves a hidden ._ file beside each file on other disks."""
    return [file for file in files if file.suffix.lower() in READERS and not file.name.startswith("._")]


def _with_sequences(files: Iterable[Path]) -> list[str]:
    """Only files of one pose make a sequence. Others that differ by a number are a character's animations."""
    groups = defaultdict(list)
    for file in files:
        is_pose = file.suffix.lower() in sequence.READERS
        groups[re.sub(r"\d+(?=\D*$)", "####", file.name) if is_pose else file.name].append(file.name)
    return [pattern if len(names) > 1 else names[0] for pattern, names in groups.items()]


def _contents(path: Path) -> Scene:
    before = CONFINED.set(True)
    try:
        return read_scene(path)
    finally:
        CONFINED.reset(before)


def _rank(path: Path, scene: Scene) -> tuple[bool, bool, bool, int, float]:
    """A sequence comes before a still. A character comes before its animations: it holds only a pose, or else has
    most triangles and least motion."""
    seconds, has_skin = sum(scene.clips.values()), _has_skin(scene)
    return not path.exists(), has_skin, has_skin and seconds < POSE_SECONDS, len(scene.faces), -seconds


def _has_skin(scene: Scene) -> bool:
    return scene.rig is not None and any(mesh.skin for mesh in scene.rig.meshes)


def _lends(file: Path, donor: Scene, character_file: Path, character: Scene) -> bool:
    """Whether it is the same character again, in another animation."""
    is_same = None not in match_objects(donor.objects, character.objects)
    is_pose = file.suffix.lower() in sequence.READERS
    return is_same and not is_pose and _plays_on(character_file, character, file, donor)


def _plays_on(scene: Path, character: Scene, file: Path, donor: Scene) -> bool:
    """One without a mesh has no other use, so it is offered in any case, and choosing it tells why it does not fit."""
    if not (donor.clips and donor.objects):
        return bool(donor.clips)
    if _has_skin(donor) and None not in match_objects(donor.objects, character.objects):
        return True
    with suppress(MeshreelError):
        meshreel.load_scene(scene, clip=file, confined=True)
        return True
    return False
