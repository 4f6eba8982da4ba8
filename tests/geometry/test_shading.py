"""Texture shading and projection, against slow and obvious twins."""

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from meshreel.geometry.fragments import SurfacePoints, fragments_of, project, render_texture
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.tensors import bind_texture
from meshreel.geometry.texture import LEAST_LENGTH_COVERED, shade
from meshreel.scene.camera import orthographic
from meshreel.scene.shapes import ellipsoid
from tests.scenes import camera_at, cube, gbuffer_of, quad, scene_of

SEEDS = st.integers(0, 10**6)
QUAD = quad().vertices[quad().faces]
QUAD_UVS = torch.tensor(QUAD[..., :2] * [0.5, -0.5] + 0.5).float()


def on_screen(gbuffer, positions):  # [P, 3] in the world -> [P, 2] in 0..1
    camera = gbuffer.camera
    clip = np.c_[camera.to_camera_space(positions), np.ones(len(positions))] @ camera.camera_to_clip.T
    return clip[:, :2] / clip[:, 3:] * [0.5, -0.5] + 0.5


def trilinear(texture, uvs, levels):  # [3, H, W], [P, 2], [P] -> [P, 3]
    mipmaps = [texture]
    while mipmaps[-1][0].numel() > 1:
        half = [(side + 1) // 2 for side in mipmaps[-1].shape[1:]]
        mipmaps.append(F.interpolate(mipmaps[-1][None], half, mode="bilinear")[0])
    levels = levels.clamp(0, len(mipmaps) - 1)
    shares = [(1 - (levels - level).abs()).clamp(min=0) for level in range(len(mipmaps))]
    return sum(share * sample_at(mipmap, uvs[None])[:, 0] for share, mipmap in zip(shares, mipmaps, strict=True)).T


@settings(max_examples=20)
@given(SEEDS, st.sampled_from([(5, 7), (64, 64), (301, 90)]), st.sampled_from([0, 40, 82]), st.booleans())
def test_shading_is_trilinear_at_the_level_of_each_samples_footprint(seed, shape, azimuth, flat):
    texture = torch.rand(3, *shape, generator=torch.manual_seed(seed))
    gbuffer = gbuffer_of(
        scene_of(quad()), camera_at(azimuth, 12, projection=orthographic(2, 2) if flat else None), (24, 24)
    )
    fragments = fragments_of(gbuffer)
    positions = fragments.points.interpolate(torch.tensor(QUAD)).numpy()

    def screen_area(across, up):
        """In samples, of a unit square with these sides, by finite differences."""
        sides = [on_screen(gbuffer, positions + 1e-6 * side) - on_screen(gbuffer, positions) for side in (across, up)]
        return np.abs(np.linalg.det(np.stack(sides, axis=1) * 48e6))

    slanted = screen_area(*np.eye(3)[:2])
    stretch = screen_area(*gbuffer.camera.world_to_camera[:2, :3]) / slanted
    texels = np.prod(shape) / 4 / slanted * np.maximum(1, LEAST_LENGTH_COVERED**2 * stretch)
    colours = trilinear(texture, fragments.points.interpolate(QUAD_UVS), torch.tensor(np.log2(texels) / 2).float())
    shaded = render_texture(gbuffer, bind_texture(texture, QUAD_UVS))
    torch.testing.assert_close(shaded, fragments.resolve(colours), atol=1e-3, rtol=0)


def test_shading_once_for_each_surface_in_a_pixel_keeps_the_edge_between_two():
    scene = scene_of(quad(1.5), quad(0.43, (0, 0, 1)))
    uvs = torch.tensor([0.1, 0.1, 0.9, 0.9])[:, None, None].expand(4, 3, 2)
    textures = bind_texture(torch.eye(3)[:, None, :].expand(3, 3, 3), uvs)
    gbuffer = gbuffer_of(scene, camera_at(10, 10))
    per_sample = shade(gbuffer, textures).numpy()
    assert ((per_sample[..., 0] > 0) & (per_sample[..., 2] > 0)).sum() > 10
    np.testing.assert_allclose(shade(gbuffer, textures, per_surface=True).numpy(), per_sample, atol=1e-6)


def is_unobstructed(eye, positions, triangles):
    edges = triangles[:, 1:] - triangles[:, :1]
    free = []
    for position in positions:
        systems = np.concatenate([edges, np.broadcast_to(position - eye, (len(edges), 1, 3))], axis=1).swapaxes(1, 2)
        u, v, along = np.linalg.solve(systems, (position - triangles[:, 0])[..., None])[..., 0].T
        free.append(not ((u >= 0) & (v >= 0) & (u + v <= 1) & (along > 1e-5) & (along < 1)).any())
    return np.array(free)


@settings(max_examples=8)
@given(SEEDS)
def test_a_point_is_visible_where_a_ray_from_the_camera_reaches_it(seed):
    rng = np.random.default_rng(seed)
    scene = scene_of(cube(), quad(0.7, (0.5, 0.2, 2)), quad(2.5, (0, 0, -1.5)))
    gbuffer = gbuffer_of(scene, camera_at(*rng.uniform(-50, 50, 2), distance=7), (400, 300))
    triangles = scene.vertices(0)[scene.faces]
    weights = 0.04 + 0.88 * rng.dirichlet([1, 1, 1], 500)
    points = SurfacePoints(torch.tensor(rng.integers(len(triangles), size=500)), torch.tensor(weights).float())
    positions = points.interpolate(torch.tensor(triangles)).numpy()
    coordinates = on_screen(gbuffer, positions)
    expected = is_unobstructed(gbuffer.camera.position, positions, triangles)
    expected &= ((coordinates >= 0) & (coordinates < 1)).all(1)
    projection = project(gbuffer, points)
    np.testing.assert_allclose(projection.coordinates, coordinates, atol=1e-5)
    np.testing.assert_allclose(projection.positions, gbuffer.camera.to_camera_space(positions), atol=1e-5)
    assert 0.2 < expected.mean() < 0.8
    assert (projection.visible.numpy() != expected).mean() < 0.01  # within a sample of an occluder's edge


def test_nothing_behind_the_camera_is_visible():
    scene = scene_of(ellipsoid([1, 1, 1]))
    points = fragments_of(gbuffer_of(scene)).points
    assert not project(gbuffer_of(scene, camera_at(target=(0, 0, -10))), points).visible.any()
