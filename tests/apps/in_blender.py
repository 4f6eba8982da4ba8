"""Runs inside Blender: installs the zip, uses the add-on as its panel does, and writes down what happened."""

import importlib
import json
import os
import sys
import time
import traceback
from pathlib import Path

import bpy

folder, model = Path(sys.argv[-2]), sys.argv[-1]


def build_scene():
    """A cloth falls on a turning, subdivided cube. The first camera zooms and is shifted, and a second cuts in.

    As artists leave a file, the cloth is hidden in the viewport and the cube is in Edit Mode.
    """
    scene, cube, camera = bpy.context.scene, bpy.data.objects["Cube"], bpy.data.objects["Camera"]
    scene.frame_start, scene.frame_end, scene.frame_current = 11, 18, 13
    scene.render.resolution_x, scene.render.resolution_y, scene.render.resolution_percentage = 640, 400, 50
    cube.modifiers.new("Smooth", "SUBSURF")
    camera.data.shift_x, camera.data.shift_y = 0.12, -0.05
    for frame, turn, lens in ((11, 0, 50), (18, 1, 95)):
        cube.rotation_euler.z, camera.data.lens = turn, lens
        cube.keyframe_insert("rotation_euler", frame=frame)
        camera.data.keyframe_insert("lens", frame=frame)
    bpy.ops.mesh.primitive_grid_add(size=2, location=(0, 0, 1.4))
    cloth = bpy.context.object.modifiers.new("Cloth", "CLOTH")
    cloth.point_cache.frame_start = 11
    bpy.ops.object.camera_add(location=(0, -6, 3))
    bpy.context.object.constraints.new("TRACK_TO").target = cube
    for frame, item in ((11, camera), (17, bpy.context.object)):
        scene.timeline_markers.new(item.name, frame=frame).camera = item
    scene.frame_set(13)
    bpy.data.objects["Grid"].hide_set(True)
    bpy.context.view_layer.objects.active = cube
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "shot.blend"))
    return scene


def state(objects):
    return [
        (
            o.name,
            o.mode,
            o.hide_get(),
            o.select_get(),
            [m.name for m in o.modifiers],
            len(o.material_slots),
            len(getattr(o.data, "polygons", ())),
        )
        for o in objects
    ]


def bounds(item):
    points = [item.matrix_world @ v.co for v in item.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.vertices]
    return [extreme(point[axis] for point in points) for extreme in (min, max) for axis in range(3)]


def main():
    bpy.ops.extensions.package_install_files(
        filepath=str(folder / "meshreel.zip"), repo="user_default", enable_on_install=True
    )
    name, scene, facts = "bl_ext.user_default.meshreel", build_scene(), {}
    preferences, originals = bpy.context.preferences.addons[name].preferences, list(scene.objects)
    child, jobs, project, work = (
        importlib.import_module(f"{name}.{module}") for module in ("child", "jobs", "project", "work")
    )
    # So that no task of a quick job goes unreported.
    project.REDRAWING = child.REDRAWING = 0
    before, program, options = state(originals), preferences.program, scene.meshreel
    for key, preferences.program in (("wrong path", str(folder / "absent")), ("right path", program)):
        bpy.ops.meshreel.test()
        facts[key] = preferences.verdict

    options.prompt, options.model, options.quality, options.transparent = '-"red" \\ é', "./absent", "draft", True
    job = jobs.Job(work.render(scene))
    job.finish()
    facts["error"], options.model = job.report.status, model
    job, facts["statuses"] = jobs.Job(work.render(scene)), []
    while not job.report.status.startswith(("Look", "More", "Planning", "Frames")):
        time.sleep(job.step())
        facts["statuses"].append(job.report.status)
    bpy.ops.meshreel.cancel()
    facts["cancelled"] = [job.report.status, job.step(), len(list(folder.glob("meshreel/*/*.png")))]

    bpy.ops.meshreel.render()
    facts["last words"], editor = jobs.Job.latest.report.status, scene.sequence_editor
    (strip,) = editor.strips if hasattr(editor, "strips") else editor.sequences
    facts["strip"] = [
        strip.frame_final_start,
        strip.frame_final_duration,
        [element.filename for element in strip.elements],
    ]
    facts["untouched"] = [state(originals) == before and scene.frame_current == 13]
    bpy.ops.meshreel.apply_look()
    facts["untouched"].append(state(originals) == before and scene.frame_current == 13)
    bpy.ops.object.mode_set(mode="OBJECT")
    copies = [o for o in bpy.data.collections["meshreel take"].objects if o.type == "MESH"]
    facts["textured"] = [any(node.type == "TEX_IMAGE" for node in o.active_material.node_tree.nodes) for o in copies]

    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 8, False
    scene.render.film_transparent, scene.render.filepath = True, f"{folder / 'own'}/"
    bpy.ops.render.render(animation=True)
    scene.render.use_sequencer, scene.render.filepath = True, str(folder / "sequencer.png")
    bpy.ops.render.render(write_still=True)
    scene.frame_set(16)
    facts["bounds"] = [sorted(map(bounds, items)) for items in (copies, [o for o in originals if o.type == "MESH"])]

    for _ in range(2):
        bpy.ops.ed.undo_push()
        scene.frame_end -= 1
    job = jobs.Job(work.apply_look(scene))
    while job.report.reading:
        job.step()
    bpy.ops.ed.undo()
    job.finish()
    facts["after undo"] = job.report.status
    (folder / "facts.json").write_text(json.dumps(facts))


try:
    main()
except BaseException:
    traceback.print_exc()
os._exit(0)
