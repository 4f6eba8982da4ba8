"""All that a user asks for, read and checked. This needs neither torch nor a model, so mistakes show at once."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from meshreel.config import limits
from meshreel.config.kinds import PROMPT, checked
from meshreel.config.methods import METHODS
from meshreel.config.options import FILE_OPTIONS, Settings
from meshreel.config.presets import PRESETS, TexGenConfig
from meshreel.config.prompt_syntax import check_syntax, split_loras
from meshreel.errors import MeshreelError
from meshreel.io.backplate import Backplate, is_footage
from meshreel.io.images import TRANSPARENT, opaque, read_background, read_image
from meshreel.io.key_shot import shot_for_keys
from meshreel.io.keys import KeyFiles, find_keys
from meshreel.io.look_file import load_look
from meshreel.io.numbering import first_frame, selected, with_first_frame
from meshreel.io.plate import Plate, read_footage, read_plate
from meshreel.io.reserved_looks import reserve, split_name
from meshreel.io.scenes.load import load_scene, read_scene
from meshreel.io.scenes.own_colours import read_pictures, with_baked_colours
from meshreel.scene.framing import Stance
from meshreel.scene.holdouts import hiding_holdouts
from meshreel.scene.lens import lens_of
from meshreel.scene.matching import assign_faces, match_objects
from meshreel.scene.materials import ImageFile
from meshreel.scene.names import listing
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.scenery import find_scenery
from meshreel.scene.shot import Shot, make_shot
from meshreel.texturing.look import Look

PathLike = str | os.PathLike[str]
Looks = Look | PathLike | Sequence[Look | PathLike] | None
OWN_TEXTURE = "own"
# A look keeps its reference picture at this size at most, which is twice what IP-Adapter reads.
REFERENCE_SIDE = 448


@dataclass(frozen=True, eq=False)
class Inputs:
    settings: Settings
    shot: Shot
    prompt: str  # as given, which may be not at all
    looks: tuple[Look, ...]
    keys: KeyFiles | None = None
    extra_frames: tuple[int, ...] = ()  # wanted before the others, as the frames that keys are painted over are
    sources: Scene | None = None
    background: Image.Image | None = None
    textures: dict[ImageFile | None, NDArray[np.uint8]] | None = None  # by file, or one for all
    reference: NDArray[np.uint8] | None = None
    plate: Plate | None = None
    backplate: Backplate | None = None  # frames are made transparent, and then laid over it

    @staticmethod
    def read(scene: Scene | PathLike, prompt: str | None, look: Looks, settings: Settings) -> Inputs:
        prompt, tagged_loras = split_loras(checked("The prompt", PROMPT, prompt or ""))
        check_syntax(prompt)
        if not (look or prompt.strip() or settings.keys):
            raise MeshreelError(
                'Give a prompt, such as "a red fox in snow", a saved look with --look, or painted frames with --keys.'
            )
        loaded = scene if isinstance(scene, Scene) else load_scene(scene)
        settings = with_first_frame(settings, loaded)
        keys = find_keys(settings.keys).counted_from(first_frame(settings)) if settings.keys else None
        shot = shot_for_keys(keys, settings, partial(shot_of, loaded)) if keys else shot_of(loaded, settings)
        selected(shot, settings)
        looks = read_looks(look, shot.scene)
        inputs = Inputs(
            settings, shot, prompt if prompt.strip() else "", looks, keys, tuple(keys.paths) if keys else ()
        )
        if tagged_loras:
            settings = replace(settings, lora=tuple((dict(inputs.loras) | dict(tagged_loras)).items()))
        return inputs.under(settings)

    def under(self, settings: Settings) -> Inputs:
        """The same shot, prompt and looks under other settings."""
        scene = self.shot.scene
        for text in (settings.negative or "", *(words for _, words in settings.part or ())):
            check_syntax(text)
        if settings.texture and not self.looks and isinstance(PRESETS[settings.preset].texturing, TexGenConfig):
            raise MeshreelError(
                f"--preset {settings.preset} paints from noise, and cannot start from --texture.\n"
                f"Make the look with another preset, then render it with --look and --preset {settings.preset}."
            )
        try:
            label_faces(scene.objects, dict(settings.part or ()))
        except MeshreelError as error:
            raise MeshreelError(f"{scene.name}: {error}") from error
        sources = None if settings.sources is None else _read_sources(settings.sources, scene)
        if (settings.texture or "").lower() == OWN_TEXTURE and not self.looks:
            scene = with_baked_colours(scene)
        textures = None if settings.texture is None else _read_textures(settings.texture, scene, self.looks)
        if sources and textures is not None and None not in textures:  # its own meshes are then the ones painted
            sources = with_baked_colours(sources)
            textures |= read_pictures(sources)
        background, backplate = self._read_background(settings)
        reference = None if settings.reference is None else _read_reference(settings.reference)
        plate = None if settings.plate is None else self._read_plate(settings.plate, settings)
        return replace(
            self,
            settings=settings,
            shot=self.shot if scene is self.shot.scene else replace(self.shot, scene=scene),
            sources=sources,
            background=background,
            textures=textures,
            reference=reference,
            plate=plate,
            backplate=backplate,
        )

    def _read_background(self, settings: Settings) -> tuple[Image.Image | None, Backplate | None]:
        if is_footage(settings.background):
            return read_background(TRANSPARENT), read_footage(settings.background, self.shot, first_frame(settings))
        still = read_background(settings.background)
        if still and settings.background.strip().lower() != TRANSPARENT and lens_of(self.shot, settings):
            return read_background(TRANSPARENT), still
        return still, None

    def _read_plate(self, name: str, settings: Settings) -> Plate:
        has_keyframes = METHODS[settings.method].has_keyframes
        if not (has_keyframes and PRESETS[settings.preset].planner):
            other = f"--preset {settings.preset}" if has_keyframes else f"--method {settings.method}"
            raise MeshreelError(f"--plate starts keyframes, and {other} has none. Leave out one of them.")
        if not self.prompt and all(look.is_painted for look in self.looks):
            raise MeshreelError("--plate is restyled by a model. Give a prompt, or a look that a model made.")
        return read_plate(name, self.shot, first_frame(settings))

    @property
    def numbers(self) -> range:
        """Counted from 0."""
        return selected(self.shot, self.settings)

    @property
    def needs_model(self) -> bool:
        """Keys, and looks that were made from keys, need none."""
        return bool(self.prompt) or not all(look.is_painted for look in self.looks)

    @property
    def takes_light(self) -> bool:
        """Frames that the model draws whole have its own."""
        method = METHODS[self.settings.method]
        is_drawn_whole = not method.needs_look or (method.has_keyframes and not PRESETS[self.settings.preset].planner)
        return not (self.needs_model and is_drawn_whole)

    @property
    def generated_looks(self) -> tuple[Look, ...]:
        """Ranked. The first gives the model and its settings."""
        return tuple(look for look in self.ranked_looks if not look.is_painted)

    @property
    def needs_look(self) -> bool:
        """Whether stage 1 has to run."""
        return METHODS[self.settings.method].needs_look and (not self.looks or bool(self.uncovered))

    @property
    def loras(self) -> tuple[tuple[str, float], ...]:
        """Those that were given, or else those of the look whose model is used."""
        if self.settings.lora is None and self.settings.model is None and self.generated_looks:
            return Settings(lora=self.generated_looks[0].provenance.extras.get("lora")).lora or ()
        return self.settings.lora or ()

    @cached_property
    def ranked_looks(self) -> tuple[Look, ...]:
        """By how much scenery they hold, and then how much surface. The first gives the shot its defaults."""
        if len(self.looks) < 2:
            return self.looks
        objects, poses = self.shot.scene.objects, [frame.pose for frame in self.shot.spread(9)]
        areas = np.max([pose.object_areas for pose in poses], axis=0)
        scenery = np.any([find_scenery(pose) for pose in poses], axis=0)
        first_faces = np.cumsum([0] + [len(o.faces) for o in objects[:-1]])
        faces = assign_faces(objects, [look.objects for look in self.looks])
        held = {look: own[first_faces] >= 0 for look, own in zip(self.looks, faces, strict=True)}

        def rank(look: Look) -> tuple[float, float, list[bool]]:
            return areas[held[look] & scenery].sum(), areas[held[look]].sum(), held[look].tolist()

        return tuple(sorted(self.looks, key=rank, reverse=True))

    @property
    def files(self) -> tuple[Path, ...]:
        """All that the run reads, which no output may replace."""
        looks = [Path(look.name) for look in self.looks]
        return (
            *self.shot.scene.files,
            *(self.sources.files if self.sources else ()),
            *looks,
            *(self.keys.paths.values() if self.keys else ()),
            *(self.plate.files if self.plate else ()),
            *(self.backplate.files if isinstance(self.backplate, Plate) else ()),
            *named_files(self.settings),
        )

    @property
    def is_transparent(self) -> bool:
        """As frames are made, before any backplate."""
        return self.background is not None and self.background.getchannel("A").getpixel((0, 0)) == 0

    @cached_property
    def uncovered(self) -> list[int]:
        """The objects that no look fits, of those that the shot ever shows."""
        objects = self.shot.scene.objects
        matches = [match_objects(objects, look.objects) for look in self.looks]
        bare = [index for index in range(len(objects)) if all(match[index] is None for match in matches)]
        areas = sum(hiding_holdouts(frame.pose).object_areas for frame in self.shot.spread(33)) if bare else np.zeros(0)
        return [index for index in bare if np.asarray(areas)[index] > 0]


def named_files(settings: Settings) -> list[Path]:
    """Some of these may be the names of other things, such as a colour."""
    return [Path(name) for option in FILE_OPTIONS if (name := getattr(settings, option))]


def shot_of(scene: Scene | PathLike, settings: Settings) -> Shot:
    loaded = scene if isinstance(scene, Scene) else load_scene(scene)
    stance = Stance(settings.angle, settings.height, settings.distance)
    return make_shot(loaded, settings.camera, settings.fps, settings.duration, settings.size, stance)


def read_looks(look: Looks, scene: Scene) -> tuple[Look, ...]:
    given = [] if look is None else [look] if isinstance(look, Look | str | os.PathLike) else list(look)
    if len(given) > limits.LOOKS:
        raise MeshreelError(f"{len(given)} looks are over the limit of {limits.LOOKS}.")
    pairs = [split_name(item) for item in given]
    loaded = [item if isinstance(item, Look) else load_look(item) for _, item in pairs]
    looks = reserve(loaded, [name for name, _ in pairs], scene)
    for (name, _), whole, reserved in zip(pairs, loaded, looks, strict=True):
        _check_fit(scene, (reserved if name else whole).objects, f"{whole.name}, for {name!r}," if name else whole.name)
    return looks


def _read_sources(path: str, scene: Scene) -> Scene:
    sources = read_scene(path)
    if not 0 < len(sources.cameras) <= limits.GIVEN_VIEWS:
        raise MeshreelError(
            f"{path}: It has {len(sources.cameras) or 'no'} cameras to use as source views. "
            f"Export it with 1 to {limits.GIVEN_VIEWS}."
        )
    if sources.objects:
        _check_fit(scene, sources.objects, path)
    return sources


def _read_reference(path: str) -> NDArray[np.uint8]:
    image = read_image(path)
    image.thumbnail((REFERENCE_SIDE, REFERENCE_SIDE), Image.Resampling.LANCZOS)
    return opaque(image)


def _read_textures(name: str, scene: Scene, looks: Sequence[Look]) -> dict[ImageFile | None, NDArray[np.uint8]]:
    if name.lower() != OWN_TEXTURE:
        if not looks and all(o.uvs is None for o in scene.objects):
            raise MeshreelError(f"{scene.name} has no UVs to place {name} by. Paint the texture that `export` writes.")
        texture = opaque(read_image(name))
        for width, height in (look.atlas.size for look in looks):
            if abs(texture.shape[1] * height / (texture.shape[0] * width) - 1) > 0.01:
                raise MeshreelError(
                    f"{name} is {texture.shape[1]}x{texture.shape[0]}, but the look's texture is {width}x{height}.\n"
                    "Paint the one that `meshreel export -o texture.png` writes, at any scale."
                )
        return {None: texture}
    if looks:
        raise MeshreelError("--texture own starts a new look. Leave out either it or --look.")
    return read_pictures(scene)


def _check_fit(scene: Scene, known: tuple[SceneObject, ...], label: str) -> None:
    if all(match is None for match in match_objects(scene.objects, known)):
        raise MeshreelError(
            f"{label} fits no object in {scene.name}: it has {listing([o.name for o in known])}.\n"
            "Objects are recognised by their triangles, so use the same meshes, or make a new look."
        )
