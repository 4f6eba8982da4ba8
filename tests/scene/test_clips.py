"""Which clips play."""

import numpy as np
import pytest

import meshreel
from meshreel import MeshreelError, load_scene
from tests.gltf_builder import TRIANGLE, Gltf, slide


@pytest.fixture
def stage(tmp_path):
    """An actor with two clips, a prop and a camera, exported as Blender does: one action per object."""
    gltf = Gltf()
    camera, actor = gltf.camera(name="Camera"), gltf.node(mesh=gltf.mesh(), name="Actor")
    gltf.clip("Crane", (camera, "translation", [0, 2], [[0, 0, 5], [0, 2, 5]]))
    gltf.clip("Walk", slide(actor, [1, 0, 0]))
    gltf.clip("Café", slide(actor, [-1, 0, 0]))
    gltf.clip("Drop", slide(gltf.node(mesh=gltf.mesh(TRIANGLE, None), name="Prop"), [0, 0, -1]))
    return gltf.save(tmp_path / "stage.glb")


@pytest.mark.parametrize(
    ("clip", "direction"),
    [(None, 1), ("Walk", 1), ("Crane", 1), ("Café", -1), (" CAFE\u0301", -1), (["Crane", "Café"], -1)],
)
def test_an_actor_and_a_camera_with_an_action_each_both_move(stage, clip, direction):
    scene = load_scene(stage, clip=clip)
    np.testing.assert_allclose(scene.vertices(0.5)[[0, 4]], [[0.5 * direction, 0, 0], [0, 0, -0.5]])
    np.testing.assert_allclose(scene.camera("Camera", 0.5).position, [0, 0.5, 5])
    assert scene.duration == 2


def test_both_motions_show_in_the_picture(stage):
    first, second = (frame.mean(2) > 100 for frame in meshreel.preview(stage, fps=1, size="64x64"))
    assert np.nonzero(second)[1].max() > np.nonzero(first)[1].max() + 10  # the actor went right
    assert np.nonzero(second)[0].min() > np.nonzero(first)[0].min() + 10  # the camera rose


def test_an_unknown_clip_lists_those_that_there_are(stage):
    with pytest.raises(MeshreelError, match=r"stage\.glb.*'Run'.*'Crane', 'Walk', 'Café', 'Drop'"):
        load_scene(stage, clip="Run")


def test_two_clips_for_the_same_part_are_refused(stage):
    with pytest.raises(MeshreelError, match="same parts"):
        load_scene(stage, clip=["Walk", "Café"])


def test_clips_for_different_bones_of_one_character_are_alternatives(tmp_path):
    gltf = Gltf()
    weights = {
        "JOINTS_0": gltf.accessor([[0, 1, 0, 0]] * 4, "uint8"),
        "WEIGHTS_0": gltf.accessor([[0.5, 0.5, 0, 0]] * 4),
    }
    arm, leg = gltf.node(), gltf.node()
    mesh = gltf.mesh(attributes=weights, targets=[{"POSITION": gltf.accessor(np.ones((4, 3)))}])
    body = gltf.node(mesh=mesh, skin=gltf.add("skins", joints=[arm, leg]))
    gltf.clip("Wave", slide(arm, [1, 0, 0]))
    gltf.clip("Kick", slide(leg, [0, 1, 0]))
    gltf.clip("Angry", (body, "weights", [0, 1], [0, 1]))
    path = gltf.save(tmp_path / "body.glb")
    assert load_scene(path).playing == ("Wave",)
    assert load_scene(path, clip=["Kick", "Wave"]).playing == ("Kick", "Wave")
    gltf.clip("KeyAction", (body, "weights", [0, 1], [0, 1]))
    assert load_scene(gltf.save(path), clip="Kick").playing == ("Kick", "KeyAction")


@pytest.mark.parametrize(("names", "count"), [(["Hop", "Spin"], 1), (["CubeAction", "Cube.001Action.002"], 2)])
def test_naming_one_of_a_menu_of_copies_plays_it_alone(tmp_path, names, count):
    gltf = Gltf()
    for name in names:
        gltf.clip(name, slide(gltf.node(mesh=gltf.mesh()), [1, 0, 0]))
    path = gltf.save(tmp_path / "menu.glb")
    assert len(load_scene(path).playing) == 2
    assert len(load_scene(path, clip=names[0]).playing) == count


def test_unnamed_animations_of_different_nodes_are_one_clip(tmp_path):
    gltf = Gltf()
    child = gltf.node(mesh=gltf.mesh())
    gltf.clip(None, slide(child, [1, 0, 0]))
    gltf.clip(None, slide(gltf.node(children=[child]), [0, 2, 0], seconds=2))
    scene = load_scene(gltf.save(tmp_path / "old.glb"))
    assert scene.clips == {"(unnamed)": 2}
    np.testing.assert_allclose(scene.vertices(2)[0], [1, 2, 0])


def test_a_rest_pose_is_not_the_default_clip(tmp_path):
    gltf = Gltf()
    actor = gltf.node(mesh=gltf.mesh())
    gltf.clip("TPose", slide(actor, [0, 0, 0], seconds=1 / 30))
    gltf.clip("Run", slide(actor, [1, 0, 0]))
    assert load_scene(gltf.save(tmp_path / "actor.glb")).playing == ("Run",)
