from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from meshreel.animation.painted import choice
from meshreel.animation.painted.choice import best_next, choose_keys
from meshreel.errors import MeshreelError
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shapes import box, ellipsoid
from meshreel.scene.shot import Shot

BALL = ellipsoid((1, 1, 1), sides=24)
WALL = box((400, 40, 0.1)).moved((0, 0, -2))


def camera(azimuth=0.0, distance=4.0, x=0.0, fov=0.7):
    return Camera(look_at(np.array([x, 0, 0]), np.radians(azimuth), 0, distance), perspective(fov), near=0.1)


def shot_of(shapes, path=lambda frame: camera(), frames=12, move=lambda vertices, frame: vertices):
    objects = tuple(SceneObject(str(i), shape.faces, len(shape.vertices)) for i, shape in enumerate(shapes))
    vertices = np.concatenate([shape.vertices for shape in shapes])
    scene = Scene("test", objects, lambda time: (move(vertices, time), np.ones(len(shapes), bool)), frames)
    return Shot(scene, path, Fraction(1), frames, None)


def test_a_still_shot_needs_one_key_and_gets_no_advice():
    shot = shot_of([BALL])
    chosen = choose_keys(shot, 1.0)
    assert (len(chosen.frames), chosen.coverage) == (1, 1)
    assert best_next(shot, 1.0, chosen.frames) == choice.Advice(1, None, 1)


def test_a_camera_that_tracks_along_a_wall_needs_a_key_for_each_width_of_its_picture():
    width = 2 * 5.95 * np.tan(0.35)
    shot = shot_of([WALL], lambda frame: camera(x=width * frame / 10), frames=21)
    assert choose_keys(shot, 1.0).frames == (0, 10, 20)
    # The pictures of frames 0 to 9 overlap that of frame 0 by 1, 0.9 ... 0.1.
    advice = best_next(shot, 1.0, [0])
    assert advice.coverage == pytest.approx(5.5 / 21, abs=0.01)
    assert advice.frame in (10, 11)
    assert advice.reached == pytest.approx(best_next(shot, 1.0, [0, advice.frame]).coverage)


def test_a_long_shot_is_sampled_and_still_covered(monkeypatch):
    monkeypatch.setattr(choice, "MOST_CANDIDATES", 40)
    shot = shot_of([WALL], lambda frame: camera(x=frame / 50), frames=800)
    chosen = choose_keys(shot, 1.0)
    assert len(chosen.frames) in (5, 6)
    assert best_next(shot, 1.0, chosen.frames).coverage > 0.97


def test_an_orbit_is_painted_from_all_round():
    shot = shot_of([BALL], lambda frame: camera(azimuth=15 * frame), frames=24)
    frames = choose_keys(shot, 1.0, with_background=False).frames
    assert 4 <= len(frames) <= 6
    assert np.diff([*frames, frames[0] + 24]).max() <= 7


def test_a_pan_over_the_background_needs_keys_only_if_that_is_painted():
    shot = shot_of([BALL.moved((0, 50, 0))], lambda frame: camera(azimuth=5 * frame), frames=24)
    assert len(choose_keys(shot, 1.0).frames) == 3
    assert len(choose_keys(shot, 1.0, with_background=False).frames) == 1


def test_a_key_covers_no_frame_that_is_over_twice_as_close():
    shot = shot_of([WALL], lambda frame: camera(fov=0.1 / 1.3**frame), frames=6)
    assert best_next(shot, 1.0, [0]).coverage == pytest.approx(3 / 6, abs=0.01)


def test_a_small_actor_that_turns_round_gets_keys_of_its_own():
    actor = ellipsoid((0.15, 0.2, 0.1), sides=12)

    def move(vertices, frame):
        turn = look_at(np.zeros(3), np.pi * frame / 11, 0, 1)[:3, :3]
        return np.concatenate([actor.vertices @ turn, WALL.vertices])

    assert len(choose_keys(shot_of([actor, WALL], move=move), 1.0).frames) >= 2


def test_nothing_is_covered_across_a_cut():
    shot = shot_of([WALL], lambda frame: camera(azimuth=0 if frame < 9 else 10))
    assert [number < 9 for number in choose_keys(shot, 1.0).frames] == [True, False]
    advice = best_next(shot, 1.0, [0])
    assert (advice.coverage, advice.reached) == pytest.approx((0.75, 1))
    assert advice.frame >= 9
    assert choose_keys(shot, 1.0, frames=range(10, 11)).frames == (10,)
    with pytest.raises(MeshreelError, match=r"from 2 to 12, not 1: .* between cuts"):
        choose_keys(shot, 1.0, 1)


def test_a_count_is_met_exactly_and_spare_keys_spread_out_in_time():
    shot = shot_of([BALL], frames=9)
    assert choose_keys(shot, 1.0, 3).frames == (0, 4, 8)
    assert choose_keys(shot, 1.0, 9).frames == tuple(range(9))
    with pytest.raises(MeshreelError, match="from 1 to 9, not 10"):
        choose_keys(shot, 1.0, 10)


def test_the_transparent_part_of_a_key_covers_nothing():
    shot = shot_of([WALL], lambda frame: camera(x=frame), frames=4)
    left = np.array([[True, False]])
    with_right = best_next(shot, 1.0, [0], lambda number: left).coverage
    with_left = best_next(shot, 1.0, [0], lambda number: ~left).coverage
    assert with_right > 2 * with_left > 0
    assert with_right + with_left == pytest.approx(best_next(shot, 1.0, [0]).coverage)
    assert best_next(replace(shot, frame_count=1), 1.0, [0], lambda number: left).frame is None
