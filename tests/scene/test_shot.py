"""Framing, cameras and time."""

from fractions import Fraction

import numpy as np
import pytest

from meshreel import MeshreelError, load_scene
from meshreel.geometry.depth import depth_image
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.tensors import alpha_of
from meshreel.scene.framing import Stance
from meshreel.scene.scenery import find_scenery, scenery_vertices, with_small_floor
from meshreel.scene.shapes import Shape, ellipsoid
from meshreel.scene.shot import make_shot
from tests.conftest import SHARED, needs_shared
from tests.scenes import camera_at, cube, quad, scene_of


def reach(shot, vertices=slice(None)):
    """For each frame, how far the subject reaches towards the frame's edge, which is at 1."""
    for frame in range(shot.frame_count):
        viewpoint = shot.viewpoint(frame)
        points = viewpoint.camera.to_camera_space(viewpoint.pose.vertices[vertices])
        clip = np.c_[points, np.ones(len(points))] @ viewpoint.camera.camera_to_clip.T
        assert (clip[:, 2] > viewpoint.camera.near).all()
        yield np.abs(clip[:, :2] / clip[:, 3:]).max()


@pytest.mark.parametrize("camera", [None, "fixed", "orbit", "follow"])
@pytest.mark.parametrize(("name", "size"), [("walk", None), ("cloth", (64, 36)), ("turntable", (36, 64))])
def test_the_subject_fills_the_frame_and_never_leaves_it(name, size, camera):
    assert 0.8 < max(reach(make_shot(load_scene(f"example:{name}"), camera, size=size))) < 0.98


@needs_shared
@pytest.mark.parametrize(("name", "clip"), [("Fox.glb", "Run"), ("CesiumMan.glb", None)])
def test_real_characters_are_upright_and_well_framed(name, clip):
    shot = make_shot(load_scene(SHARED / "scenes/gltf" / name, clip=clip))
    assert 0.8 < max(reach(shot)) < 0.98
    assert shot.camera(0).world_to_camera[1, 1] > 0.95


def test_a_subject_that_walks_away_stays_large_and_in_frame():
    scene = scene_of(cube(), move=lambda vertices, time: vertices + np.array([12 * time, 0, 0]), duration=3)
    reaches = list(reach(make_shot(scene, duration=6)))
    assert 0.7 < min(reaches) <= max(reaches) < 1


def test_a_floor_does_not_shrink_the_subject():
    floor = quad(100)
    scene = scene_of(cube(), Shape(floor.vertices[:, [0, 2, 1]], floor.faces).moved([0, -1, 0]))
    assert 0.8 < max(reach(make_shot(scene), slice(8))) < 0.98


def joined(*shapes, loose=False):
    pose = scene_of(*shapes).pose(0)
    if loose:
        return Shape(pose.vertices[pose.faces.ravel()], np.arange(pose.faces.size).reshape(-1, 3))
    return Shape(pose.vertices, pose.faces)


def slab(half, thickness):
    return Shape(cube().vertices * [half, thickness, half] - [0, 1 + thickness, 0], cube().faces)


@pytest.mark.parametrize("loose", [False, True])
@pytest.mark.parametrize("thickness", [0, 0.5])
def test_nor_does_a_floor_that_is_one_object_with_the_subject(thickness, loose):
    scene = scene_of(joined(cube(), slab(50, thickness), loose=loose))
    assert 0.8 < max(reach(make_shot(scene, fps=Fraction(2)), slice(8))) < 0.98
    assert with_small_floor(scene.pose(0), 3).object_areas.sum() == pytest.approx(4 * (20 if loose else 24))


def test_a_brim_and_a_ring_of_pebbles_are_no_floor():
    pebbles = [slab(0.2, 0.2).moved([x, 0, z]) for x in (-9, 9) for z in (-9, 9)]
    for around in ([slab(2.5, 0.05)], pebbles):
        assert not scenery_vertices(scene_of(joined(cube(), *around)).pose(0)).any()


def test_a_still_scene_gets_one_whole_orbit_and_a_dolly_moves_in():
    shot = make_shot(scene_of(cube()))
    assert shot.frame_count == 96
    np.testing.assert_allclose(shot.camera(2).forward * [-1, 1, -1], shot.camera(0).forward, atol=1e-9)
    first, last = (alpha_of(rasterise(v, (32, 32))).mean() for v in make_shot(scene_of(cube()), "dolly").spread(2))
    assert last > 1.5 * first


def test_frame_i_is_at_i_over_fps_and_a_longer_duration_loops():
    scene = load_scene("example:walk")
    shot = make_shot(scene, fps=Fraction(10), duration=5)
    assert shot.frame_count == 50
    np.testing.assert_allclose(shot.viewpoint(3).pose.vertices, scene.vertices(0.3))
    np.testing.assert_allclose(shot.viewpoint(43).pose.vertices, scene.vertices(0.3), atol=1e-9)


def test_the_files_camera_comes_first_and_sets_the_aspect():
    scene = scene_of(cube(), cameras={"Wide": lambda time: camera_at().with_aspect(16 / 9)})
    assert make_shot(scene).size_for(512, 8) == (680, 384)
    assert make_shot(scene, "fixed").size_for(512, 8) == (512, 512)
    with pytest.raises(MeshreelError, match=r"'Tele'.*'Wide', 'fixed', 'orbit'"):
        make_shot(scene, "Tele")


@pytest.mark.parametrize("camera", ["fixed", "orbit", "dolly", "follow"])
def test_angle_height_and_distance_place_an_automatic_camera(camera):
    scene = scene_of(cube(), cameras={"Own": lambda time: camera_at()})
    near, far = (make_shot(scene, camera, stance=Stance(90, 30, distance)).camera(0) for distance in (1, 2))
    np.testing.assert_allclose(near.forward, [-(0.75**0.5), -0.5, 0], atol=1e-9)
    np.testing.assert_allclose(far.position, 2 * near.position, atol=1e-9)
    with pytest.raises(MeshreelError, match="not the file's 'Own'"):
        make_shot(scene, "Own", stance=Stance(90))


def test_a_floor_does_not_flatten_the_subjects_depth():
    floor, ball = quad(100), ellipsoid([1, 1, 1])
    scenes = scene_of(ball), scene_of(ball, Shape(floor.vertices[:, [0, 2, 1]], floor.faces).moved([0, -1, 0]))
    alone, standing = (rasterise(make_shot(scene).viewpoint(0), (48, 48)) for scene in scenes)
    inside = alpha_of(alone) == 1
    assert depth_image(standing)[inside].std() > 0.55 * depth_image(alone)[inside].std()
    assert depth_image(standing)[0, :, 0].diff().min() >= 0


@pytest.mark.parametrize("joined", [True, False])
def test_in_a_room_the_camera_stays_inside_and_frames_the_subject(joined):
    box = Shape(cube().vertices * [5, 3, 5] + [0, 2, 0], cube().faces)
    sides = [Shape(box.vertices[faces.ravel()], np.arange(6).reshape(2, 3)) for faces in np.split(box.faces, 6)]
    shot = make_shot(scene_of(cube(), *([box] if joined else sides)), fps=Fraction(4))
    assert 0.8 < max(reach(shot, slice(8))) < 0.98
    assert all((np.abs(viewpoint.camera.position - [0, 2, 0]) < [5, 3, 5]).all() for viewpoint in shot.spread(16))
    assert depth_image(rasterise(shot.viewpoint(0), (32, 32))).min() > 0.1


def test_a_body_is_not_the_room_of_its_eyes():
    body, eye = ellipsoid([1, 2, 1]), ellipsoid([0.1] * 3)
    assert not find_scenery(scene_of(body, eye.moved([0, 1, 0.5]), eye.moved([0, -1.85, 0])).pose(0)).any()
