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

from playwright.sync_api import expect, sync_playwright

from benchmarks.report import print_table
from benchmarks.shots import PROMPT

MESHREEL = (sys.executable, "-m", "meshreel")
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


def _studio(folder: str, model: str) -> float:
    """Its first render, which loads the model as the command line does."""
    line = [*MESHREEL, "studio", "--model", model]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as driver:
        try:
            # Without a GPU, the 3D view would take a core from the render.
            flags = ["--disable-gpu", "--disable-3d-apis", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
            tab.goto(re.findall(r"http://[\d.:]+", next(iter(server.stdout or ())))[0])
            tab.locator("#clay video").wait_for(timeout=60_000)
            tab.get_by_label("Prompt").fill(PROMPT)
            started = time.perf_counter()
            tab.get_by_role("button", name="Render").click()
            expect(tab.get_by_label("Status")).to_have_value(re.compile("^Done"), timeout=3_600_000)
            return time.perf_counter() - started
        finally:
            server.terminate()


def _addon(folder: str, model: str) -> float:
    _command(folder, "addon")
    line = [os.environ["MESHREEL_BLENDER"], "-c", IN_BLENDER, PROMPT, model]
    environment = os.environ | {"BLENDER_USER_RESOURCES": folder}
    printed = subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True, text=True).stdout
    return float(printed.split()[-1])


def run(model: str) -> None:
    model = str(Path(model).absolute()) if Path(model).exists() else model
    with tempfile.TemporaryDirectory() as folder:
        studio = _studio(folder, model) / _command(folder, "render", "example:walk", PROMPT, "--model", model)
        options = "--model", model, "--size=256x256", "--duration=1", "--save-look=a.look", "-o", "a/"
        addon = _addon(folder, model) / _command(folder, "render", "shot.glb", PROMPT, *options)
    print_table({"time against the command line": {"studio": studio, "Blender extension": addon}})
