"""Pictures of keyframes become a video. Any source of pictures will do: this needs no model, and no torch."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshreel.animation.composite import Compositor
from meshreel.animation.plan import Plan
from meshreel.animation.propagation import propagate
from meshreel.animation.residual import Keyframe, make_keyframe
from meshreel.config.presets import PropagationConfig
from meshreel.geometry.filters import upload_image
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.threads import map_frames
from meshreel.scene.shot import Shot

# Keyframes that are kept ready beyond those of the current frame. The others wait as 8-bit pictures.
SPARE_KEYFRAMES = 4


class KeyPicture(NamedTuple):
    number: int
    gbuffer: GBuffer  # on the canvas
    pixels: NDArray[np.uint8]  # [H, W, 3]


# Draws these frames, in this order, as they are asked for.
KeySource = Callable[[Sequence[int]], Iterator[KeyPicture]]
Keys = Mapping[int, Keyframe]


def render(
    shot: Shot,
    plan: Plan,
    source: KeySource,
    compositor: Compositor,
    config: PropagationConfig,
    numbers: Sequence[int],
    device: object,
) -> Iterator[NDArray[np.uint8]]:
    def frame(number: int, keys: Keys) -> NDArray[np.uint8]:
        viewpoint = shot.viewpoint(number)
        gbuffer = keys[number].gbuffer if number in keys else plan.canvas.rasterise(viewpoint, device)
        weighted = {keys[key]: weight for key, weight in plan.weights[number].items()}
        residual = propagate(gbuffer, compositor.shade(gbuffer), weighted, config) if keys else None
        return compositor.composite(plan.canvas.at_frame_size(gbuffer, viewpoint), residual)

    def prepare(number: int, pixels: NDArray[np.uint8], gbuffer: GBuffer | None) -> Keyframe:
        gbuffer = gbuffer or plan.canvas.rasterise(shot.viewpoint(number), device)
        return make_keyframe(gbuffer, upload_image(pixels, gbuffer.device), compositor.static(gbuffer), config)

    tasks = zip(numbers, _keys_by_frame(plan, source, prepare, numbers), strict=True)
    return map_frames(lambda task: frame(*task), tasks, plan.canvas.frame_size)


def _keys_by_frame(
    plan: Plan,
    source: KeySource,
    prepare: Callable[[int, NDArray[np.uint8], GBuffer | None], Keyframe],
    numbers: Sequence[int],
) -> Iterator[Keys]:
    """A keyframe is drawn shortly before its first use, and let go after its last."""
    last_use = {key: number for number in numbers for key in plan.weights[number]}
    drawn = source(plan.keyframes(numbers))
    pictures: dict[int, NDArray[np.uint8]] = {}
    ready: OrderedDict[int, Keyframe] = OrderedDict()
    for number in numbers:
        wanted = plan.weights[number]
        for key in wanted:
            if key not in pictures:
                picture = next(drawn)
                pictures[key] = picture.pixels
                ready[key] = prepare(key, picture.pixels, picture.gbuffer)
            elif key not in ready:  # a loop has come back to it
                ready[key] = prepare(key, pictures[key], None)
            ready.move_to_end(key)
        yield {key: ready[key] for key in wanted}
        for key in wanted:
            if last_use[key] == number:
                del pictures[key], ready[key]
        while len(ready) > len(wanted) + SPARE_KEYFRAMES:
            ready.popitem(last=False)
