"""Lights a shot that has no painted keys to say how: by the file's lights, a sun of the user's, or a look's."""

import math
from dataclasses import replace

import numpy as np

from meshreel.config.kinds import Sun
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.light_transport import LightProbes
from meshreel.geometry.occluders import Tracer
from meshreel.geometry.probes import probes_of
from meshreel.geometry.surfels import probe_surfels, viewer_of
from meshreel.scene.arrays import Floats
from meshreel.scene.lights import BLACK, Light
from meshreel.scene.scenery import find_scenery
from meshreel.scene.shading import SRGB_OFFSET, SRGB_POWER, Shading, vector
from meshreel.scene.shot import Shot

# A fair day, in which a surface that half faces the sun keeps its colour.
SUN, SKY, BOUNCE, SUN_RADIUS = 0.85, 0.3, 0.1, 0.02
# Without any light to go by, the sun stands this far to the camera's left, and this high.
SUN_TURN, SUN_HEIGHT = -50.0, 45.0
# The well-lit parts of a shot are brought between these levels. Within them, a file's lights are as bright as it says.
DIMMEST, BRIGHTEST = 0.3, 1.1
WELL_LIT = 0.9  # a quantile
# Rays do not bounce, so this share of the mean direct light is added everywhere.
BOUNCED = 0.3
_PROBE_SIDE = 24


def choose_shading(shot: Shot, light: str | Sun, kept: Shading | None = None) -> Shading | None:
    """`kept` is a look's or the keys'. None is no light at all."""
    if light == "none":
        return None
    if isinstance(light, Sun):
        return under_sun(shot, light, kept)
    has_met_lights = kept is not None and (kept.from_file.direct or any(kept.from_file.ambient))
    if shot.scene.lights and not has_met_lights and (own := _file_shading(shot)):
        return replace(own, responses=kept.responses) if kept else own
    return kept


def daylight(shot: Shot) -> Shading:
    x, _, z = -shot.camera(0).forward
    return under_sun(shot, Sun(math.degrees(math.atan2(x, z)) + SUN_TURN, SUN_HEIGHT))


def under_sun(shot: Shot, sun: Sun, kept: Shading | None = None) -> Shading:
    """It takes the place of the `kept` sun, if there is one. A dark colour dims the sky too, which makes night."""
    angle = math.radians(sun.angle)
    height = math.radians(sun.height)
    towards = np.array([math.sin(angle) * math.cos(height), math.sin(height), math.cos(angle) * math.cos(height)])
    tint = ((np.array(sun.colour) / 255 + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** SRGB_POWER
    dusk = tint.max() if tint.max() > 0.5 else (tint.max() + tint) / 2
    lights = kept and kept.with_scene(None)
    suns = [light for light in lights.direct if light.kind == "sun"] if lights else []
    old = max(suns, key=lambda light: sum(light.colour), default=None)
    if not (kept and lights and old):
        kept = Shading(fill=vector(BOUNCE), reach=occlusion_reach(shot))
        lights = replace(kept, ambient=vector(SKY))
        old = Light(kind="sun", colour=vector(SUN), radius=SUN_RADIUS)
    return replace(
        kept,
        direct=(replace(old, colour=vector(tint * old.colour), direction=vector(-towards), casts_shadows=True),),
        ambient=vector(dusk * np.array(lights.ambient)),
        fill=vector(dusk * np.array(kept.fill)),
        gradient=(BLACK, vector(dusk * np.array(kept.gradient[1])), BLACK),  # sideways, it was the old sun's bounce
        level=kept.level * float(np.mean(dusk)),
        distance=vector(dusk),
        direct_gain=BLACK,
        ambient_gain=BLACK,
    )


def occlusion_reach(shot: Shot) -> float:
    """About the size of the largest thing that moves, or else of the subject."""
    first, *later = (viewpoint.pose for viewpoint in shot.spread(5))
    low, high = first.object_bounds
    moves = np.any([(pose.object_bounds[0] != low).any(1) for pose in (first, *later)], axis=0)
    sizes = (high - low).max(1)[moves if moves.any() else ~find_scenery(first)]
    return float(1.5 * sizes.max(initial=1e-6))


def _file_shading(shot: Shot) -> Shading | None:
    """None if its lights give no direct light to what the shot shows."""
    direct, ambient = _measure_light(shot)
    if not direct.any():
        return None
    bounce = BOUNCED * direct.mean(0)
    well_lit = float(np.quantile((direct + ambient + bounce).max(1), WELL_LIT))
    if well_lit <= 0:
        return None
    level = float(np.clip(well_lit, DIMMEST, BRIGHTEST))
    gain = level / well_lit
    return Shading(
        ambient=vector(gain * bounce / 2),
        fill=vector(gain * (bounce + BOUNCED * ambient.mean(0)) / 2),
        reach=occlusion_reach(shot),
        level=level,
        distance=vector(min(1, level / 0.7) ** 2),
        direct_gain=vector(gain),
        ambient_gain=vector(gain),
    )


def _measure_light(shot: Shot) -> tuple[Floats, Floats]:  # [P, 3] twice
    """The direct and the ambient light at points all over the shot's pictures."""
    assert shot.scene.lights
    tracer = Tracer(shot, CPU)
    size = shot.size_near(_PROBE_SIDE, 1, shot.size[0] / shot.size[1] if shot.size else shot.camera(0).aspect)
    direct, ambient = [], []
    for viewpoint in shot.spread(5):
        lights = shot.scene.lights(shot.scene.clip_time(viewpoint.time))
        gbuffer = rasterise(viewpoint, size)
        viewer = viewer_of(gbuffer, tracer)
        surfels = probe_surfels(viewer, probes_of(gbuffer, size))
        probes = LightProbes(viewer, surfels, tracer.hierarchies(viewpoint.pose, 0), tracer.origin)
        colours = np.array([light.colour for light in lights.direct]).reshape(-1, 3)
        direct.append(probes.arriving(lights.direct).prod(2).T @ colours)
        ambient.append(np.tile(lights.ambient, (len(surfels), 1)))
    return np.concatenate(direct), np.concatenate(ambient)
