"""Picks the frames to paint, and draws their guides."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from meshreel.config.options import Settings
from meshreel.io.encoders import Pixels
from meshreel.io.guides import GUIDES, PASSES, RENDER, GuideSet, write_guides
from meshreel.io.images import GENERATED
from meshreel.io.numbering import first_frame, selected
from meshreel.io.records import shot_record, shot_settings
from meshreel.progress import Progress, counted, silent
from meshreel.scene.shot import Shot

# Without a size, guides have the area of 1280x720, and sides that image models accept.
GUIDE_SIDE, GUIDE_MULTIPLE = 960, 16


@dataclass(frozen=True)
class PickedKeys:
    frames: tuple[int, ...]
    coverage: float  # the share of the shot that they see, from 0 to 1
    folder: Path  # of the guides


def make_guides(
    shot: Shot,
    settings: Settings,
    folder: Path,
    count: int | None = None,
    render: Callable[[Sequence[int], tuple[int, int]], Iterable[Pixels]] | None = None,
    progress: Progress = silent,
) -> PickedKeys:
    """`render` gives the current render of some frames at a size. With `settings.frames`, older guides stay."""
    from meshreel.animation.painted.choice import choose_keys
    from meshreel.geometry.passes import pass_frames

    size = shot.size_for(GUIDE_SIDE, GUIDE_MULTIPLE)
    is_painted = settings.background.strip().lower() == GENERATED
    among = settings.frames and selected(shot, settings)
    choice = choose_keys(shot, size[0] / size[1], count, among, with_background=is_painted, progress=progress)

    def frames(kind: str) -> Iterator[Pixels]:
        if render and kind == RENDER:
            made = render(choice.frames, size)
        else:
            made = pass_frames(shot, choice.frames, size, kind, settings.light)
        yield from counted(iter(made), kind.capitalize(), len(choice.frames), progress)

    whole = replace(settings, frames=None)
    kinds = (*PASSES, RENDER) if render else PASSES
    sets = {kind: GuideSet(frames(kind), pass_record(shot, whole, kind)) for kind in kinds}
    numbers = tuple(first_frame(settings) + number for number in choice.frames)
    write_guides(folder, numbers, sets, adding=settings.frames is not None)
    return PickedKeys(numbers, choice.coverage, folder / GUIDES)


def pass_record(shot: Shot, settings: Settings, kind: str) -> dict[str, object]:
    from meshreel.geometry.passes import pass_notes

    return shot_record(shot, shot_settings(settings)) | pass_notes(shot, kind)
