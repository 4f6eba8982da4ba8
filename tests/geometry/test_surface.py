"""The atlas, baking, rendering, view quality, depth and noise."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import meshreel
from meshreel import load_scene
from meshreel.config.presets import TexGenConfig
from meshreel.geometry.atlas import _charts, unwrap
from meshreel.geometry.bake import bake_map, fill_index, find_texels, texel_positions
from meshreel.geometry.depth import depth_image
from meshreel.geometry.fragments import fragments_of, project, render_texture
from meshreel.geometry.gbuffer import SUPERSAMPLING, rasterise
from meshreel.geometry.noise import screen_noise, texture_noise
from meshreel.geometry.quality import view_quality
from meshreel.geometry.tensors import alpha_of, bind_texture, fill_holes
from meshreel.scene.camera import orthographic
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shapes import Shape, capsule, ellipsoid, torus
from meshreel.texturing.texgen_texture import TexGenTexture
from tests.io.scenes.test_plain_formats import obj
from tests.scenes import CPU, camera_at, cube, gbuffer_of, painted, points_of, quad, scene_of

QUAD_UVS = torch.tensor((quad().vertices[:, :2] * [0.5, -0.5] + 0.5)[quad().faces]).float()


def paint(scene, pictures, density=20):
    """Bake (view, picture) pairs. Returns a function that renders the result over black."""
    atlas = unwrap([scene.pose(0)], density)
    uvs = torch.tensor(atlas.uvs)
    texels = find_texels(uvs, atlas.size)
    colours, seen = torch.zeros(len(texels.points), 3), torch.zeros(len(texels.points), dtype=torch.bool)
    for view, picture in pictures:
        bake = bake_map(view, texels.points)
        colours[bake.texels], seen[bake.texels] = bake(picture), True
    index = fill_index(texels, seen, texel_positions(texels, scene.pose(0)))
    textures = bind_texture(colours[index].permute(2, 0, 1), uvs)
    return lambda view: render_texture(view, textures)


@pytest.mark.parametrize("name", ["walk", "cloth", "turntable"])
def test_every_face_has_a_place_of_its_own_in_the_atlas(name):
    pose = meshreel.load_scene(f"example:{name}").pose(0)
    atlas = unwrap([pose], 150)
    uvs = torch.tensor(atlas.uvs)
    assert 0 <= uvs.min() <= uvs.max() <= 1
    corners = pose.vertices[pose.faces]
    has_area = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1) > 1e-8
    assert uvs[has_area].flatten(1).any(1).all()
    first, last = find_texels(uvs, atlas.size), find_texels(uvs.flip(0), atlas.size)
    assert (first.points.faces != len(uvs) - 1 - last.points.faces).float().mean() < 1e-3


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_atlas_has_the_density_asked_for_at_any_scale(scale):
    box = cube()
    atlas = unwrap([scene_of(Shape(box.vertices * scale, box.faces)).pose(0)], 40 / scale)
    assert len(find_texels(torch.tensor(atlas.uvs), atlas.size).points) == pytest.approx(24 * 40**2, rel=0.1)
    np.testing.assert_allclose(atlas.uvs, unwrap([scene_of(box).pose(0)], 40).uvs, atol=1e-5)


def test_a_floor_does_not_take_the_subjects_texels():
    floor = quad(500)
    atlas = unwrap([scene_of(cube(), Shape(floor.vertices[:, [0, 2, 1]], floor.faces)).pose(0)], 20)
    faces = find_texels(torch.tensor(atlas.uvs), atlas.size).points.faces
    assert (faces < 12).sum() == pytest.approx(24 * 20**2, rel=0.15)


@settings(max_examples=10)
@given(st.floats(0, 360), st.floats(-70, 70), st.booleans())
def test_baked_colour_stays_on_its_surface_point(azimuth, elevation, flat):
    ring = torus(1, 0.45)
    scene, projection = scene_of(ring), orthographic(2, 2) if flat else None
    colours = torch.tensor(ring.vertices[ring.faces]).float() / 3 + 0.5
    source, target = (
        gbuffer_of(scene, camera_at(azimuth + turn, elevation, projection=projection), (96, 96)) for turn in (0, 20)
    )
    render = paint(scene, [(source, painted(source, colours))])
    error = render(target) - painted(target, colours)
    shared = fragments_of(target).resolve(project(source, points_of(target)).visible[:, None].float())[0] == 1
    assert shared.sum() > 500
    assert error[:, shared].abs().mean() < 0.005


def test_a_cube_baked_white_on_black_has_no_dark_seam():
    scene = scene_of(cube())
    views = [gbuffer_of(scene, camera_at(azimuth, 25, 7)) for azimuth in (30, 150, 270)]
    render = paint(scene, [(view, alpha_of(view).expand(3, -1, -1)) for view in views])
    for camera in (camera_at(77, -50, 7), camera_at(200, 5, 40), camera_at(45, 35, 2.5)):
        view = gbuffer_of(scene, camera)
        torch.testing.assert_close(render(view), alpha_of(view).expand(3, -1, -1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("gap", [1.0, 0.3])
def test_an_occluder_leaves_no_colour_on_what_is_behind_it(gap):
    scene = scene_of(quad(1.2), quad(0.33, (0.07, 0.02, gap)))
    front = gbuffer_of(scene)
    red = (points_of(front).faces >= 2).float()[:, None]
    picture = fragments_of(front).resolve(torch.cat([red, 0 * red, 1 - red], dim=1))
    atlas = unwrap([scene.pose(0)], 30)
    texels = find_texels(torch.tensor(atlas.uvs), atlas.size).points
    bake = bake_map(front, texels)
    rear = texels.faces[bake.texels] < 2
    assert bake(picture)[rear, 0].max() == 0
    assert bake(picture)[~rear, 0].min() > 0.999
    assert rear.sum() > 0.8 * (texels.faces < 2).sum()


def test_the_back_of_a_thin_slab_is_not_seen():
    box = cube()
    scene = scene_of(Shape(box.vertices * [1, 1, 0.001], box.faces))
    back = points_of(gbuffer_of(scene, camera_at(180)))
    assert not project(gbuffer_of(scene), back).visible.any()


def test_the_texture_is_upright_and_minifies_to_its_mean():
    texture = torch.zeros(3, 256, 256)
    texture[:, :128, :128] = (torch.arange(128)[:, None] + torch.arange(128)) % 2
    view = gbuffer_of(scene_of(quad()), camera_at(projection=orthographic(1, 1)), (22, 22))
    image = render_texture(view, bind_texture(texture, QUAD_UVS))[0]
    torch.testing.assert_close(image[:10, :10], torch.full((10, 10), 0.5), atol=0.01, rtol=0)
    assert image[12:].max() == image[:, 12:].max() == 0


def test_edges_are_antialiased():
    alpha = alpha_of(gbuffer_of(scene_of(ellipsoid([1, 1, 1]))))
    assert {0.25, 0.5, 0.75} <= set(alpha.unique().tolist())


@given(st.floats(-60, 60), st.floats(-60, 60), st.booleans())
def test_view_quality_is_minus_the_determinant_of_the_uv_jacobian(azimuth, elevation, flat):
    view = gbuffer_of(
        scene_of(quad()), camera_at(azimuth, elevation, 3, projection=orthographic(1, 1) if flat else None)
    )
    points = points_of(view)
    uv = fragments_of(view).to_image(points.interpolate(QUAD_UVS))[:, 44:53, 44:53]
    (du_dy, dv_dy), (du_dx, dv_dx) = (SUPERSAMPLING * d[:, 1:-1, 1:-1] for d in torch.gradient(uv, dim=(1, 2)))
    quality = fragments_of(view).to_image(view_quality(view, QUAD_UVS, points)[:, None])[0, 45:52, 45:52]
    torch.testing.assert_close(quality, -(du_dx * dv_dy - du_dy * dv_dx).abs(), rtol=0.01, atol=0)


@pytest.mark.parametrize("projection", [None, orthographic(2, 2)])
def test_near_is_brighter_and_far_is_above_the_black_background(projection):
    view = gbuffer_of(scene_of(quad(0.4, (-0.6, 0, 1)), quad(0.4, (0.6, 0, -1))), camera_at(projection=projection))
    depth = depth_image(view)[0]
    assert depth[24, 15] > 0.9
    assert 0.2 < depth[24, 31] < 0.3
    assert depth[0, 0] == 0


def test_a_flat_wall_is_even_and_an_empty_frame_is_black():
    wall = depth_image(gbuffer_of(scene_of(quad(5)), camera_at(0.01)))
    assert 0.9 < wall.min() <= wall.max() < wall.min() + 0.01
    assert not depth_image(gbuffer_of(scene_of(quad(at=(0, 0, 9))))).any()


def test_depth_does_not_pump_when_a_speck_comes_into_view():
    ball = ellipsoid([1, 1, 1])
    before, after = (
        depth_image(gbuffer_of(s, size=(128, 128))) for s in (scene_of(ball), scene_of(ball, quad(0.02, (1.9, 0, -2))))
    )
    assert (before - after)[:, :, :100].abs().max() < 0.05


def test_noise_is_white_and_depends_on_its_key():
    noise = screen_noise("a", (128, 128), 4, CPU)
    assert noise.mean().abs() < 0.02
    assert noise.std() == pytest.approx(1, abs=0.02)
    for other in (noise.roll(1, 0), noise.roll(1, 1), noise.roll(1, 2), screen_noise("b", (128, 128), 4, CPU)):
        assert (noise * other).mean().abs() < 0.02
    assert torch.equal(noise, screen_noise("a", (128, 128), 4, CPU))


def test_noise_moves_with_the_surface_and_stays_put_on_the_background():
    camera = camera_at(projection=orthographic(2, 2))
    views = [gbuffer_of(scene_of(quad(at=(x, 0, 0))), camera, (64, 64)) for x in (0, 0.5)]
    before, after = (texture_noise("a", view, QUAD_UVS, 11, (16, 16), 4) for view in views)
    assert torch.equal(before[:, 4:12, 4:12], after[:, 4:12, 6:14])
    assert torch.equal(before[:, :4], after[:, :4])
    assert len(before[0, 4:12, 4:12].unique()) == 64


def test_holes_are_filled_from_around_them():
    image, known = torch.full((3, 21, 30), 0.7), torch.ones(1, 21, 30)
    image[:, 3:18, 5:20], known[:, 3:18, 5:20] = 0, 0
    torch.testing.assert_close(fill_holes(image, known), torch.full_like(image, 0.7), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["flipped", "doubled", "degenerate"])
def test_flipped_doubled_and_degenerate_faces_hide_nothing(kind):
    dome = ellipsoid([1, 1, 1], sides=48)
    faces, vertices = dome.faces.copy(), dome.vertices
    if kind == "flipped":
        faces[::2] = faces[::2, ::-1]
    elif kind == "doubled":
        faces, vertices = np.r_[faces, faces[:, ::-1] + len(vertices)], np.r_[vertices, vertices]
    else:
        faces = np.r_[faces, faces[:, [0, 1, 1]]]
    scene = scene_of(Shape(vertices, faces))
    view, atlas = gbuffer_of(scene, size=(96, 96)), unwrap([scene.pose(0)], 40)
    points = find_texels(torch.from_numpy(atlas.uvs), atlas.size).points
    front = project(view, points).positions[:, 2] > -4.3
    assert project(view, points).visible[front].float().mean() > (0.93 if kind != "doubled" else 0.8)


@pytest.mark.parametrize(
    "second", ["0 0\nvt 1 0\nvt 1 1\nvt 0 1", "1 0\nvt 0 0\nvt 0 1\nvt 1 1", "0 0\nvt 9 0\nvt 9 9\nvt 0 9"]
)
def test_quads_with_overlapping_mirrored_or_tiled_uvs_each_take_their_own_colour(tmp_path, second):
    text = "".join(f"v {x + left} {y} 0\n" for left in (-1.2, 0.2) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1)))
    text += f"vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nvt {second}\nusemtl A\nf 1/1 2/2 3/3 4/4\nusemtl B\nf 5/5 6/6 7/7 8/8\n"
    (tmp_path / "quads.obj").write_text(text)
    scene = load_scene(tmp_path / "quads.obj")
    view, picture = gbuffer_of(scene), torch.zeros(3, 48, 48)
    picture[0, :, :24], picture[2, :, 24:] = 1, 1
    texture = TexGenTexture([view], unwrap([scene.pose(0)], 30), TexGenConfig().better)
    texture.write(0, picture)
    torch.testing.assert_close(texture.render(0)[:, 17, [14, 33]], torch.tensor([[1.0, 0], [0, 0], [0, 1]]))


def test_a_mesh_without_uvs_is_cut_into_charts_once_for_all_its_copies_and_prompts(tmp_path):
    (tmp_path / "cube.obj").write_bytes(obj(cube().vertices * [1, 1.25, 3], cube().faces))
    scene, calls = load_scene(tmp_path / "cube.obj"), []
    box = Shape(scene.vertices(0), scene.faces)
    copies = scene_of(box, Shape(3 * box.vertices[:, [1, 2, 0]], box.faces).moved([9, 0, 0])).pose(0)
    before = _charts.cache_info().misses
    for density in (20, 40):
        uvs = unwrap([copies], density, progress=lambda *call: calls.append(call)).uvs
    assert _charts.cache_info().misses == before + 1
    assert calls[:3] == [("Unwrapping", done, 24) for done in (0, 12, 24)]
    areas = np.abs(np.linalg.det(uvs[:, 1:] - uvs[:, :1]))
    assert areas[12:].sum() / areas[:12].sum() == pytest.approx(9, rel=0.1)


def test_a_bent_cylinder_without_uvs_does_not_tear_along_its_seams():
    rod = capsule([0, -1, 0], [0, 1, 0], 0.3, 0.3)

    def bend(vertices, time):
        upper = np.clip(vertices[:, 1:2] + 0.5, 0, 1) * time
        return (1 - upper) * vertices + upper * vertices[:, [1, 0, 2]] * [-1, 1, 1]

    scene = scene_of(rod, move=bend, duration=1)
    atlas, paint = unwrap([scene.pose(0)], 60), torch.tensor(0.5 + 0.3 * rod.vertices[rod.faces]).float()
    texels = find_texels(torch.from_numpy(atlas.uvs), atlas.size)
    colours = texels.points.interpolate(paint)
    texture = colours[fill_index(texels, torch.ones(len(colours), dtype=torch.bool), colours)].permute(2, 0, 1)
    for azimuth in (0, 120, 240):
        view = rasterise(Viewpoint(scene.pose(1), camera_at(azimuth)), (64, 64))
        picture = render_texture(view, bind_texture(texture, torch.from_numpy(atlas.uvs)))
        assert (picture - painted(view, paint))[:, alpha_of(view)[0] == 1].abs().max() < 0.05
