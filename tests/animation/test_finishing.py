"""Passes and the lens, on shots whose answers can be worked out."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshreel import MeshreelError, preview
from meshreel.animation.backdrop import Surroundings
from meshreel.animation.finishing import Finisher
from meshreel.config.finish import Finish, Lens
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.camera import orthographic, perspective
from meshreel.scene.cryptomatte import OBJECTS, channel_names, name_hash
from meshreel.scene.frame import NO_DEPTH, Frame
from meshreel.scene.ground import Ground
from meshreel.scene.shot import make_shot
from tests.geometry.test_cutouts import changed
from tests.remeshed import ball, remeshed_scene
from tests.scenes import camera_at, quad, scene_of

SIDE = 48
SIZE = SIDE, SIDE
# Eight pixels to a unit.
FLAT = camera_at(projection=orthographic(3, 3))


def sliding(step, camera=lambda _: FLAT, frames=4, **extra):
    """A card of 16 pixels that moves `step` pixels a frame, right and down, before a wall that fills half the view."""
    velocity = np.array([step[0], -step[1], 0]) * 24 / 8

    def move(vertices, time):
        return vertices + np.outer(np.arange(8) < 4, velocity * time)

    return scene_of(quad(), quad(3, (-3, 0, -2)), move=move, duration=frames / 24, cameras={"A": camera}, **extra)


def channels_of(scene, **options):
    return [frame.channels for frame in preview(scene, size=SIZE, passes="all,mask", **options).frames()]


def matte(channels, name):
    planes = [channels[channel] for channel in channel_names(OBJECTS)]
    return sum(
        share * (ids.view(np.uint32) == name_hash(name)) for ids, share in zip(planes[::2], planes[1::2], strict=True)
    )


def finished(scene, colour, surroundings=None, number=1, **finish):
    shot = make_shot(scene, size=SIZE)
    gbuffer = rasterise(shot.viewpoint(number), SIZE)
    picture = colour(gbuffer).astype(np.float32)
    return picture, Finisher(shot, Finish(is_float=True, **finish))(
        picture, gbuffer, None, surroundings or Surroundings()
    )


def white(gbuffer):
    return gbuffer.alpha.numpy()[..., None].repeat(4, 2)


def test_each_pass_has_its_units_and_its_directions():
    scene = sliding((3, 2))
    corners = (quad().vertices[quad().faces][..., :2] * [0.5, -0.5] + 0.5).astype(np.float32)
    scene = replace(scene, objects=tuple(replace(o, uvs=corners) for o in scene.objects))
    channels = channels_of(scene)[0]
    at = {name: plane[18, 29] for name, plane in channels.items()}
    expected = {"A": 1, "Z": 5, "N.X": 0, "N.Z": 1, "uv.U": 13.5 / 16, "uv.V": 13.5 / 16, "motion.X": 3, "motion.Y": 2}
    assert {name: at[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert [channels[name][2, 2] for name in ("Z", "motion.X", "mask.Y")] == pytest.approx([7, 0, 1])
    assert [channels[name][2, 40] for name in ("Z", "N.Z", "uv.U", "uv.V", "mask.Y")] == [NO_DEPTH, 0, 0, 0, 0]
    assert all(plane.dtype == np.float32 and plane.shape == SIZE for plane in channels.values())


@settings(max_examples=8)
@given(st.floats(-60, 60), st.floats(-40, 40))
def test_the_mattes_share_out_the_mask_by_falling_coverage(azimuth, elevation):
    (channels,) = channels_of(sliding((1.3, 0.4), lambda _: camera_at(azimuth, elevation)), frames=1)
    np.testing.assert_allclose(matte(channels, "shape 0") + matte(channels, "shape 1"), channels["mask.Y"], atol=1e-6)
    shares = np.array([channels[name] for name in channel_names(OBJECTS)[1::2]])
    assert (np.diff(shares, axis=0) <= 0).all()
    assert matte(channels, "shape 0").sum() > 50


def test_ids_are_those_of_the_specifications_examples_and_never_denormal():
    assert [f"{name_hash(name):08x}" for name in ("bunny", "default", "Box")] == ["13851a76", "42c9679f", "80bb1009"]


@pytest.mark.parametrize("ends_on_frame", [False, True])
def test_motion_goes_on_across_a_cut_and_off_the_end(ends_on_frame):
    def cutting(time):
        return FLAT if time < 1.5 / 24 else camera_at(180, projection=orthographic(3, 3), distance=1.5)

    frames = channels_of(sliding((1, 0), cutting, ends_on_frame=ends_on_frame))
    assert [frame["motion.X"][24, 24] for frame in frames] == pytest.approx([1, 1, -1, -1, -1][: len(frames)], abs=1e-4)


def test_the_ground_and_the_distance_move_as_a_floor_and_a_far_wall_would():
    def camera(time):
        return camera_at(200 * time, 12, target=(9 * time, 1, 0), projection=perspective(0.9))

    floor = quad()._replace(vertices=quad(300).vertices[:, [0, 2, 1]])
    ground = Ground(np.zeros(3), 1, 1, np.array([0, 1.0]), np.array([[0, 0, 0], [0, 0, 6.0]]))
    passes = frozenset(("depth", "normal", "motion"))
    real = scene_of(
        floor, quad(2e5, (0, 0, -1e5)), move=lambda v, t: v + ground.offset(t), duration=1, cameras={"A": camera}
    )
    empty = scene_of(quad(at=(0, 0, 50)), duration=1, cameras={"A": camera})
    expected = finished(real, white, passes=passes)[1].passes
    found = finished(empty, white, Surroundings(True, ground), passes=passes)[1].passes
    for name in ("motion.X", "motion.Y"):
        np.testing.assert_allclose(found[name][:10], expected[name][:10], atol=0.02)
    for name in found:
        np.testing.assert_allclose(found[name][20:], expected[name][20:], atol=0.02, rtol=1e-3)
    assert np.abs(found["motion.X"][:10]).min() > 3


def test_a_remeshed_ball_has_motion_and_a_matte_and_a_holdout_cuts_a_hole_in_every_pass():
    scene = remeshed_scene([ball(number, (number / 4, 0, 0), 1.5) for number in range(3)], quad(0.25, (0, 0.75, 2)))
    channels = channels_of(changed(replace(scene, cameras={"A": lambda _: FLAT}), 1, is_holdout=True), frames=1)[0]
    blob = matte(channels, "Blob")
    assert blob.sum() == pytest.approx(np.pi * 12**2 - 16, rel=0.03)
    assert np.median(channels["motion.X"][blob == 1]) == pytest.approx(2, abs=0.1)
    assert [channels[name][24, 26] for name in ("Z", "N.Z")] == pytest.approx([3.5, 1], abs=0.03)
    assert [channels[name][18, 24] for name in ("Z", "N.Z", "motion.X", "mask.Y")] == [NO_DEPTH, 0, 0, 0]


def test_the_shadow_is_where_the_light_is_blocked():
    (channels,) = channels_of(sliding((0, 0)), light="45,0", frames=0)
    assert channels["shadow.Y"][[24, 4, 24], [8, 8, 24]] == pytest.approx([1, 0, 0], abs=0.02)


@pytest.mark.parametrize("number", [0, 1])
def test_motion_blur_spreads_a_card_along_its_path_and_keeps_its_light(number):
    scene = sliding((12, 0))
    card = replace(scene, motion=lambda time: (scene.motion(time)[0], np.array([True, False])))
    sharp, frame = finished(card, white, number=number, lens=Lens(0.5, 0))
    centre = 24 + 12 * number
    expected = ((8 + 3 - np.abs(np.arange(SIDE) + 0.5 - centre)) / 6).clip(0, 1)
    np.testing.assert_allclose(frame.colour[24, :, 3], expected, atol=0.07)
    np.testing.assert_allclose(frame.colour.sum(1), sharp.sum(1), atol=0.1)


def test_a_point_out_of_focus_becomes_the_thin_lens_s_disc_and_one_in_focus_stays():
    camera = replace(camera_at(), focal_length=0.05, f_stop=0.1, focus_distance=2.5)
    scene = scene_of(quad(9), duration=1, cameras={"A": lambda _: camera})
    dot = np.zeros((*SIZE, 3))
    dot[24, 24] = 1
    disc = finished(scene, lambda _: dot, lens=Lens())[1].colour[..., 0]
    radius = 0.25 * (1 / 2.5 - 1 / 5) * SIDE / 2 / np.tan(0.35)
    rows, columns = np.indices(SIZE) - 24
    assert disc.sum() == pytest.approx(1, abs=0.01)
    assert np.sqrt(2 * (disc * (rows**2 + columns**2)).sum()) == pytest.approx(radius, rel=0.08)
    np.testing.assert_array_equal(finished(scene, lambda _: dot, lens=Lens(focus_distance=5))[1].colour, dot)


def test_what_is_in_focus_neither_takes_nor_gives_colour_to_the_blur_behind_it():
    def red_on_blue(gbuffer):
        is_card = np.pad(np.ones((16, 16)), 16)
        return np.dstack([is_card, 0 * is_card, 1 - is_card])

    sharp, frame = finished(sliding((0, 0)), red_on_blue, lens=Lens(0, 0.1, 5))
    np.testing.assert_allclose(frame.colour, sharp, atol=0.02)


def test_the_lens_is_the_files_unless_options_change_it_and_leaves_the_passes_alone():
    plain = sliding((6, 0))
    filmed = sliding((6, 0), lambda _: replace(FLAT, shutter=(-0.25, 0.25)))
    sharp, blurred = (channels_of(scene, frames=1)[0] for scene in (plain, filmed))
    assert {name for name in sharp if not np.array_equal(sharp[name], blurred[name])} == set("RGB")
    np.testing.assert_array_equal(channels_of(plain, frames=1, shutter=0.5)[0]["R"], blurred["R"])
    np.testing.assert_array_equal(channels_of(filmed, frames=1, shutter=0)[0]["R"], sharp["R"])
    (pixels,) = preview(filmed, size=SIZE, frames=1)
    np.testing.assert_array_equal(pixels, Frame(np.dstack([blurred[name] for name in "RGB"])).pixels())


def test_focus_follows_an_object_or_stands_at_a_distance():
    def picture(**options):
        return next(iter(preview(sliding((1, 0), lambda _: camera_at()), size=SIZE, f_stop=0.1, **options)))

    np.testing.assert_array_equal(picture(focus="shape 1"), picture(focus=7))
    np.testing.assert_array_equal(picture(), picture(focus=5))
    assert (picture(focus=7) != picture(focus=5)).any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"focus": 3}, "Give --f-stop too"),
        ({"focus": "nan", "f_stop": 2}, "distance above 0"),
        ({"focus": "Knight", "f_stop": 2}, "no object or material 'Knight'"),
        ({"shutter": 180}, "from 0 to 2"),
    ],
)
def test_a_lens_that_cannot_be_is_refused(options, cause):
    with pytest.raises(MeshreelError, match=cause):
        preview(sliding((1, 0)), **options)
