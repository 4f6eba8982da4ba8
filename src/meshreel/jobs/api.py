"""The public operations. Each checks its input at once, and imports torch and loads a model only to do real work."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meshreel.errors import MeshreelError
from meshreel.jobs.farm import Farm
from meshreel.jobs.files import check_not_input, check_writable
from meshreel.jobs.job import Job, describe
from meshreel.jobs.look import Look, check_look_name
from meshreel.jobs.request import Looks, PathLike, shot_of
from meshreel.jobs.video import Pixels, Video
from meshreel.memory import plain_memory_errors
from meshreel.presets import PRESETS
from meshreel.progress import Progress, counted, silent
from meshreel.scene.scene import Scene
from meshreel.settings import CANDIDATES, LOOKLESS_METHODS, OUTPUT, PASS, SHOT, Settings, checked

if TYPE_CHECKING:
    from meshreel.diffusion.model import Model


@plain_memory_errors()
def make_look(
    scene: Scene | PathLike,
    prompt: str | None = None,
    *,
    look: Look | PathLike | None = None,
    extend: bool = False,
    model: Model | PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Look:
    """Stage 1: paint a scene's objects from a prompt. `options` are those of `Settings`.

    From a `look`, `extend` adds views for this shot, and `texture` puts a mended texture in place of its own.
    """
    if look is None:
        if extend:
            raise MeshreelError("--extend adds views to a saved look. Name it with --look.")
        return Job(scene, prompt, None, model, progress, options).look
    if prompt or options.get("sources") or not (extend or options.get("texture")):
        raise MeshreelError("A saved look keeps its prompt and its views. Give it --extend or --texture, and no more.")
    job = Job(scene, None, look, model, progress, options)
    if extend and PRESETS[job.settings.preset].published:
        raise MeshreelError(f"--preset {job.settings.preset} has no way to add views. Give --extend another preset.")
    from meshreel.jobs.stages import rework

    made = job.model.recover(lambda: rework(job.model, job.request, extend, progress))
    job.report_coverage(made)
    return made


def make_candidates(
    scene: Scene | PathLike,
    prompt: str | None,
    count: int,
    *,
    model: Model | PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Iterator[Look]:
    """Looks to choose from, with consecutive seeds."""
    seeds, job = range(checked("--candidates", CANDIDATES, count)), Job(scene, prompt, None, model, progress, options)
    return (job.with_settings({"seed": (job.request.seed + step) % 2**64}).look for step in seeds)


@plain_memory_errors()
def render(
    scene: Scene | PathLike,
    prompt: str | None = None,
    *,
    look: Looks = None,
    save_look: PathLike | None = None,
    model: Model | PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Video:
    """Both stages, or stage 2 alone with a `look` or several. The work starts when the video is saved or iterated."""
    job = Job(scene, prompt, look, model, progress, options)
    if (method := job.settings.method) in LOOKLESS_METHODS:
        for option, value in {"look": look, "save-look": save_look, "texture": job.settings.texture}.items():
            if value:
                raise MeshreelError(f"--method {method} draws without a look. Leave out either it or --{option}.")
    if save_look is not None:
        check_look_name(save_look)
        if len(job.request.looks) > 1 and not job.needs_look:
            raise MeshreelError("The looks cover every object, so no new one is made. Leave out --save-look.")
        check_not_input(Path(save_look), job.request.files)
        check_writable(Path(save_look))
        job.look_path = save_look
    for option in ("sources", "texture"):
        if job.request.looks and getattr(job.settings, option) is not None:
            raise MeshreelError(f"--{option} is for making a look. Leave out either it or --look.")
    maker = Farm(job) if job.settings.workers or job.settings.ray else job
    # The frames of Generative Rendering depend on each other, so it cannot go on from some of them.
    resumable = None if job.settings.method == "generative-rendering" else maker
    request = job.request
    return Video(
        request.numbers,
        job.shot.fps,
        maker.frames,
        maker.describe,
        request.is_transparent,
        resumable,
        inputs=request.files,
        is_whole=len(request.numbers) == job.shot.frame_count,
    )


@plain_memory_errors()
def preview(scene: Scene | PathLike, *, kind: str = "clay", progress: Progress = silent, **options: Any) -> Video:
    """The shot without a model: in grey clay, or as its depth, normal, uv or mask pass."""
    settings, kind = Settings(**options), checked("A pass", PASS, kind)
    shot = shot_of(scene, settings)
    numbers = shot.select(settings.frames)

    def frames() -> Iterator[Pixels]:
        from meshreel.jobs.passes import pass_frames

        return counted(pass_frames(shot, numbers, kind), kind.capitalize(), len(numbers), progress)

    def record() -> dict[str, object]:
        from meshreel.jobs.passes import depth_range

        depths = dict(zip(("white_depth", "black_depth"), depth_range(shot), strict=True)) if kind == "depth" else {}
        return describe(shot, settings.as_text((SHOT, OUTPUT))) | {"pass": kind} | depths

    return Video(numbers, shot.fps, frames, record, inputs=shot.scene.files, is_whole=len(numbers) == shot.frame_count)
