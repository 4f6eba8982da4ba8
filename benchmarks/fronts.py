"""The front ends: how quickly the studio answers, and what it and the Blender extension add to a render.

It needs `chromium` on the PATH. Blender's row needs a Python that has `bpy` in MESHREEL_BLENDER.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks import studio
from benchmarks.report import print_table
from benchmarks.shots import PROMPT

MESHREEL = (sys.executable, "-m", "meshreel")
ROUNDS = 5
IN_BLENDER = """
import bpy, os, sys, time
archive = os.path.abspath("meshreel-blender.zip")
bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
scene, cube = bpy.context.scene, bpy.data.objects["Cube"]
scene.frame_end, scene.render.resolution_x, scene.render.resolution_y = 24, 256, 256
for frame, cube.rotation_euler.z in ((1, 0), (25, 1)):
    cube.keyframe_insert("rotation_euler", frame=frame)
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("shot.blend"))
bpy.ops.export_scene.gltf(filepath="shot.glb", export_cameras=True, export_anim_slide_to_zero=True)
scene.meshreel.prompt, scene.meshreel.model = sys.argv[1:]
started = time.perf_counter()
bpy.ops.meshreel.render()
assert len(scene.sequence_editor.strips[0].elements) == 24
print(time.perf_counter() - started, flush=True)
os._exit(0)
"""


def _command(folder: str, *line: str) -> float:
    started = time.perf_counter()
    subprocess.run([*MESHREEL, *line], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def _addon(folder: str, model: str) -> float:
    _command(folder, "addon")
    line = [os.environ["MESHREEL_BLENDER"], "-c", IN_BLENDER, PROMPT, model]
    environment = os.environ | {"BLENDER_USER_RESOURCES": folder}
    printed = subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout
    return float(printed.split()[-1])


def _addon_ratio(model: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        addon = _addon(folder, model)
        options = "--model", model, "--size=256x256", "--duration=1", "--save-look=a.look", "-o", "a/"
        return addon / _command(folder, "render", "shot.glb", PROMPT, *options)


def _print(title: str, rows: Mapping[str, Sequence[float]]) -> None:
    print(f"\n{title}")
    places = {"median": 50, "least": 0, "95%": 95, "most": 100}
    print_table({name: {row: float(np.percentile(rows[row], at)) for row in rows} for name, at in places.items()})


def run(name: str) -> None:
    name = str(Path(name).absolute()) if Path(name).exists() else name
    os.environ["MESHREEL_KEYFRAME_CACHE"] = "0"  # or one render would stand in for the next
    with studio.opened(name) as session:
        _print("From a press on the timeline to its clay frame, in ms", studio.scrubbing(session))
        _print("A render in the studio against Python, both with the model loaded", studio.rendering(session, ROUNDS))
        _print(f"The library with {studio.TAKES} takes, in ms", studio.library(session, ROUNDS))
    if "MESHREEL_BLENDER" in os.environ:
        _print("Against the command line", {"Blender extension": [_addon_ratio(name) for _ in range(ROUNDS)]})
