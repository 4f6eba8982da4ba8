"""How well the shadows that meshreel casts overlap Cycles'."""

from dataclasses import replace

from benchmarks.truth.facts import SHADOW_FRAME, SIZE
from benchmarks.truth.reference import Reference, read_frames, run_in_blender
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.occluders import Tracer
from meshreel.scene.arrays import Bools, Floats
from meshreel.scene.lights import BLACK
from meshreel.scene.scene import Scene
from meshreel.scene.shading import SRGB_POWER, WHITE, Shading
from meshreel.scene.shot import Shot, make_shot

# The least cosine at which a surface counts as facing the sun.
FACING = 0.1


def shadow_overlap(reference: Reference, scene: Scene) -> float:
    """Intersection over union, in one frame. `scene` has the sun."""
    folders = [reference.folder / name for name in ("shadowed", "unshadowed")]
    if not all(folder.exists() for folder in folders):
        run_in_blender("render", "write_sunlight", reference.folder)
    theirs = _cast_shadows(*(read_frames(folder, [SHADOW_FRAME])[SHADOW_FRAME][..., 1] / 255 for folder in folders))
    shot = make_shot(scene, size=SIZE)
    ours = _cast_shadows(_sunlight(shot, casts_shadows=True), _sunlight(shot, casts_shadows=False))
    return float((ours & theirs).sum() / (ours | theirs).sum())


def _cast_shadows(shadowed: Floats, unshadowed: Floats) -> Bools:
    """Surface that faces the sun, and loses over half of its light."""
    return (unshadowed > FACING) & (shadowed < unshadowed / 2)


def _sunlight(shot: Shot, *, casts_shadows: bool) -> Floats:  # [H, W], linear
    assert shot.scene.lights
    viewpoint = shot.viewpoint(SHADOW_FRAME)
    (sun,) = shot.scene.lights(viewpoint.time).direct
    shading = Shading(direct=(replace(sun, colour=WHITE, casts_shadows=casts_shadows),), distance=BLACK)
    lighting = Illuminator(shot, shading, Tracer(shot, CPU)).shade(rasterise(viewpoint, SIZE), antialiased=True)
    return lighting.diffuse.numpy()[..., 1] ** SRGB_POWER
