"""One render through the command line, the studio and the Blender extension, from the user's press to the result.

It needs `chromium` on the PATH, and in MESHREEL_BLENDER a Python that has `bpy`.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import meshreel
from benchmarks.report import print_table
from benchmarks.shots import PROMPT
from meshreel.diffusion.model import Model

MESHREEL = (sys.executable, "-m", "meshreel")
ROUNDS = 5
# Seconds for which the user looks at the page before each render.
LOOKING = 3
IS_DONE = "done => document.querySelector('#status :is(textarea, input)').value.startsWith('Done') === done"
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


def _studio(folder: str, model: str) -> tuple[float, float]:
    """Its first render, with no time for typing, loads the model as the command line does. Its second does not."""
    line, times = [*MESHREEL, "studio", "--model", model], []
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
            tab.goto(re.findall(r"http://[\d.:]+", next(iter(server.stdout or ())))[0])
            tab.locator("#solid canvas").wait_for(timeout=60_000)
            time.sleep(LOOKING)
            tab.get_by_label("Prompt").fill(PROMPT)
            for _ in range(2):
                started = time.perf_counter()
                tab.get_by_role("button", name="Render").click()
                for done in (False, True):
                    tab.wait_for_function(IS_DONE, arg=done, polling=100, timeout=0)
                times.append(time.perf_counter() - started)
                time.sleep(LOOKING)
        finally:
            server.terminate()
    return times[0], times[1]


def _library(folder: str, model: Model) -> float:
    started = time.perf_counter()
    meshreel.render("example:walk", PROMPT, model=model).save(Path(folder, "library.mp4"))
    return time.perf_counter() - started


def _addon(folder: str, model: str) -> float:
    _command(folder, "addon")
    line = [os.environ["MESHREEL_BLENDER"], "-c", IN_BLENDER, PROMPT, model]
    environment = os.environ | {"BLENDER_USER_RESOURCES": folder}
    printed = subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout
    return float(printed.split()[-1])


def _round(name: str, model: Model) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        (first, second), library = _studio(folder, name), _library(folder, model)
        walk, addon = _command(folder, "render", "example:walk", PROMPT, "--model", name), _addon(folder, name)
        options = "--model", name, "--size=256x256", "--duration=1", "--save-look=a.look", "-o", "a/"
        return {
            "Studio's first render, against the command line": first / walk,
            "Studio's next render, against the command line": second / walk,
            "Studio's next render, against Python with the model loaded": second / library,
            "Blender extension, against the command line": addon
            / _command(folder, "render", "shot.glb", PROMPT, *options),
        }


def run(name: str) -> None:
    name = str(Path(name).absolute()) if Path(name).exists() else name
    model = meshreel.load_model(name)
    meshreel.make_look("example:walk", PROMPT, model=model, steps=2)  # a first call is slower
    rounds = [_round(name, model) for _ in range(ROUNDS)]
    ranked = {row: sorted(ratios[row] for ratios in rounds) for row in rounds[0]}
    places = {"median": ROUNDS // 2, "least": 0, "most": -1}
    print_table({column: {row: ranked[row][place] for row in ranked} for column, place in places.items()})
