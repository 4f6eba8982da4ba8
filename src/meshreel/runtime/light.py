"""Decides the light of a render from looks."""

from collections.abc import Callable, Sequence

from meshreel.config.presets import PRESETS
from meshreel.geometry.exposure import choose_shading, daylight
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.lighting import Illuminator, Lighting
from meshreel.geometry.occluders import Tracer
from meshreel.io.inputs import Inputs
from meshreel.scene.shading import Shading
from meshreel.texturing.baked_light import baked_light
from meshreel.texturing.look import Look


def look_shading(inputs: Inputs, looks: Sequence[Look]) -> Shading | None:
    """The file's lights, else those kept in a look, else daylight. A plate has its own, and the thesis had none."""
    settings = inputs.settings
    is_published = inputs.needs_model and not PRESETS[settings.preset].has_environment
    if not inputs.takes_light or (settings.light == "auto" and (settings.plate or is_published)):
        return None
    kept = next((look.lights for look in looks if isinstance(look.lights, Shading)), None)
    shading = choose_shading(inputs.shot, settings.light, kept)
    return daylight(inputs.shot) if shading is None and settings.light == "auto" else shading


def lighting_for(
    inputs: Inputs, looks: Sequence[Look], ground_level: float | None, device: str
) -> Callable[[GBuffer], Lighting] | None:
    shading = look_shading(inputs, looks)
    if shading is None:
        return None
    baked = baked_light(inputs.shot.scene.objects, looks) if looks else None
    illuminator = Illuminator(inputs.shot, shading, Tracer(inputs.shot, device, ground_level), baked)
    with_shadow = not {"all", "shadow"}.isdisjoint(inputs.settings.passes or ())
    return lambda gbuffer: illuminator.shade(gbuffer, antialiased=True, with_shadow=with_shadow)
