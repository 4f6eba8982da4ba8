"""Runs inside Blender: saves and reads scenes whose viewport and render differ, and notes the vertices of both."""

import json
import os
import sys
import traceback
from pathlib import Path

import bpy
import numpy as np

sys.path.append(sys.argv[2])
from recorders.blender import record_scene
from recorders.blender_simulations import refill_caches
from recorders.blender_switches import render_resolution, rendered_objects_shown
from recorders.recording import Limits, Recording

folder, FIRST, LAST = Path(sys.argv[1]), 6, 9


def add(name, kind="cube", **options):
    getattr(bpy.ops.mesh, f"primitive_{kind}_add")(**options)
    bpy.context.object.name = name
    return bpy.context.object


def modify(item, kind, **settings):
    modifier = item.modifiers.new(kind, kind)
    for name, value in settings.items():
        setattr(modifier, name, value)
    return modifier


def key(owner, name, *values):
    for frame, value in zip((FIRST, LAST), values, strict=True):
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)


def modifiers():
    modify(add("default subdivision"), "SUBSURF")
    modify(add("finer in the viewport"), "SUBSURF", levels=3, render_levels=1)
    modify(add("off in the viewport"), "ARRAY", show_viewport=False)
    modify(add("off in renders"), "ARRAY", show_render=False)
    modify(add("screw"), "SCREW", steps=3)
    modify(add("driven level"), "SUBSURF").driver_add("levels").driver.expression = "0"
    modify(add("dense", "grid", x_subdivisions=40, y_subdivisions=40), "SUBSURF", render_levels=3)


def keyed_switches():
    key(modify(add("keyed for renders"), "DISPLACE"), "show_render", True, False)
    both = modify(add("keyed for both"), "DISPLACE")
    for name in ("show_viewport", "show_render"):
        key(both, name, False, True)


def visibility():
    key(add("keyed out of the viewport"), "hide_viewport", False, True)
    add("driven out of the viewport").driver_add("hide_viewport").driver.expression = "1"
    key(switch := add("switch"), "hide_viewport", False, True)
    switch.hide_render = True
    driver = add("follows a viewport switch").driver_add("hide_render").driver
    driver.type, target = "AVERAGE", driver.variables.new().targets[0]
    target.id, target.data_path = switch, "hide_viewport"


def generators():
    bpy.ops.curve.primitive_bezier_circle_add()
    ring = bpy.context.object.data
    bpy.context.object.name, ring.bevel_depth, ring.render_resolution_u = "curve", 0.1, 9
    ring.splines[0].resolution_u = 2
    bpy.ops.object.metaball_add()
    bpy.context.object.name = "metaball"
    group = bpy.data.node_groups.new("Proxy", "GeometryNodeTree")
    group.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
    kinds = ("GeometryNodeIsViewport", "GeometryNodeMeshCone", "GeometryNodeSwitch", "NodeGroupOutput")
    question, cone, switch, output = map(group.nodes.new, kinds)
    switch.input_type = "GEOMETRY"
    for source, socket in ((question, switch.inputs[0]), (cone, switch.inputs[1]), (switch, output.inputs[0])):
        group.links.new(source.outputs[0], socket)
    modify(add("asks if it is the viewport"), "NODES", node_group=group)
    grass = modify(add("lawn"), "PARTICLE_SYSTEM").particle_system.settings
    grass.type, grass.count, grass.render_type, grass.instance_object = "HAIR", 10, "OBJECT", add("blade", "cone")
    grass.display_percentage, grass.child_type, grass.child_percent = 20, "SIMPLE", 1
    grass.rendered_child_count = 2


def simulations():
    """They start before the shot does, and are not baked."""
    for item, kinds in (
        (add("collider"), ("SUBSURF", "COLLISION")),
        (add("cloth", "grid", location=(0, 0, 0.9)), ("CLOTH", "SUBSURF")),
        (add("draped", "grid", location=(0, 0, 1.9)), ("SUBSURF", "CLOTH")),
    ):
        for kind in kinds:
            modify(item, kind)
    modify(add("rigid body"), "SUBSURF")
    bpy.ops.rigidbody.object_add()


def simplified():
    render = bpy.context.scene.render
    render.use_simplify, render.simplify_subdivision, render.simplify_subdivision_render = True, 0, 1
    modify(add("simplified"), "SUBSURF", levels=2)


def summary(graph):
    """For each name, the count of its vertices, instances included, their sum with Y up, and their mean size."""
    found = {}
    for instance in graph.object_instances:
        if instance.object.type == "MESH" and instance.show_self and not instance.object.hide_render:
            points = np.reshape(
                [(instance.matrix_world @ each.co)[:] for each in instance.object.data.vertices], (-1, 3)
            )
            count, (x, y, z), size = len(points), points.sum(0), np.abs(points).sum() / max(1, points.size)
            found[instance.object.name] = np.add(found.get(instance.object.name, 0), (count, x, z, -y, size)).tolist()
    return found


class Witness(bpy.types.RenderEngine):
    bl_idname = bl_label = "WITNESS"

    def render(self, graph):
        rendered.append(summary(graph))


def state():
    """What the viewport shows, and what a render gets without the timeline being played again."""
    scene = bpy.context.scene
    scene.frame_set(FIRST)
    shown = summary(bpy.context.evaluated_depsgraph_get())
    rendered.clear()
    for scene.frame_current in (LAST, FIRST):
        bpy.ops.render.render()
    scene.frame_set(1)  # where Blender empties an outdated cache
    return {"viewport": shown, "last": rendered[0], "first": rendered[1]}


def main():
    bpy.utils.register_class(Witness)
    scenes = {
        "scene": (modifiers, visibility, generators, simulations),
        "simplified cloth": (simplified, simulations),
        "simple": (keyed_switches, simplified),
    }
    for name, builders in scenes.items():
        bpy.ops.wm.read_homefile(use_factory_startup=True)
        bpy.data.objects.remove(bpy.data.objects["Cube"])
        scene = bpy.context.scene
        scene.frame_start, scene.frame_end, scene.render.engine = FIRST, LAST, "WITNESS"
        scene.render.resolution_percentage = 1
        for build in builders:
            build()
        bpy.ops.wm.save_as_mainfile(filepath=str(folder / f"{name}.blend"))
        for frame in range(1, LAST + 1):
            scene.frame_set(frame)
        before = state()
        (folder / name).mkdir()
        with rendered_objects_shown():
            list(record_scene(Recording(folder / name, Limits(10**6, 10**3, 10**3)), render_resolution))
            list(refill_caches())
        baked = bpy.data.objects["cloth"].modifiers["CLOTH"].point_cache.is_baked if simulations in builders else False
        (folder / f"{name}.json").write_text(json.dumps({"before": before, "after": state(), "baked": baked}))


rendered = []
try:
    main()
except BaseException:
    traceback.print_exc()
os._exit(0)
