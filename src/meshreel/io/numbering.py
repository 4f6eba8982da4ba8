"""Frames count from 0 inside meshreel, and from --first-frame in all that users read or type."""

from dataclasses import replace

from meshreel.config import limits
from meshreel.config.options import Settings
from meshreel.errors import MeshreelError
from meshreel.scene.scene import Scene
from meshreel.scene.shot import Shot


def with_first_frame(settings: Settings, scene: Scene) -> Settings:
    """With the file's number in place of `scene`, so that records hold it."""
    if settings.first_frame != "scene":
        return replace(settings, first_frame=settings.first_frame or None)
    if not 0 <= scene.first_frame <= limits.FIRST_FRAME:
        raise MeshreelError(
            f"{scene.name} starts at frame {scene.first_frame}, and numbers run from 0 to {limits.FIRST_FRAME:,}.\n"
            "Give --first-frame a number."
        )
    return replace(settings, first_frame=scene.first_frame or None)


def first_frame(settings: Settings) -> int:
    """After `with_first_frame`."""
    return int(settings.first_frame or 0)


def shifted(numbers: range, offset: int) -> range:
    return range(numbers.start + offset, numbers.stop + offset, numbers.step)


def selected(shot: Shot, settings: Settings) -> range:
    """The frames that --frames names, or else all, counted from 0."""
    if settings.frames is None:
        return range(shot.frame_count)
    for number in (settings.frames[-1], settings.frames[0]):
        check_in_shot(number, shifted(range(shot.frame_count), first_frame(settings)), shot.scene.first_frame)
    return shifted(settings.frames, -first_frame(settings))


def check_in_shot(number: int, numbers: range, scenes_first: int, advice: str = "") -> None:
    if number in numbers:
        return
    if 0 < scenes_first <= number < scenes_first + len(numbers):
        advice = f"The file counts from {scenes_first}. To count as it does, give --first-frame scene."
    raise MeshreelError(
        f"Frame {number} is {'before' if number < numbers[0] else 'past'} the shot, "
        f"which has frames {numbers[0]}-{numbers[-1]}.\n{advice}".strip()
    )
