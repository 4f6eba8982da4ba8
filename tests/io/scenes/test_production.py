"""Cut-outs, colours, lenses and changing meshes come through a .blend and its exports as Cycles has them."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.ndimage import map_coordinates

from meshreel import load_scene
from meshreel.geometry import following
from meshreel.geometry.atlas import unwrap_faces
from meshreel.io.scenes.own_colours import read_pictures, with_baked_colours
from meshreel.io.scenes.recorders.colours import decode_srgb
from meshreel.texturing.own_texture import own_texture
from tests.conftest import needs_blender
from tests.io.scenes.blender_scripts import run_script

pytestmark = needs_blender
SIDE = 48
SIMPLE = ["Blended", "Opaque", "Tiled"]
CARDS = [*SIMPLE, "Glass", "Masked", "Turned", "Mirrored", "Clipped", "Threshold", "Second", "Mixed", "Grouped"]
CARDS += ["Twice", "Fence"]
COLOURED = ["Painted", "Tiled", "Glowing", "Shifted", "Pattern", "Layered"]
MODES = {"repeat": "grid-wrap", "clamp": "nearest", "mirror": "reflect", "clip": "grid-constant"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run_script("blender_production.py", tmp_path_factory.mktemp("production"))


@cache
def read(folder, name, ending="blend", **options):
    recorded = folder / f"{name} {ending}" / "scene.reel"
    return load_scene(recorded if recorded.exists() else folder / f"{name}.{ending}", **options)


def on_card(scene, name, corner_values):
    """A value that is linear over a card, at the pixels of Cycles' picture of it."""
    index = [o.name for o in scene.objects].index(name)
    o, vertices = scene.objects[index], scene.pose(0).object_vertices[index]
    places = (vertices - vertices.min(0))[o.faces.ravel()][:, [2, 0]] * SIDE / 2
    values = corner_values(o)
    fit = np.linalg.lstsq(np.c_[places, np.ones(len(places))], values.reshape(len(places), -1))[0]
    return o, np.dstack([*np.indices((SIDE, SIDE)) + 0.5, np.ones((SIDE, SIDE))]) @ fit


def mask_of(scene, name):
    o, uvs = on_card(scene, name, lambda o: o.cutout_uvs)
    if not (cutout := o.materials[o.face_materials[0]].cutout):
        return np.ones((SIDE, SIDE), bool)
    texels = np.moveaxis(uvs[..., ::-1] * cutout.alpha.shape - 0.5, -1, 0)
    return map_coordinates(cutout.alpha / 255, texels, order=1, mode=MODES[cutout.mapping.wrap[0]]) >= cutout.cutoff


@pytest.mark.parametrize(
    ("ending", "names"),
    [
        ("blend", [name for name in CARDS if name != "Glass"]),
        ("glb", [*SIMPLE, "Turned", "Mirrored", "Threshold", "Second"]),
        ("usdz", [*SIMPLE, "Masked", "Turned", "Mirrored", "Clipped", "Second"]),
        ("fbx", [*SIMPLE, "Masked", "Turned"]),
        ("obj", [*SIMPLE, "Masked"]),
    ],
)
def test_cards_are_cut_as_in_cycles_and_glass_stays_whole(folder, ending, names):
    scene = read(folder, "cutouts", ending)
    truths = dict(zip(CARDS, np.hsplit(np.load(folder / "cutouts.npy")[..., 3] > 0.5, len(CARDS)), strict=True))
    masks = {name: mask_of(scene, name) for name in names}
    overlaps = {name: (mask & truths[name]).sum() / (mask | truths[name]).sum() for name, mask in masks.items()}
    assert {name: overlap for name, overlap in overlaps.items() if overlap < 0.97} == {}
    assert 0.1 < truths["Blended"].mean() < 0.3
    assert not any(o.has_cutouts for o in scene.objects if o.name in ("Glass", "Opaque"))


@pytest.mark.parametrize(
    ("ending", "names"),
    [("blend", COLOURED), ("glb", COLOURED[:3]), ("usdz", COLOURED[:3]), ("fbx", COLOURED[:3]), ("obj", COLOURED[:3])],
)
def test_own_colours_are_those_that_cycles_shows(folder, ending, names):
    scene = with_baked_colours(replace(read(folder, "colours", ending), bake=lambda: read(folder, "baked").objects))
    atlas = unwrap_faces(scene.pose(0), np.full(len(scene.faces), 100), 1e6)
    texture = own_texture(scene.objects, atlas, read_pictures(scene)).numpy()
    truths = dict(zip(COLOURED, np.hsplit(np.load(folder / "colours.npy")[..., :3], len(COLOURED)), strict=True))
    errors = {}
    for name in names:
        _, uvs = on_card(scene, name, lambda o: atlas.uvs[2 * scene.objects.index(o) :][:2])
        texels = np.moveaxis((uvs * atlas.size - 0.5)[..., ::-1], -1, 0)
        colours = decode_srgb(np.dstack([map_coordinates(plane, texels, order=1, mode="nearest") for plane in texture]))
        errors[name] = np.abs(colours - truths[name]).mean()
    assert {name: error for name, error in errors.items() if error > 0.01} == {}


def test_an_adjusted_leaf_is_baked_texel_for_texel_without_a_dark_rim(folder):
    (material,) = next(o.materials for o in read(folder, "baked").objects if o.name == "Autumn")
    baked, leaf = (Image.open(file).convert("RGB") for file in (io.BytesIO(material.texture()), folder / "leaf.png"))
    assert_allclose(np.int16(baked), np.int16(leaf), atol=1)


@pytest.mark.parametrize("ending", ["blend", "usdz", "fbx"])
def test_the_lens_counts_only_where_it_is_switched_on(folder, ending):
    off, on = (read(folder, name, ending).camera("Camera", 0) for name in ("pinhole", "lens"))
    assert (off.aperture_radius, off.focus_distance, off.shutter) == (0, None, None)
    assert (on.focal_length, on.focus_distance) == pytest.approx((0.05, 4))
    assert on.aperture_radius == pytest.approx(0 if ending == "fbx" else 0.0125)  # FBX has no f-stop
    if ending == "blend":
        assert on.shutter == pytest.approx((0, 0.4))


def test_the_focus_follows_its_object_along_the_view_axis(folder):
    scene = read(folder, "focus pull")
    assert [scene.camera("Camera", time).focus_distance for time in (0, 2 / 24)] == pytest.approx([4, 2])


@pytest.mark.parametrize("ending", ["blend", "usdz", "abc", "glb", "fbx"])
def test_the_first_frame_keeps_its_number(folder, ending):
    assert read(folder, "lens", ending).first_frame == 1001


@pytest.mark.parametrize("ending", ["blend", "usdz", "abc"])
def test_each_frame_of_a_changing_mesh_is_blenders_with_its_velocities(folder, ending, monkeypatch):
    speeds = []

    def noting(times, mesh, follow=following.follow_surface):
        speeds.append([mesh(index).velocities for index in (0, 4)])
        return follow(times, mesh)

    monkeypatch.setattr(following, "follow_surface", noting)
    scene = read(folder, "changing", ending)
    names = [o.name for o in scene.objects]
    poses = [scene.pose(frame / 24) for frame in range(5)]
    balls = [pose.remeshed[names.index("Ball")] for pose in poses]
    assert [[len(ball.vertices), len(ball.faces)] for ball in balls] == np.load(folder / "changing.npy").tolist()
    assert_allclose([ball.vertices.mean(0) for ball in balls], [[0, 0, 5]] * 5, atol=0.05)
    assert len(poses[0].remeshed) == 2
    assert names.index("Cube") not in poses[0].remeshed
    (stated,) = [own for own in speeds if own[0] is not None]
    assert_allclose(np.vstack(stated), np.tile([0, 0, 0.24], (sum(map(len, stated)), 1)), atol=1e-5)
    speeds.clear()
    if ending == "blend":
        assert read(folder, "changing", hide=("Ball", "Drop")).remeshed is None
        assert not speeds
