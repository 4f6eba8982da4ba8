"""A .blend plays as its artist saw it, or is refused with the cause; and its exports agree with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree

from meshreel import MeshreelError, load_scene
from meshreel.scene.shot import make_shot
from tests.conftest import needs_blender
from tests.io.scenes.blender_scripts import run_script

pytestmark = needs_blender


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run_script("blend_files.py", tmp_path_factory.mktemp("blend"))


def read(folder, name, *clips):
    """As the script has recorded it."""
    return load_scene(folder / " ".join([name, *clips]) / "scene.reel", clip=clips)


def highest(scene):
    """The far corner of all that there is, at the start and at the end."""
    return np.array([scene.vertices(time).max(0) for time in (0, scene.duration)])


def test_the_timeline_plays_by_default_and_the_actions_are_listed(folder):
    scene = read(folder, "actions")
    frames = {name: round(24 * length) for name, length in scene.clips.items()}
    assert frames == {"Timeline": 4, "CameraAction": 2, "Grow": 4, "Jump": 6, "Run": 2}
    assert scene.playing == ("Timeline",)
    assert_allclose(highest(scene), [[2, 2, 2], [4, 4, 4]], atol=1e-4)


@pytest.mark.parametrize(
    ("clips", "frames", "end"), [(["Jump"], 6, [1, 4, 1]), (["run"], 2, [6, 1, 1]), (["Jump", "Grow"], 6, [4, 7, 4])]
)
def test_a_named_action_plays_from_rest_while_the_camera_keeps_its_own(folder, clips, frames, end):
    scene = load_scene(folder / "actions.blend", clip=clips) if clips == ["run"] else read(folder, "actions", *clips)
    assert scene.playing == tuple(name.title() for name in clips)
    assert make_shot(scene).frame_count == frames
    assert_allclose(highest(scene)[1], end, atol=1e-4)
    assert_allclose(scene.camera("Camera", scene.duration).position, [0, 2, 9], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "clips", "cause"),
    [
        ("actions", ["Walk"], "Choose from 'Timeline', .*'Jump', 'Run'"),
        ("actions", ["Run", "Jump"], "'Run' and 'Jump' move the same parts"),
        ("baked to the timeline", ["Jump"], "simulation of 'Cube' is baked to the timeline's motion"),
        ("linked object", [], "library '//gone/library.blend', which holds 'Hero', is missing"),
        ("linked mesh", [], "library.blend"),
        ("linked collection", [], "library.blend"),
        ("instanced collection", [], "library.blend"),
        ("override", [], "library.blend"),
        ("lost cache", [], "move.abc' is missing"),
        ("changed cache", [], "no longer holds '/Renamed'"),
        ("mesh cache", [], "points.mdd' is missing"),
        ("displaced", [], "height.png' is missing"),
        ("renamed", [], "baked simulation of 'Cube' is missing from .*blendcache_renamed"),
        ("liquid", [], "baked liquid of 'Cube' is missing"),
        ("python driver", [], r"driver of 'Cube' \(location\) needs Python.*\nBake"),
        ("handler", [], "script 'move.py' acts on each frame"),
    ],
)
def test_what_would_play_wrongly_is_refused(folder, name, clips, cause):
    with pytest.raises(MeshreelError, match=cause) as caught:
        load_scene(folder / "liquid.blend") if name == "liquid" else read(folder, name, *clips)
    assert str(caught.value).count("\n") <= 1
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("name", ["excluded collection", "hidden instance", "idle images", "idle drivers"])
def test_what_changes_nothing_is_no_reason_to_refuse(folder, name):
    assert [o.name for o in read(folder, name).objects] == ["Cube"]
    assert not (folder / "ran").exists()


def test_a_lost_material_counts_only_when_its_colours_are_read(folder):
    scene = read(folder, "linked shading")
    assert folder / "gone/library.blend" in scene.files
    with pytest.raises(MeshreelError, match=r"library\.blend', which holds 'Material'"):
        scene.objects[0].materials[0].texture()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("power driver", [[1.04, 1, 1], [2, 1, 1]]), ("cache", [[1, 1, 1], [4, 1, 1]]), ("zone", [[1, 5, 1], [1, 7, 1]])],
)
def test_arithmetic_drivers_caches_and_early_simulation_zones_play(folder, name, expected):
    assert_allclose(highest(read(folder, name)), expected, atol=1e-4)


def test_a_cloth_that_is_off_in_the_viewport_falls_from_its_own_first_frame(folder):
    on = read(folder, "cloth").vertices(0)
    assert on[:, 1].max() < 0.99
    assert_allclose(read(folder, "cloth off in the viewport").vertices(0), on, atol=1e-4)


def test_a_bake_on_disk_plays(folder):
    assert highest(read(folder, "baked"))[1, 1] < 0.95


@pytest.mark.parametrize(("name", "is_held_out"), [("holdout collection", True), ("layers", False)])
def test_view_layers_show_what_the_compositor_gets(folder, name, is_held_out):
    assert {o.name: o.is_holdout for o in read(folder, name).objects} == {"Cube": False, "Hero": is_held_out}


@pytest.mark.parametrize("name", ["shot", "vertical fit"])
def test_usd_and_alembic_exports_give_the_shot_of_their_blend_file(folder, name):
    own = read(folder, name)
    for ending in ("usdc", "abc"):
        scene = load_scene(folder / f"{name}.{ending}")
        assert (scene.fps, make_shot(scene).frame_count, len(scene.faces)) == (30, 5, len(own.faces))
        if ending == "abc":  # Blender writes no keyed visibility to USD
            assert [scene.pose(time).shown.sum() for time in (1 / 30, 2 / 30)] == [3, 2]
        for time in (0, 1 / 30):
            distances = KDTree(own.vertices(time)).query(scene.vertices(time))[0]
            assert np.quantile(distances, 0.99) < 1e-3
            assert distances.max() < 0.01
        assert_allclose(scene.camera("Camera", 0).camera_to_clip, own.camera("Camera", 0).camera_to_clip, atol=1e-4)
