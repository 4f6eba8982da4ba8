"""The size at which the model draws a frame."""

from dataclasses import dataclass, replace

from meshreel.config.resolve import Config
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.kernels import Size
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shot import Shot

# A model draws well between these shares of its native area.
GOOD_AREAS = (0.75, 1.35)


@dataclass(frozen=True)
class Canvas:
    """Frames have `frame_size`. The model draws pictures of `size`, whose top left `drawn` part shows the frame."""

    frame_size: Size
    drawn: Size
    size: Size

    @staticmethod
    def of(shot: Shot, config: Config) -> "Canvas":
        native, factor = config.native_size, config.vae_factor
        frame_size = drawn = width, height = shot.size_for(native, factor)
        suits = width % factor == height % factor == 0 and GOOD_AREAS[0] <= width * height / native**2 <= GOOD_AREAS[1]
        if config.preset.draws_near_native_size and not suits:
            drawn = shot.size_near(native, factor, width / height)
        # The model draws whole latent pixels, so its picture may reach a little further right and down.
        return Canvas(frame_size, drawn, (drawn[0] + -drawn[0] % factor, drawn[1] + -drawn[1] % factor))

    def rasterise(self, viewpoint: Viewpoint, device: object) -> GBuffer:
        camera = viewpoint.camera.with_aspect(self.frame_size[0] / self.frame_size[1]).extended(self.drawn, self.size)
        return rasterise(replace(viewpoint, camera=camera), self.size, device, camera.aspect)

    def at_frame_size(self, gbuffer: GBuffer, viewpoint: Viewpoint) -> GBuffer:
        """`gbuffer` is the viewpoint's on the canvas, which may have that size already."""
        if gbuffer.size == self.frame_size:
            return gbuffer
        return rasterise(viewpoint, self.frame_size, gbuffer.tensor_device)
