"""Pictures of keyframes become a video. Any source of pictures will do: this needs no model, and no torch."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshreel.animation.composite import Compositor
from meshreel.animation.crops import Key, layer_meshes
from meshreel.animation.finishing import Finisher
from meshreel.animation.plan import Plan
from meshreel.animation.propagation import face_table, propagate
from meshreel.animation.residual import Keyframe, make_keyframe
from meshreel.config.finish import PLAIN, Finish
from meshreel.config.presets import PropagationConfig
from meshreel.geometry.filters import upload_image
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.threads import map_frames
from meshreel.scene.frame import Frame
from meshreel.scene.shot import Shot

# Keyframes that are kept ready beyond those of the current frame. The others wait as 8-bit pictures.
SPARE_KEYFRAMES = 4

Pixels = NDArray[np.uint8]


class KeyPicture(NamedTuple):
    key: Key
    gbuffer: GBuffer | None  # of its layer alone, if that is at hand
    start: Pixels  # [H, W, 3], or 4 with an alpha of 0 where it was a guess: what the picture was drawn over
    pixels: Pixels  # [H, W, 3]


# Draws these keyframes as they are asked for, best in this order.
KeySource = Callable[[Sequence[Key]], Iterator[KeyPicture]]
# Gives a frame of the artist's own render [H, W, 4], at the frames' size.
PlateReader = Callable[[int], Pixels]
Keys = Mapping[Key, Keyframe]


def render(
    shot: Shot,
    plan: Plan,
    source: KeySource,
    compositor: Compositor,
    config: PropagationConfig,
    numbers: Sequence[int],
    device: object,
    plate: PlateReader | None = None,
    finish: Finish = PLAIN,
) -> Iterator[Frame]:
    binding, size = compositor.binding, plan.canvas.frame_size
    assert binding
    meshes = layer_meshes(shot.scene.objects, plan.layers)
    faces = face_table(meshes, binding.is_painted, binding.device)
    finisher = Finisher(shot, finish, binding.device)

    def frame(number: int, keys: Keys, plate_frame: Pixels | None) -> Frame:
        gbuffer = rasterise(shot.viewpoint(number), size, device)
        blend = plan.blends[number]
        layers = {layer: {keys[key]: weight for key, weight in own.items()} for layer, own in blend.weights.items()}
        residual = propagate(gbuffer, faces, layers, blend.window, config) if keys else None
        return finisher.composite(compositor, gbuffer, residual, plate_frame)

    def prepare(picture: KeyPicture) -> Keyframe:
        key, mesh = picture.key, meshes[picture.key.layer]
        gbuffer = picture.gbuffer or mesh.rasterise(key, shot.viewpoint(key.number), size, device)
        images = upload_image(picture.pixels, gbuffer.device), upload_image(picture.start, gbuffer.device)
        parts = None if plate else binding.parts[mesh.faces]
        return make_keyframe(gbuffer, *images, parts, config, is_actor=not plan.layers[key.layer].is_set)

    plate_frames = (plate(number) if plate else None for number in numbers)
    tasks = zip(numbers, _keys_by_frame(plan, source, prepare, numbers), plate_frames, strict=True)
    return map_frames(lambda task: frame(*task), tasks, finisher.load(size))


def _keys_by_frame(
    plan: Plan, source: KeySource, prepare: Callable[[KeyPicture], Keyframe], numbers: Sequence[int]
) -> Iterator[Keys]:
    """A keyframe is drawn shortly before its first use, and let go after its last."""
    last_use = {key: turn for turn, number in enumerate(numbers) for key in plan.blends[number].keys}
    drawn = source(plan.keyframes(numbers))
    pictures: dict[Key, KeyPicture] = {}
    ready: OrderedDict[Key, Keyframe] = OrderedDict()
    for turn, number in enumerate(numbers):
        wanted = plan.blends[number].keys
        for key in wanted:
            while key not in pictures:
                picture = next(drawn)
                pictures[picture.key] = picture
            if key not in ready:
                ready[key] = prepare(pictures[key])
                pictures[key] = pictures[key]._replace(gbuffer=None)
            ready.move_to_end(key)
        yield {key: ready[key] for key in wanted}
        for key in wanted:
            if last_use[key] == turn:
                del pictures[key], ready[key]
        while len(ready) > len(wanted) + SPARE_KEYFRAMES:
            ready.popitem(last=False)
