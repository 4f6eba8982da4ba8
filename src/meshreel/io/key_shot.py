"""The shot that a folder of keys was painted for."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from meshreel.config import limits
from meshreel.config.options import Settings
from meshreel.errors import MeshreelError
from meshreel.io.keys import KeyFiles, has_aspect
from meshreel.io.numbering import first_frame
from meshreel.scene.shot import Shot

# The options that say what a frame shows.
_FRAMING = ("camera", "angle", "height", "distance", "fps", "duration")


def shot_for_keys(keys: KeyFiles, settings: Settings, make: Callable[[Settings], Shot]) -> Shot:
    """Without --size it has the size of the largest key, in the aspect of the guides or else of the file's camera."""
    size = settings.size or _own_size(keys, settings, make)
    shot = make(replace(settings, size=size))
    _check_numbering(keys, settings)
    keys.check(shot.frame_count, size[0] / size[1], first_frame(settings), shot.scene.first_frame)
    _check_guides(keys, shot, replace(settings, size=size), make)
    return shot


def _own_size(keys: KeyFiles, settings: Settings, make: Callable[[Settings], Shot]) -> tuple[int, int]:
    width, height = keys.size
    if width * height > limits.PIXELS or not 8 <= min(keys.size) <= max(keys.size) <= limits.SIDE:
        path = keys.paths[max(keys.sizes, key=lambda number: math.prod(keys.sizes[number]))]
        raise MeshreelError(f"{path}: At {width}x{height} it is too large or too small for a frame. Give --size.")
    if keys.guide_record:
        aspect = keys.guide_record["size"][0] / keys.guide_record["size"][1]
    else:
        commonest = max(set(keys.sizes.values()), key=list(keys.sizes.values()).count)
        camera = make(
            replace(settings, size=keys.size if has_aspect(keys.size, np.divide(*commonest)) else commonest)
        ).camera(0)
        aspect = width / height if camera.is_film else camera.aspect
    is_exact = abs(width - height * aspect) <= 1 + aspect
    return (width, height) if is_exact else (int(np.clip(2 * round(height * aspect / 2), 8, 4096)), min(height, 4096))


def _check_numbering(keys: KeyFiles, settings: Settings) -> None:
    """Keys that are counted from another frame would lie on the wrong poses."""
    if keys.guide_record and (theirs := str(keys.guide_record["settings"].get("first_frame", 0))) != str(
        first_frame(settings)
    ):
        raise MeshreelError(
            f"{keys.folder}: Its guides count from frame {theirs}. Give --first-frame {theirs},\n"
            f"or delete the guides if the keys' names count from {first_frame(settings)}."
        )


def _check_guides(keys: KeyFiles, shot: Shot, settings: Settings, make: Callable[[Settings], Shot]) -> None:
    """Keys on another view than they were painted for would give a wrong video without a word."""
    record = keys.guide_record
    if not record:
        return
    theirs = {name: record["settings"].get(name) for name in _FRAMING}
    clips = tuple(record.get("clips", ()))
    ours = settings.as_text() | {"fps": str(shot.fps)}
    if record.get("scene") == shot.scene.name and clips != shot.scene.playing:
        missing = " ".join(f"--clip {clip}" for clip in clips)
    elif any(ours.get(name) != theirs[name] for name in _FRAMING) and not _agree(
        keys, shot, make(replace(settings, **theirs))
    ):
        missing = " ".join(f"--{name} {value}" for name, value in theirs.items() if value and value != ours.get(name))
    else:
        return
    raise MeshreelError(
        f"{keys.folder}: Its guides show another shot, made with {missing or 'no options for the camera or clip'}.\n"
        "Give the same here, or delete the guides if the keys were painted for this one."
    )


def _agree(keys: KeyFiles, first: Shot, second: Shot) -> bool:
    views = ((first.viewpoint(number), second.viewpoint(number)) for number in list(keys.paths)[-3:])
    return all(a.time == b.time and np.allclose(a.camera.world_to_camera, b.camera.world_to_camera) for a, b in views)
