"""A shot with a look and keyframes that no model made."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import ndimage

from meshreel.animation import pipeline
from meshreel.animation.backdrop import stored_backdrop
from meshreel.animation.binding import LookBinding
from meshreel.animation.canvas import Canvas
from meshreel.animation.composite import Compositor
from meshreel.animation.crops import Key, layer_meshes
from meshreel.animation.plan import plan_layers
from meshreel.config.presets import PlannerConfig, PropagationConfig
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Provenance
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.environment import Environment
from meshreel.scene.layers import Layer
from meshreel.scene.scene import joined_faces
from meshreel.scene.shapes import torus
from meshreel.scene.shot import Shot, make_shot
from meshreel.texturing.look import Look, Trajectory
from tests.scenes import camera_at, scene_of

SHOT = make_shot(scene_of(torus(0.9, 0.4), duration=0.5, cameras={"Round": lambda time: camera_at(100 * time, 40)}))


def compositor_for(canvas, device="cpu", shot=SHOT, colour=None):
    """Its texture is random, or of one `colour`."""
    rng = np.random.default_rng(0)
    atlas = unwrap([shot.viewpoint(0).pose], 8)
    texture = rng.integers(60, 180, (*atlas.size[::-1], 3), dtype=np.uint8)
    latents = np.zeros((1, 1, 4, 1, 1), np.float16)
    look = Look(
        full_prompt=Prompt("", "", 1, 1),
        provenance=Provenance("none", None, "none", "standard", 0),
        atlas=atlas,
        texture=texture if colour is None else np.full_like(texture, colour),
        backdrop=np.zeros((*canvas.size[::-1], 3), np.uint8),
        sources=(shot.viewpoint(0),),
        trajectory=Trajectory(np.ones(1), latents, latents),
        sides=("",),
        face_regions=np.zeros(len(atlas.uvs), np.uint8),
    )
    backdrop = stored_backdrop(Environment(rng.integers(60, size=(72, 144, 3), dtype=np.uint8)), shot, device)
    return Compositor(canvas, LookBinding(shot.scene.objects, [look], device), backdrop)


def stripes(gbuffer, mesh, pose):  # [H, W, 1]
    """Grey levels that are fixed to the surface. `pose` is any one of the scene's."""
    corners = torch.tensor(pose.vertices[mesh.vertices][joined_faces(mesh.objects)]).float()
    fragments = fragments_of(gbuffer)
    places = fragments.points.interpolate(corners - corners.mean((0, 1))).sum(1, keepdim=True)
    return fragments.resolve(30 * torch.sin(14 * places.cpu()).to(places.device))[0, ..., None].cpu().numpy()


def furry(key, gbuffer, start, length=4):
    """The subject's mean colour, in an even coat."""
    alpha = gbuffer.alpha.numpy()
    coat = ndimage.distance_transform_edt(alpha < 0.5) <= length
    return np.where((coat & (alpha < 1))[..., None], start[alpha == 1].mean(0), start)


@dataclass
class HandMade:
    """Its keyframes are the static render with stripes, or what `draw` makes of it."""

    canvas: Canvas
    device: str = "cpu"
    shot: Shot = SHOT
    layers: tuple[Layer, ...] = (Layer("ring", (0,)),)
    colour: tuple[int, int, int] | None = None
    draw: Callable | None = None  # takes a key, its G-buffer and its start, and gives its picture
    side: int = 96
    asked: list[Key] = field(default_factory=list)

    def __post_init__(self):
        self.compositor = compositor_for(self.canvas, self.device, self.shot, self.colour)
        self.numbers = range(self.shot.frame_count)
        self.plan = plan_layers(self.shot, self.layers, self.canvas, self.side, PlannerConfig(), self.numbers)
        self.meshes = layer_meshes(self.shot.scene.objects, self.layers)

    def source(self, keys):
        for key in keys:
            self.asked.append(key)
            mesh = self.meshes[key.layer]
            gbuffer = mesh.rasterise(key, self.shot.viewpoint(key.number), self.canvas.frame_size, self.device)
            start = 255 * self.compositor.binding.of_faces(mesh.faces).shade(gbuffer).numpy()[..., :3]
            picture = (self.draw or self.striped)(key, gbuffer, start)
            yield pipeline.KeyPicture(
                key, gbuffer, *(x.round().clip(0, 255).astype(np.uint8) for x in (start, picture))
            )

    def striped(self, key, gbuffer, start):
        return start + stripes(gbuffer, self.meshes[key.layer], self.shot.scene.pose(0))

    def frames(self, numbers=None):
        numbers = numbers or self.numbers
        config = PropagationConfig()
        frames = pipeline.render(self.shot, self.plan, self.source, self.compositor, config, numbers, self.device)
        return (frame.pixels() for frame in frames)

    def gbuffer(self, number=0):
        return rasterise(self.shot.viewpoint(number), self.canvas.frame_size, self.device)

    def added(self, number=0):
        """What keyframes add to a frame."""
        return next(self.frames([number])).astype(int) - self.compositor.composite(self.gbuffer(number))
