"""What a keyframe may and may not do to a frame, whatever a model draws in it."""

import numpy as np
import pytest
from scipy import ndimage

from meshreel.animation.canvas import Canvas
from meshreel.scene.layers import Layer
from meshreel.scene.shapes import Shape, ellipsoid, join
from meshreel.scene.shot import make_shot
from tests.hand_made import HandMade, furry, stripes
from tests.scenes import camera_at, faces_of, quad, scene_of

BALL = ellipsoid([0.7, 0.7, 0.7])
GREY, RED = (120, 120, 120), (200, 40, 40)


def video_of(*shapes, size=160, camera=lambda _: camera_at(), duration=0.0, **options):
    move = options.pop("move", lambda vertices, time: vertices)
    shot = make_shot(scene_of(*shapes, move=move, duration=duration, cameras={"A": camera}))
    return HandMade(Canvas(*[(size, size)] * 3), shot=shot, **options)


def coverage(video, index, number=0):
    """Of each pixel by one object."""
    starts = np.cumsum([0] + [len(o.faces) for o in video.shot.scene.objects])
    faces = faces_of(video.gbuffer(number)).numpy()
    height, width = video.canvas.frame_size[::-1]
    return ((faces >= starts[index]) & (faces < starts[index + 1])).reshape(height, 2, width, 2).mean((1, 3))


def sharpness(picture, mask):
    return np.sqrt(np.square(np.gradient(picture.mean(2))).sum(0)[mask].mean())


def test_a_residual_stays_on_its_surface_and_an_occluder_leaves_no_ghost():
    def only_in_front(key, gbuffer, start):
        in_front = faces_of(gbuffer).numpy()[::2, ::2, None] >= 2
        return np.where(in_front, video.striped(key, gbuffer, start), start)

    def move(vertices, time):
        return vertices + time * np.outer(vertices[:, 2], [1, 0, 0])

    shapes, layers = (quad(1.5), quad(0.5, (0, 0, 1))), (Layer("both", (0, 1)),)
    video = video_of(*shapes, move=move, duration=0.5, layers=layers, colour=GREY, draw=only_in_front)
    added, expected = video.added(7)[..., 0], stripes(video.gbuffer(7), video.meshes[0], video.shot.scene.pose(0))
    in_front = coverage(video, 1, 7) == 1
    assert np.corrcoef(added[in_front], expected[in_front, 0])[0, 1] > 0.85
    assert np.abs(added[coverage(video, 0, 7) == 1]).mean() < 1


def test_nothing_of_one_layers_residual_lands_on_another():
    layers = Layer("ball", (0,)), Layer("set", (1,), is_set=True)
    for drawn in (0, 1):
        video = video_of(BALL, quad(3, (0, 0, -1)), layers=layers, colour=GREY)
        video.draw = lambda key, *rest, v=video, d=drawn: v.striped(key, *rest) if key.layer == d else rest[1]
        added = video.added()
        assert np.abs(added[coverage(video, drawn) == 1]).mean() > 10
        assert not added[coverage(video, drawn) == 0].any()


def test_a_keyframe_cannot_recolour_a_part():
    """The model gives the small part its neighbour's colour, and half of the large one that of the floor."""

    def recolour(key, gbuffer, start):
        faces = faces_of(gbuffer).numpy()[::2, ::2, None]
        is_left = np.arange(start.shape[1])[:, None] < start.shape[1] / 3
        return np.where(faces >= len(BALL.faces), (30, 30, 230), np.where(is_left & (faces >= 0), (30, 200, 30), start))

    video = video_of(BALL, quad(0.2, (0.2, 0, 1)), layers=(Layer("both", (0, 1)),), colour=RED, draw=recolour)
    video.compositor.binding.parts[len(BALL.faces) :] += 1
    (frame,) = video.frames()
    for part in (0, 1):
        pixels = frame[coverage(video, part) == 1].astype(int)
        assert np.abs(pixels.mean(0) - RED).max() < 4
        assert (pixels[:, 0] > pixels[:, 1:].max(1) + 60).all()


@pytest.mark.parametrize("side", [48, 96])
def test_a_keyframe_that_lost_the_textures_detail_does_not_blur_the_frame(side):
    video = video_of(BALL, camera=lambda _: camera_at(distance=2.5), side=side)
    video.draw = lambda key, gbuffer, start: ndimage.gaussian_filter(start, (side / 32, side / 32, 0))
    inside = ndimage.binary_erosion(coverage(video, 0) == 1, iterations=4)
    assert sharpness(next(video.frames()), inside) > 0.95 * sharpness(
        video.compositor.composite(video.gbuffer()), inside
    )


def test_a_far_actor_fills_its_keyframes_and_their_detail_does_not_alias():
    def checks(key, gbuffer, start):
        return start + 60 * (np.indices(start.shape[:2]).sum(0) % 2 - 0.5)[..., None] * (start > 0)

    video = video_of(BALL, camera=lambda _: camera_at(distance=15, target=(3, 2, 0)), colour=GREY, draw=checks)
    (picture,) = video.source(video.plan.keys[0])
    assert (picture.gbuffer.alpha.numpy() > 0).any(0).mean() > 0.8
    assert np.abs(video.added()[coverage(video, 0) == 1]).max() <= 3


def test_an_actor_that_is_tiny_on_screen_gets_no_keyframes_and_takes_them_up_gradually():
    assert not video_of(BALL, camera=lambda _: camera_at(distance=60)).plan.keyframes([0])
    video = video_of(BALL, camera=lambda time: camera_at(distance=60 - 45 * time), duration=1)
    strengths = [sum(blend.weights.get(0, {}).values()) for blend in video.plan.blends.values()]
    assert (strengths[0], strengths[-1]) == (0, pytest.approx(1, abs=0.01))
    assert np.diff(strengths).max() < 0.2


def test_copies_of_any_size_share_keyframes_through_the_surface():
    def placed(vertices, time):
        first, second = np.split(vertices, 2)
        return np.concatenate([first - (0.55, 0, 0), 0.5 * second + (0.55, 0, 0)])

    layers = Layer("ball", (0,)), Layer("ball", (1,), copy_of=0)
    video = video_of(BALL, BALL, move=placed, layers=layers, colour=GREY)
    added = video.added()[..., 0]
    assert len(video.asked) == 1
    mesh = video.meshes[0]
    whole = video.plan.keys[0][0]._replace(crop=(0, 0, 1, 1), size=(160, 160))
    for copy in (0, 1):
        gbuffer = video.meshes[copy].rasterise(whole, video.shot.viewpoint(0), (160, 160), "cpu")
        inside = coverage(video, copy) == 1
        assert np.corrcoef(added[inside], stripes(gbuffer, mesh, video.shot.scene.pose(0))[inside, 0])[0, 1] > 0.8


def test_fur_stays_round_a_turning_subject_between_keyframes():
    video = video_of(BALL, camera=lambda time: camera_at(120 * time, distance=3), duration=1, colour=RED, draw=furry)
    for number, frame in enumerate(video.frames()):
        distance = ndimage.distance_transform_edt(coverage(video, 0, number) < 0.5)
        assert (frame[..., 0] > 150)[(distance > 0) & (distance < 3.5)].mean() > 0.9
        assert frame[distance > 8].max() < 70


def test_fur_grows_over_what_is_behind_and_not_over_what_is_in_front():
    shapes = BALL, quad(1, (-1.2, 0, -2)), quad(0.5, (0.8, 0, 1))
    video = video_of(*shapes, size=240, layers=(Layer("ball", (0,)),), colour=RED, draw=furry)
    binding = video.compositor.binding
    binding.textures.face_textures.numpy()[len(BALL.faces) :] = -1
    added = video.added()
    beside = ndimage.binary_dilation(coverage(video, 0) > 0.5, iterations=2)
    assert added[beside & (coverage(video, 1) == 1), 0].mean() > 50
    assert not added[coverage(video, 2) == 1].any()


def test_fur_does_not_stay_behind_on_a_floor_that_is_one_mesh_with_the_subject():
    def coat(key, gbuffer, start):
        return start + 100 * ndimage.binary_dilation(gbuffer.subject_alpha.numpy() > 0, iterations=2)[..., None]

    def hop(vertices, time):
        return vertices + np.outer(np.arange(len(vertices)) < len(BALL.vertices), [6 * time, 0, 0])

    floor = Shape(quad(4).vertices[:, [0, 2, 1]], quad().faces).moved([0, -0.7, 0])
    options = {"camera": lambda _: camera_at(0, 50, 9), "colour": GREY, "draw": coat}
    video = video_of(join([BALL, floor]), move=hop, duration=0.25, **options)
    added = video.added(3)[..., 0]
    gbuffer = video.gbuffer(3)
    clear = ndimage.distance_transform_edt(gbuffer.subject_alpha.numpy() == 0) > 6
    assert np.ptp(added[clear & (gbuffer.alpha.numpy() == 1)]) < 25


@pytest.mark.parametrize("drawn", ["glow", "bleeding", "speck", "mottled"])
def test_nothing_else_past_the_silhouette_is_taken_for_fur(drawn):
    def draw(key, gbuffer, start):
        distance = ndimage.distance_transform_edt(gbuffer.alpha.numpy() == 0)[..., None]
        noise = np.random.default_rng(0).normal(0, 40, start.shape)
        return {
            "glow": np.where((distance > 0) & (distance < 5), (0, 90, 200), start),
            "bleeding": ndimage.gaussian_filter(start, (0.6, 0.6, 0)),
            "speck": np.where((distance > 3) & (distance < 4.5), RED, start),
            "mottled": np.where(distance > 0, noise, start),
        }[drawn]

    video = video_of(BALL, size=480, camera=lambda _: camera_at(distance=2.5), colour=RED, draw=draw)
    outside = coverage(video, 0) == 0
    changed = np.abs(video.added()).max(2) > 10
    assert changed[outside].sum() < 0.02 * (outside & ndimage.binary_dilation(~outside, iterations=20)).sum()
    assert not (next(video.frames())[..., 2] > 100).any()
