"""The public operations. Each checks its input at once, and imports torch and loads a model only to do real work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from meshreel.config.finish import Finish
from meshreel.config.keywords import LookOptions, PreviewOptions, RenderOptions
from meshreel.config.kinds import CANDIDATES, COUNT, PASS, checked
from meshreel.config.methods import METHODS
from meshreel.config.options import Settings
from meshreel.config.presets import PRESETS, TexGenConfig
from meshreel.errors import MeshreelError
from meshreel.io.delivery import Delivery
from meshreel.io.files import check_not_input, check_writable
from meshreel.io.inputs import Looks, PathLike, named_files, read_looks, shot_of
from meshreel.io.look_file import check_look_name
from meshreel.io.numbering import first_frame, selected, shifted, with_first_frame
from meshreel.io.video import Video
from meshreel.memory import plain_memory_errors
from meshreel.progress import Progress, counted, silent
from meshreel.runtime.delivery import backed
from meshreel.runtime.guides import PickedKeys, make_guides, pass_record
from meshreel.runtime.makers import check_options, frame_maker, generating
from meshreel.runtime.render import Render
from meshreel.scene.frame import Frame, Pixels
from meshreel.scene.scene import Scene
from meshreel.texturing.look import Look

if TYPE_CHECKING:
    from meshreel.diffusion.closed.request import ImageModel
    from meshreel.diffusion.model import Model


@plain_memory_errors()
def make_look(
    scene: Scene | PathLike,
    prompt: str | None = None,
    *,
    look: Look | PathLike | None = None,
    extend: bool = False,
    model: Model | ImageModel | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[LookOptions],
) -> Look:
    """Stage 1: paint a scene's objects from a prompt, from `keys`, or from both.

    From a `look`, `extend` adds views for this shot, `part` repaints parts, `texture` replaces its texture, and `keys`
    are paint-overs to bake in.
    """
    if options.get("keys"):
        return _look_from_keys(Render.of(scene, prompt, look, model, progress, options), extend=extend)
    if look is None:
        if extend:
            raise MeshreelError("--extend adds views to a saved look. Name it with --look.")
        return next(make_candidates(scene, prompt, 1, model=model, progress=progress, **options))
    if prompt or options.get("sources") or not (extend or options.get("texture") or options.get("part")):
        raise MeshreelError(
            "A saved look keeps its prompt and its views. Give it --extend, --part, --texture or --keys."
        )
    run = Render.of(scene, None, look, model, progress, options)
    if extend and isinstance(PRESETS[preset := run.inputs.settings.preset].texturing, TexGenConfig):
        raise MeshreelError(f"--preset {preset} has no way to add views. Give --extend another preset.")
    from meshreel.runtime.looks import changed_look

    return changed_look(run.inputs, run.model, run.config, progress, extend=extend)


def _look_from_keys(run: Render, *, extend: bool) -> Look:
    from meshreel.runtime.key_looks import look_from_keys, with_paint_overs
    from meshreel.runtime.keys import KeyRender

    inputs, settings = run.inputs, run.inputs.settings
    if extend or settings.texture or settings.sources or (inputs.looks and (inputs.prompt or settings.part)):
        raise MeshreelError("--keys makes a look, perhaps with a prompt, or mends one. Do the rest in another step.")
    if not inputs.looks:
        return look_from_keys(run, KeyRender(inputs, run.progress))
    check_options(inputs)
    return with_paint_overs(run, KeyRender(inputs, run.progress, generating(run)))


def make_candidates(
    scene: Scene | PathLike,
    prompt: str | None,
    count: int,
    *,
    model: Model | ImageModel | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[LookOptions],
) -> Iterator[Look]:
    """Looks to choose from, with consecutive seeds."""
    count = checked("--candidates", CANDIDATES, count)
    if options.get("keys"):
        raise MeshreelError("Keys give one look. Leave out either --keys or --candidates.")
    run = Render.of(scene, prompt, None, model, progress, options)

    def looks() -> Iterator[Look]:
        from meshreel.runtime.looks import new_look

        run.announce(looks=count, with_frames=False)
        for step in range(count):
            yield new_look(run.inputs, run.model, replace(run.config, seed=(run.config.seed + step) % 2**64), progress)

    return looks()


@plain_memory_errors()
def render(
    scene: Scene | PathLike,
    prompt: str | None = None,
    *,
    look: Looks = None,
    save_look: PathLike | None = None,
    model: Model | ImageModel | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RenderOptions],
) -> Video:
    """From a prompt, a `look` or several, painted `keys`, or keys over either of the others.

    The work starts when the video is saved or iterated.
    """
    run = Render.of(scene, prompt, look, model, progress, options)
    inputs = run.inputs
    check_options(inputs, saves_look=save_look is not None)
    if save_look is not None:
        check_look_name(save_look)
        if len(inputs.looks) > 1 and not inputs.needs_look:
            raise MeshreelError("The looks cover every object, so no new one is made. Leave out --save-look.")
        check_not_input(Path(save_look), inputs.files)
        check_writable(Path(save_look))
        run.look_path = save_look
    maker = backed(frame_maker(run), inputs)
    delivery = Delivery.of(inputs.shot, inputs.settings, partial(maker.frames, 0, None))
    first = first_frame(inputs.settings)

    def keyframes() -> list[int]:
        layers = run.plan.keys.values() if inputs.needs_model else ()
        return sorted({first + key.number for keys in layers for key in keys})

    return Video(
        shifted(inputs.numbers, first),
        inputs.shot.fps,
        delivery.pictures,
        maker.describe,
        inputs.is_transparent and not inputs.backplate,
        resumable=maker if METHODS[inputs.settings.method].has_independent_frames and inputs.needs_model else None,
        inputs=inputs.files,
        is_whole=len(inputs.numbers) == inputs.shot.frame_count,
        delivery=delivery,
        keyframes=keyframes,
    )


@plain_memory_errors()
def pick_keys(
    scene: Scene | PathLike,
    folder: PathLike,
    *,
    count: int | str | None = None,
    look: Looks = None,
    model: Model | ImageModel | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RenderOptions],
) -> PickedKeys:
    """The fewest frames that cover the shot, or `count`. `folder`/guides gets their guides and the `look`'s render."""
    given: dict[str, Any] = dict(options)
    settings = Settings(**given)
    count = None if count is None else checked("--count", COUNT, count)
    shot = shot_of(scene, settings)
    settings = with_first_frame(settings, shot.scene)
    looks = read_looks(look, shot.scene)

    def rendered(numbers: Sequence[int], size: tuple[int, int]) -> Iterator[Pixels]:
        own = given | {"size": size, "frames": first_frame(settings) + numbers[0]}
        run = Render.of(shot.scene, None, looks, model, progress, own)
        run.inputs = replace(run.inputs, extra_frames=tuple(numbers))
        check_options(run.inputs)
        return map(Frame.pixels, backed(frame_maker(run), run.inputs).frames(start=1))

    return make_guides(shot, settings, Path(folder).expanduser(), count, rendered if looks else None, progress)


@plain_memory_errors()
def preview(
    scene: Scene | PathLike, *, kind: str = "clay", progress: Progress = silent, **options: Unpack[PreviewOptions]
) -> Video:
    """The shot without a model: in grey clay, or as its depth, normal, uv or mask pass."""
    given: dict[str, Any] = dict(options)
    settings = Settings(**given)
    kind = checked("A pass", PASS, kind)
    shot = shot_of(scene, settings)
    settings = with_first_frame(settings, shot.scene)
    numbers = selected(shot, settings)

    def frames(finish: Finish) -> Iterator[Frame]:
        from meshreel.runtime.preview import preview_frames

        return counted(
            preview_frames(shot, numbers, kind, settings.light, finish), kind.capitalize(), len(numbers), progress
        )

    delivery = Delivery.of(shot, settings, frames)
    return Video(
        shifted(numbers, first_frame(settings)),
        shot.fps,
        delivery.pictures,
        partial(pass_record, shot, settings, kind),
        inputs=(*shot.scene.files, *named_files(settings)),
        is_whole=len(numbers) == shot.frame_count,
        delivery=delivery,
    )
