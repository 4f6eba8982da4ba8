"""Where a glTF shot starts, and which of its cameras sees it."""

import numpy as np
import pytest

from meshreel import load_scene
from meshreel.scene.shot import make_shot
from tests.gltf_builder import Gltf


def keyed(gltf, name, keys, *, rate=24, node=None, interpolation="LINEAR"):
    """`keys` give a quad's x at some frames."""
    node = gltf.node(mesh=gltf.mesh()) if node is None else node
    channel = node, "translation", np.array(list(keys)) / rate, [[x, 0, 0] for x in keys.values()]
    gltf.clip(name, channel, interpolation=interpolation)
    return node


def places(path, **options):  # -> [frames, objects]
    shot = make_shot(load_scene(path, **options))
    return np.array([shot.viewpoint(frame).pose.vertices[::4, 0] for frame in range(shot.frame_count)])


@pytest.mark.parametrize("interpolation", ["LINEAR", "STEP"])
@pytest.mark.parametrize(("first", "rate"), [(1001, 24), (101, 25), (1001, 30), (1001, 24000 / 1001), (86400, 24)])
def test_a_late_shot_has_its_own_frames_and_no_others(tmp_path, first, rate, interpolation):
    gltf = Gltf()
    keyed(gltf, "Go", {first + x: x for x in range(24)}, rate=rate, interpolation=interpolation)
    np.testing.assert_allclose(places(gltf.save(tmp_path / "a.glb"))[:, 0], range(24), atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "frames"), [({1: 0, 24: 1}, 24), ({2: 0, 24: 1}, 24), ({0: 0, 72: 0, 96: 1}, 96), ({1001: 5}, 96)]
)
def test_early_keys_and_held_poses_keep_their_time_and_a_lone_key_is_a_still(tmp_path, keys, frames):
    gltf = Gltf()
    keyed(gltf, "Go", keys)
    assert len(places(gltf.save(tmp_path / "a.glb"))) == frames


@pytest.mark.parametrize("clip", [None, "SecondAction"])
def test_actors_keep_their_cues_and_stray_keys_do_not_count(tmp_path, clip):
    gltf = Gltf()
    keyed(gltf, "FirstAction", {1001: 0, 1003: 0, 1005: 2})
    keyed(gltf, "SecondAction", {1004: 0, 1007: 3})
    keyed(gltf, "SetAction", {0: 9})
    keyed(gltf, "PropAction", {1: 0, 1006: 0, 1007: 1})
    expected = [[0, 0, 0, 1, 2, 2, 2], [0, 0, 0, 0, 1, 2, 3], [9] * 7, [0, 0, 0, 0, 0, 0, 1]]
    np.testing.assert_allclose(places(gltf.save(tmp_path / "a.glb"), clip=clip).T, expected, atol=1e-6)


def test_each_cycle_of_one_timeline_starts_at_its_own_key_and_loops(tmp_path):
    gltf = Gltf()
    actor = keyed(gltf, "Walk", {0: 0, 12: 1, 24: 0})
    keyed(gltf, "Run", {40: 0, 42: 2, 44: 0}, node=actor)
    path = gltf.save(tmp_path / "a.glb")
    assert load_scene(path).clips == pytest.approx({"Walk": 1, "Run": 4 / 24})
    np.testing.assert_allclose(places(path, clip="Run")[:, 0], [0, 1, 2, 1], atol=1e-6)


def test_the_camera_that_moves_is_the_default(tmp_path):
    gltf = Gltf()
    gltf.node(mesh=gltf.mesh())
    keyed(gltf, "Rest", {0: 1, 24: 1}, node=gltf.camera(name="Aerial"))
    keyed(gltf, "Track", {0: 5, 24: 6}, node=gltf.node(children=[gltf.camera(name="Shot")]))
    assert make_shot(load_scene(gltf.save(tmp_path / "a.glb"))).camera(0).position[0] == 5
