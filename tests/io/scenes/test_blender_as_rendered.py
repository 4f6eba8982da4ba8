"""Where Blender's viewport and its render differ, we read what a render engine is handed."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from meshreel import MeshreelError, load_scene
from meshreel.config import limits
from meshreel.io.scenes import subprocesses
from tests.conftest import BPY, needs_blender

pytestmark = needs_blender
SCENES = ["scene", "simplified cloth", "simple"]
# Finer meshes would move no outline here, and "draped" must keep the one that it was simulated on.
KEPT = {"dense", "cloth", "draped"}
# A file is read at the viewport's resolution.
COARSER = {"default subdivision", "finer in the viewport", "driven level", "simplified", "collider", "rigid body"}
COARSER |= {"screw", "curve", "metaball"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("rendered"), Path(__file__).with_name("blender_as_rendered.py")
    run = subprocess.run(
        [BPY, "-P", script, folder, Path(subprocesses.__file__).parent], capture_output=True, text=True
    )
    assert (folder / "simple.json").exists(), run.stderr[-1500:]
    return folder


def facts(folder, name):
    return json.loads((folder / f"{name}.json").read_bytes())


def summary(scene, time):
    found, pose = defaultdict(lambda: np.zeros(5)), scene.pose(time)
    for item, vertices, shown in zip(scene.objects, pose.object_vertices, pose.shown, strict=True):
        if shown:
            found[item.name.partition(".")[0]] += [len(vertices), *vertices.sum(0), np.abs(vertices).mean()]
    return found


def assert_same(ours, theirs):
    assert {name: pytest.approx(list(row), abs=0.01) for name, row in ours.items()} == theirs


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize(
    ("source", "kept"), [("{}/scene.reel", KEPT), ("{}.blend", KEPT | COARSER)], ids=["add-on", "file"]
)
def test_the_vertices_are_those_of_the_render(folder, name, source, kept):
    scene, blender = load_scene(folder / source.format(name)), facts(folder, name)["before"]
    first, last = summary(scene, 0), summary(scene, scene.duration)
    assert_same(first, blender["first"] | {k: v for k, v in blender["viewport"].items() if k in kept})
    assert_same(*({k: v for k, v in end.items() if k not in kept} for end in (last, blender["last"])))


@pytest.mark.parametrize("name", SCENES)
def test_reading_leaves_the_viewport_and_the_simulated_frames_as_they_were(folder, name):
    blender = facts(folder, name)
    assert blender["after"] == blender["before"]
    assert not blender["baked"]


def test_too_many_instances_are_refused(folder, monkeypatch):
    monkeypatch.setattr(limits, "NODES", 30)
    with pytest.raises(MeshreelError, match="limit of 30 nodes and instances"):
        load_scene(folder / "scene.blend")
