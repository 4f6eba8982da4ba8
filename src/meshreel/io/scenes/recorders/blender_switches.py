"""Python can read only what Blender's viewport evaluates. These have it evaluate what a render would, for a while."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy

from .blender_curves import all_curves, driver_targets
from .blender_visibility import rendered_layers

# A subdivision rises above its viewport level only up to this many faces. Finer ones cost time and move no outline.
MOST_FACES = 5000
# These hold data for each vertex that reaches them, so the modifiers before them must stay as they are.
_BOUND = {"CLOTH", "SOFT_BODY", "DYNAMIC_PAINT", "MESH_CACHE", "MESH_DEFORM", "SURFACE_DEFORM", "LAPLACIANDEFORM"}
_SUBDIVISIONS = ("SUBSURF", "MULTIRES")
# The viewport's settings, and their twins for renders.
_TWINS = {
    "SCREW": ("steps", "render_steps"),
    "OCEAN": ("viewport_resolution", "resolution"),
    **dict.fromkeys(_SUBDIVISIONS, ("show_viewport", "show_render")),
}


class _Changes(ExitStack):
    """All are undone on leaving."""

    def __init__(self) -> None:
        super().__init__()
        targets = [target for item in bpy.data.objects for target in driver_targets(item)]
        self._read = {(target.id, target.data_path) for target in targets}

    def set(self, owner: Any, name: str, value: object) -> None:
        if (old := getattr(owner, name)) != value:
            setattr(owner, name, value)
            self.callback(setattr, owner, name, old)

    def hold(self, owner: Any, name: str, value: object, twin: str | None = None) -> None:
        """Sets it against its own keys and drivers, and lends it its twin's. One that a driver reads is left alone."""
        block, paths = owner.id_data, [owner.path_from_id(each) for each in (name, twin) if each]
        if any((block, path) in self._read for path in paths):
            return
        for curve in all_curves(block):
            if curve.data_path == paths[0]:
                self.set(curve, "mute", True)
            elif curve.data_path in paths:
                self.callback(setattr, owner, name, getattr(owner, name))  # the curve will write to it
                self.set(curve, "data_path", paths[0])
        self.set(owner, name, value)

    def follow(self, owner: Any, name: str, twin: str) -> None:
        self.hold(owner, name, getattr(owner, twin), twin)


@contextmanager
def rendered_objects_shown() -> Iterator[None]:
    layer, scene = bpy.context.view_layer, bpy.context.scene
    with _Changes() as changes:
        # In these modes a mesh reads as empty, or lacks some of its modifiers.
        if (mode := getattr(layer.objects.active, "mode", "OBJECT")) not in ("OBJECT", "POSE"):
            bpy.ops.object.mode_set(mode="OBJECT")
            changes.callback(bpy.ops.object.mode_set, mode=mode)
        changes.callback(scene.frame_set, scene.frame_current, subframe=scene.frame_subframe)
        groups = [group for group in bpy.data.collections if not group.hide_render]
        for group in (*groups, *rendered_layers(layer.layer_collection)):
            changes.set(group, "hide_viewport", False)
        items = {item for item in bpy.data.objects if item.animation_data or not item.hide_render}
        for item in items:
            changes.hold(item, "hide_viewport", False)
            changes.set(item, "show_instancer_for_viewport", item.show_instancer_for_render)
        for item in [item for item in layer.objects if item in items and item.hide_get()]:
            item.hide_set(False)
            changes.callback(item.hide_set, True)
        yield


@contextmanager
def render_switches() -> Iterator[None]:
    """What there is: modifiers and particles that the viewport leaves out, or has by itself."""
    render = bpy.context.scene.render
    with _Changes() as changes:
        for modifiers in _free_modifiers().values():
            for modifier in (each for each in modifiers if each.type not in _SUBDIVISIONS):
                changes.follow(modifier, "show_viewport", "show_render")
        if render.use_simplify:
            changes.set(render, "simplify_child_particles", render.simplify_child_particles_render)
        for particles in (each for each in bpy.data.particles if each.render_type in ("OBJECT", "COLLECTION")):
            changes.set(particles, "display_method", "RENDER")
            changes.set(particles, "display_percentage", 100)
            changes.set(particles, "child_percent", particles.rendered_child_count)
        for node in (node for group in bpy.data.node_groups for node in group.nodes if node.type == "IS_VIEWPORT"):
            changes.callback(node.id_data.update_tag)  # Blender 5.2 does not notice by itself
            changes.set(node, "mute", True)  # it then says no
            node.id_data.update_tag()
        yield


@contextmanager
def render_resolution() -> Iterator[None]:
    """How fine it is: subdivisions, curves and the like."""
    render = bpy.context.scene.render
    with _Changes() as changes:
        if render.use_simplify:
            _lift_simplify(changes, render)
        for item, modifiers in _free_modifiers().items():
            _subdivide(changes, item, modifiers, render)
            for modifier in (each for each in modifiers if each.type in _TWINS):
                changes.follow(modifier, *_TWINS[modifier.type])
        for curve in bpy.data.curves:
            for owner in curve.splines or [curve]:  # text has no splines
                for name in ("resolution_u", "resolution_v"):
                    changes.set(owner, name, getattr(curve, f"render_{name}") or getattr(owner, name))
        for ball in bpy.data.metaballs:
            changes.set(ball, "resolution", ball.render_resolution)
        yield


def _free_modifiers() -> dict[Any, list[Any]]:
    """For each object, those that no simulation or binding depends on."""
    free, cages = {}, set()
    for item in bpy.data.objects:
        modifiers = list(item.modifiers)
        bound = [each for each in modifiers if each.type in _BOUND or getattr(each, "is_bind", False)]
        free[item] = modifiers[modifiers.index(bound[-1]) :] if bound else modifiers
        cages |= {getattr(each, "target", None) or getattr(each, "object", None) for each in bound}
    return {item: modifiers for item, modifiers in free.items() if item not in cages}


def _lift_simplify(changes: _Changes, render: Any) -> None:
    """The viewport's limit moves into each subdivision, so that lifting it changes no mesh by itself."""
    for modifier in (each for item in bpy.data.objects for each in item.modifiers if each.type in _SUBDIVISIONS):
        changes.hold(modifier, "levels", min(modifier.levels, render.simplify_subdivision))
    changes.set(render, "simplify_subdivision", max(render.simplify_subdivision, render.simplify_subdivision_render))


def _subdivide(changes: _Changes, item: Any, modifiers: list[Any], render: Any) -> None:
    """The level depends on the object alone, so that its look fits in every shot."""
    faces = len(getattr(item.data, "polygons", ())) or 1
    # A cloth is fine enough, and any change to it has it simulated again.
    most = 0 if any(each.type == "CLOTH" for each in modifiers) else MOST_FACES
    for modifier in (each for each in modifiers if each.type in _SUBDIVISIONS and each.show_render):
        seen, level = modifier.levels * modifier.show_viewport, modifier.render_levels
        if render.use_simplify:
            level = min(level, render.simplify_subdivision_render)
        while level > seen and faces * 4**level > most:
            level -= 1
        changes.hold(modifier, "levels", level)
        faces *= 4**level
