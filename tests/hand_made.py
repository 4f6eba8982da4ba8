"""A shot with a look and keyframes that no model made."""

from dataclasses import dataclass, field

import numpy as np

from meshreel.animation import pipeline
from meshreel.animation.backdrop import stored_backdrop
from meshreel.animation.binding import LookBinding
from meshreel.animation.canvas import Canvas
from meshreel.animation.composite import Compositor
from meshreel.animation.keyframes import Keyframes
from meshreel.animation.plan import Plan
from meshreel.config.presets import PlannerConfig, PropagationConfig
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Provenance
from meshreel.geometry.atlas import unwrap
from meshreel.scene.environment import Environment
from meshreel.scene.shapes import torus
from meshreel.scene.shot import make_shot
from meshreel.texturing.look import Look, Trajectory
from tests.scenes import camera_at, scene_of

SHOT = make_shot(scene_of(torus(0.9, 0.4), duration=0.5, cameras={"Round": lambda time: camera_at(100 * time, 40)}))
NUMBERS = range(SHOT.frame_count)
# What each keyframe adds to the colour of the surface.
TINT = np.array([40, 0, -20])


def compositor_for(canvas, device="cpu"):
    rng = np.random.default_rng(0)
    atlas = unwrap([SHOT.viewpoint(0).pose], 8)
    latents = np.zeros((1, 1, 4, 1, 1), np.float16)
    look = Look(
        full_prompt=Prompt("", "", 1, 1),
        provenance=Provenance("none", None, "none", "standard", 0),
        atlas=atlas,
        texture=rng.integers(60, 180, (*atlas.size[::-1], 3), dtype=np.uint8),
        backdrop=np.zeros((*canvas.size[::-1], 3), np.uint8),
        sources=(SHOT.viewpoint(0),),
        trajectory=Trajectory(np.ones(1), latents, latents),
        sides=("",),
        face_regions=np.zeros(len(atlas.uvs), np.uint8),
    )
    backdrop = stored_backdrop(Environment(rng.integers(60, size=(72, 144, 3), dtype=np.uint8)), SHOT, device)
    return Compositor(canvas, LookBinding(SHOT.scene.objects, [look], device), backdrop)


@dataclass
class HandMade:
    """Its keyframes are the static render, tinted."""

    canvas: Canvas
    device: str = "cpu"
    asked: list[int] = field(default_factory=list)

    def __post_init__(self):
        self.compositor = compositor_for(self.canvas, self.device)
        keyframes = Keyframes(SHOT, self.canvas.frame_size[0] / self.canvas.frame_size[1], PlannerConfig())
        self.plan = Plan(self.canvas, dict(zip(NUMBERS, keyframes.weights(NUMBERS), strict=True)))

    def source(self, numbers):
        for number in numbers:
            self.asked.append(number)
            gbuffer = self.canvas.rasterise(SHOT.viewpoint(number), self.device)
            picture = 255 * self.compositor.static(gbuffer).numpy()[..., :3] + TINT * gbuffer.alpha.numpy()[..., None]
            yield pipeline.KeyPicture(number, gbuffer, picture.round().astype(np.uint8))

    def frames(self, numbers=NUMBERS):
        return pipeline.render(SHOT, self.plan, self.source, self.compositor, PropagationConfig(), numbers, self.device)
