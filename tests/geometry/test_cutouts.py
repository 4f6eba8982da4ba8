from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from meshreel.geometry.fragments import project
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.occluders import Tracer
from meshreel.scene.camera import orthographic
from meshreel.scene.cutouts import WRAPS
from meshreel.scene.framing import subject_of
from meshreel.scene.layers import find_layers
from meshreel.scene.lights import Light
from meshreel.scene.materials import Cutout, Material, TextureMapping
from meshreel.scene.shading import Shading
from meshreel.scene.shapes import Shape, ellipsoid
from meshreel.scene.shot import make_shot
from tests.geometry.test_rasteriser import splitting_large
from tests.scenes import camera_at, faces_of, gbuffer_of, points_of, quad, scene_of

FLAT = camera_at(projection=orthographic(1, 1))
# Solid in its top left quarter only.
CORNER = Cutout(
    np.kron([[255, 0], [0, 0]], np.ones((16, 16))).astype(np.uint8), mapping=TextureMapping(wrap=("clamp",) * 2)
)
UVS = (0.5 + quad().vertices[:, :2] * [0.5, -0.5])[quad().faces].astype(np.float32)


def changed(scene, index, **fields):
    return replace(scene, objects=tuple(replace(o, **fields) if i == index else o for i, o in enumerate(scene.objects)))


def with_cutout(scene, cutout=CORNER, index=0):
    return changed(scene, index, uvs=UVS, materials=(Material("Leaf", cutout=cutout),))


def shadows(scene):
    """Seen from the front, under a sun that shifts them right by as much as things stand off the wall."""
    shot = make_shot(replace(scene, cameras={"Flat": lambda _: FLAT}))
    sun = Light(kind="sun", colour=(1, 1, 1), direction=(0.5**0.5, 0, -(0.5**0.5)))
    light = Illuminator(shot, Shading(direct=(sun,), fill=(0.5**0.5,) * 3), Tracer(shot, "cpu"))
    return light.shade(gbuffer_of(scene, FLAT), with_shadow=True).shadow.numpy()


@given(st.integers(0, 10**6), st.sampled_from(WRAPS), st.booleans())
def test_a_card_is_where_its_picture_is_opaque(seed, wrap, splits):
    rng = np.random.default_rng(seed)
    alpha = rng.integers(256, size=rng.integers(1, 7, 2), dtype=np.uint8)
    mapping = TextureMapping(transform=tuple(rng.normal(size=6)), wrap=(wrap, wrap))
    cutoff = rng.uniform(0.2, 0.8)
    with splitting_large(1 if splits else 10**6):
        gbuffer = gbuffer_of(with_cutout(scene_of(quad()), Cutout(alpha, cutoff, mapping)), FLAT, (12, 12))
    places = mapping.apply((np.moveaxis(np.indices((24, 24))[::-1], 0, 2) + 0.5) / 24)
    mode = {"repeat": "grid-wrap", "clamp": "nearest", "mirror": "grid-mirror", "clip": "grid-constant"}[wrap]
    values = ndimage.map_coordinates(alpha / 255, (places[..., ::-1] * alpha.shape - 0.5).T, order=1, mode=mode).T
    is_clear = np.abs(values - cutoff) > 1e-3
    np.testing.assert_array_equal((faces_of(gbuffer).numpy() >= 0)[is_clear], (values >= cutoff)[is_clear])


def test_what_lies_behind_a_hole_is_seen_and_baked():
    scene = scene_of(quad(at=(0, 0, 1)), quad())
    gbuffer = gbuffer_of(with_cutout(scene), FLAT)
    is_card = faces_of(gbuffer).numpy() < 2
    assert is_card[:47, :47].all()
    assert is_card.mean() == pytest.approx(0.25, abs=0.01)
    wall = points_of(gbuffer_of(scene, camera_at(180, projection=orthographic(1, 1))))
    assert project(gbuffer, wall).visible.float().mean() == pytest.approx(0.75, abs=0.01)


def test_light_passes_through_the_holes_of_several_cards():
    scene = scene_of(quad(at=(-2, 0, 2)), quad(at=(-3, 0, 3)), quad())
    scene = with_cutout(with_cutout(scene), replace(CORNER, alpha=CORNER.alpha[::-1, ::-1]), 1)
    quarters = shadows(scene)[..., 0].reshape(2, 24, 2, 24).mean((1, 3))
    np.testing.assert_allclose(quarters, np.eye(2), atol=0.06)


def test_a_holdout_hides_only_what_is_behind_it_and_casts_a_shadow():
    scene = scene_of(quad(0.25, (-0.5, 0, 1)), quad(), quad(0.125, (-0.5, 0, 2)))
    scene = changed(scene, 0, is_holdout=True)
    gbuffer = gbuffer_of(scene, FLAT)
    expected = np.ones((48, 48))
    expected[18:30, 6:18] = 0
    expected[21:27, 9:15] = 1
    np.testing.assert_array_equal(gbuffer.alpha.numpy(), expected)
    np.testing.assert_array_equal(gbuffer.matte.numpy(), expected)
    assert shadows(scene)[20:28, 32:40, 0].min() == 1


def test_a_catcher_takes_the_shadows_of_others_but_not_of_catchers():
    scene = changed(scene_of(quad(0.25, (-2, 0.5, 2)), quad(0.25, (-2, -0.5, 2)), quad()), 2, is_shadow_catcher=True)
    scene = changed(scene, 1, is_shadow_catcher=True)
    assert not gbuffer_of(scene, FLAT).matte.numpy().any()
    darkening = shadows(scene)[..., 1]
    np.testing.assert_allclose(darkening[8:16, 20:28], 0.5, atol=1e-3)  # the fill is half of the light
    np.testing.assert_allclose(darkening[24:], 0, atol=1e-3)


def test_holdouts_are_neither_framed_nor_in_a_layer():
    scene = changed(scene_of(quad(at=(9, 0, 0)), ellipsoid([1] * 3)), 0, is_holdout=True)
    assert subject_of(scene, 0).points[:, 0].max() == pytest.approx(1)
    assert [layer.objects for layer in find_layers(make_shot(scene))] == [(1,)]


@pytest.mark.parametrize("slope", [0.02, 0.414, 1.04, -0.96, 50])
def test_the_alpha_of_an_edge_of_any_slope_is_near_its_true_coverage(slope):
    along = np.array([1, slope, 0]) / np.hypot(1, slope)
    across = np.cross([0, 0, 1], along)
    triangle = Shape(9 * np.array([-along, along, across]), np.array([[0, 1, 2]]))
    gbuffer = gbuffer_of(scene_of(triangle), FLAT, (64, 64))
    rows, columns = (np.indices((1024, 1024)) + 0.5) / 512 - 1
    truth = (columns * across[0] - rows * across[1] > 0).reshape(64, 16, 64, 16).mean((1, 3))
    matte = gbuffer.matte.numpy()
    on_edge = (truth > 0) & (truth < 1)
    assert np.abs(matte - truth).max() < 0.15
    assert np.abs(matte - truth)[on_edge].mean() < 0.5 * np.abs(gbuffer.alpha.numpy() - truth)[on_edge].mean()


def test_the_matte_of_many_small_faces_has_17_levels_and_no_cracks():
    scene = scene_of(ellipsoid([0.8] * 3, sides=128))
    matte = gbuffer_of(scene, FLAT, (24, 24)).matte.numpy()
    assert len(np.unique(gbuffer_of(scene, FLAT, (61, 61)).matte.numpy())) == 17
    radii = np.hypot(*(np.indices((24, 24)) - 11.5))
    assert (matte[radii < 0.8 * 12 - 0.75] == 1).all()
    assert matte.sum() == pytest.approx(np.pi * (0.8 * 12) ** 2, rel=0.005)
