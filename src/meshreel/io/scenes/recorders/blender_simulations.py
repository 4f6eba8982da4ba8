"""Blender's simulations that are not baked. They advance only frame by frame, and an edit throws their frames away."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import bpy

# A task, and how many of how many frames are done.
Playback = Generator[tuple[str, int, int], None, None]


def play(task: str, frames: range) -> Playback:
    for done, frame in enumerate(frames, 1):
        bpy.context.scene.frame_set(frame)
        yield task, done, len(frames)


def live_caches() -> list[Any]:
    world, graph = bpy.context.scene.rigidbody_world, bpy.context.evaluated_depsgraph_get()
    caches = [world.point_cache] if world and world.enabled else []
    for item in (block.original for block in graph.ids if isinstance(block, bpy.types.Object)):
        for modifier in (modifier for modifier in item.modifiers if modifier.show_viewport):
            caches += caches_of(modifier)
    return [cache for cache in caches if not cache.is_baked]


def simulate(caches: list[Any]) -> Playback:
    """Fills them up to the scene's last frame. They may start before the scene does."""
    scene = bpy.context.scene
    if starts := [cache.frame_start for cache in caches if cache.frame_end >= scene.frame_start]:
        yield from play("Simulating", range(min(*starts, scene.frame_start), scene.frame_end + 1))


def go_to_start() -> None:
    """Frame by frame, since a cloth takes a jump as one long step, and keeps the result."""
    scene = bpy.context.scene
    for frame in range(
        min([scene.frame_start, *(cache.frame_start for cache in live_caches())]), scene.frame_start + 1
    ):
        scene.frame_set(frame)


def lead_in() -> Playback:
    """Simulation zones may start before the scene does. No operator holds their frames, so nothing may change after."""
    scene = bpy.context.scene
    bakes = [bake for item in scene.objects for each in item.modifiers for bake in getattr(each, "bakes", ())]
    usual = scene.simulation_frame_start if scene.use_custom_simulation_range else scene.frame_start
    starts = [bake.frame_start if bake.use_custom_simulation_frame_range else usual for bake in bakes]
    yield from play("Simulating", range(min(starts, default=scene.frame_start), scene.frame_start))


def switch_on_simulations() -> None:
    """Those that are off only in the viewport, so that they too run from their own first frame."""
    for modifier in (modifier for item in bpy.context.scene.objects for modifier in item.modifiers):
        if modifier.show_render and not modifier.show_viewport and caches_of(modifier):
            modifier.show_viewport = True


def refill_caches() -> Playback:
    """Blender marks a cache as outdated even after a change that was undone, and F12 would show it frozen."""
    yield from simulate([cache for cache in live_caches() if cache.is_outdated])


@contextmanager
def frozen(caches: list[Any]) -> Iterator[None]:
    """For the time being they count as baked, which keeps their frames."""
    held = [cache for cache in caches if _run(bpy.ops.ptcache.bake_from_cache, cache)]
    try:
        yield
    finally:
        for cache in held:
            _run(bpy.ops.ptcache.free_bake, cache)


def _run(operator: Any, cache: Any) -> bool:
    """Blender refuses for a cache that is linked from another file."""
    with bpy.context.temp_override(point_cache=cache):
        return bool(operator.poll() and operator())


def caches_of(modifier: Any) -> list[Any]:
    if modifier.type == "PARTICLE_SYSTEM":
        system = modifier.particle_system
        return [system.point_cache] if system.settings.type != "HAIR" or system.use_hair_dynamics else []
    if modifier.type == "DYNAMIC_PAINT" and modifier.canvas_settings:
        return [surface.point_cache for surface in modifier.canvas_settings.canvas_surfaces]
    return [modifier.point_cache] if modifier.type in ("CLOTH", "SOFT_BODY") else []
