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
            caches += _caches_of(modifier)
    return [cache for cache in caches if not cache.is_baked]


def simulate(caches: list[Any]) -> Playback:
    """Fills them up to the scene's last frame. They may start before the scene does."""
    scene = bpy.context.scene
    if starts := [cache.frame_start for cache in caches if cache.frame_end >= scene.frame_start]:
        yield from play("Simulating", range(min(*starts, scene.frame_start), scene.frame_end + 1))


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


def _caches_of(modifier: Any) -> list[Any]:
    if modifier.type == "PARTICLE_SYSTEM":
        system = modifier.particle_system
        return [system.point_cache] if system.settings.type != "HAIR" or system.use_hair_dynamics else []
    if modifier.type == "DYNAMIC_PAINT" and modifier.canvas_settings:
        return [surface.point_cache for surface in modifier.canvas_settings.canvas_surfaces]
    return [modifier.point_cache] if modifier.type in ("CLOTH", "SOFT_BODY") else []
