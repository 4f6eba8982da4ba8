"""A shot without a model or torch: in clay, or as one pass."""

from collections.abc import Iterator, Sequence

from meshreel.animation.finishing import Finisher
from meshreel.config.finish import Finish
from meshreel.config.kinds import Sun
from meshreel.errors import MeshreelError
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.passes import clay_lighter, clay_pass, pass_frames
from meshreel.scene.frame import Frame
from meshreel.scene.shot import Shot

# Without a size, a preview has the area of a square this wide.
PREVIEW_SIDE = 512


def preview_frames(shot: Shot, numbers: Sequence[int], kind: str, light: str | Sun, finish: Finish) -> Iterator[Frame]:
    size = shot.size_for(PREVIEW_SIDE, 8)
    if kind != "clay":
        if finish.is_float or finish.passes:
            raise MeshreelError(
                f"kind={kind!r} gives that one picture. For floats or more passes, give passes= to clay."
            )
        return map(Frame, pass_frames(shot, numbers, size, kind))
    finisher = Finisher(shot, finish)
    lighter = clay_lighter(shot, light, with_shadow=finisher.needs_shadow)

    def draw(gbuffer: GBuffer) -> Frame:
        lighting = lighter(gbuffer)
        return finisher(clay_pass(gbuffer, lighting, is_float=finisher.is_float), gbuffer, lighting)

    return finisher.frames(draw, numbers, size)
