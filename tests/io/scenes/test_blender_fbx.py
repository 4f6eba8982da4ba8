"""Blender's FBX exports with default settings, against Blender's own vertices."""

import json
import subprocess
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree

from meshreel import MeshreelError, load_scene
from tests.conftest import BPY, needs_blender

pytestmark = needs_blender


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    subprocess.run([BPY, Path(__file__).with_name("blender_exports.py"), folder], check=True, capture_output=True)
    return folder


def assert_as_in_blender(scene, exports, shot, first_frame=0, hidden=()):
    """glTF splits and reorders vertices, so each is matched with its nearest."""
    frames = json.loads((exports / "truths.json").read_bytes())[shot]
    assert scene.duration == pytest.approx((first_frame + len(frames) - 1) / 24, abs=1e-5)
    for frame, truth in enumerate(frames, first_frame):
        assert {o.name for o in scene.objects} | set(scene.cameras) == set(truth).difference(hidden)
        for o, vertices in zip(scene.objects, scene.pose(frame / 24).object_vertices, strict=True):
            assert KDTree(vertices).query(truth[o.name])[0].max() < 5e-3, (o.name, frame, scene.playing)
        for name in scene.cameras:
            camera = scene.camera(name, frame / 24)
            assert_allclose([*camera.position, camera.camera_to_clip[0, 0]], truth[name], atol=5e-3)


@pytest.mark.parametrize(
    "shot",
    [
        "two_solids",
        "renamed",
        "renamed_and_saved_midway",
        "copies",
        "shared_action",
        "parent_and_child",
        "two_characters_on_a_set",
        "several_actions",
        "strips",
        "shape_keys",
        "driven_shape_key",
        "late",
    ],
)
def test_each_object_plays_its_own_action(exports, shot):
    assert_as_in_blender(load_scene(exports / f"{shot}.fbx"), exports, shot)


def test_one_take_of_a_scene_that_starts_late_has_no_still_frames(exports):
    assert_as_in_blender(load_scene(exports / "late_scene.fbx"), exports, "late")


def test_actions_that_could_be_either_objects_are_refused_until_one_is_named(exports):
    with pytest.raises(MeshreelError, match=r"'(Cube|Cone)' may play .*Left.*\nName each object's with --clip"):
        load_scene(exports / "ambiguous.fbx")
    assert_as_in_blender(load_scene(exports / "ambiguous.fbx", clip="Cube|Right"), exports, "ambiguous")


def test_an_object_that_may_have_no_action_is_not_given_anothers(exports):
    with pytest.raises(MeshreelError, match=r"'Plane' may play 'Plane\|CubeAction' or nothing"):
        load_scene(exports / "once_animated.fbx")


def test_naming_one_action_leaves_the_other_objects_theirs(exports):
    path = exports / "several_actions.fbx"
    assert set(load_scene(path, clip="Armature|Bow").playing) == {"Armature|Bow", "Armature.001|Run", "Camera|Crane"}
    assert load_scene(path, clip="run").playing[0] == "Armature.001|Run"
    with pytest.raises(MeshreelError, match=r"'Bow' fits several objects.*'Armature\.001\|Bow'"):
        load_scene(path, clip="Bow")
    both = load_scene(exports / "two_characters_on_a_set.fbx", clip=["ArmatureAction", "Camera|CameraAction"])
    assert_as_in_blender(both, exports, "two_characters_on_a_set")


@pytest.mark.parametrize(
    ("character", "donor"),
    [
        ("swayer.fbx", "walker.fbx"),
        ("swayer.fbx", "walker_x.fbx"),
        ("swayer.fbx", "bones_z.fbx"),
        ("swayer_x.fbx", "bones.fbx"),
        ("swayer_x.fbx", "walker.glb"),
        ("swayer.glb", "walker_x.fbx"),
        ("swayer.glb", "bones.fbx"),
        ("swayer.blend", "walker_x.fbx"),
        ("swayer.glb", "walker.blend"),
    ],
)
def test_a_clip_from_the_same_rig_gives_the_true_pose_whatever_the_bone_axes(exports, character, donor):
    hidden = (
        ["Icosphere"] if character == "swayer_x.fbx" else []
    )  # with those axes, Blender misplaces what a bone holds
    scene = load_scene(exports / character, clip=exports / donor, hide=hidden)
    assert_as_in_blender(scene, exports, "walker", 1 if donor.endswith(".glb") else 0, hidden)


def test_the_rest_of_a_blend_keeps_its_timeline_around_a_borrowed_clip(exports):
    scene = load_scene(exports / "stage.blend", clip=exports / "bones.fbx")
    last = dict(zip((o.name for o in scene.objects), scene.pose(scene.duration).object_vertices, strict=True))
    walker = json.loads((exports / "truths.json").read_bytes())["walker"][-1]
    assert_allclose(last["Body"], walker["Body"], atol=5e-3)
    assert_allclose(
        [last["Cube"].mean(0), scene.camera("Camera", scene.duration).position], [[3, 0, 0], [2, 3, 7]], atol=1e-4
    )
