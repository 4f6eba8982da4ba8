"""Light by rays, against what geometry says it must be."""

from dataclasses import replace

import numpy as np
import pytest

import meshreel
from meshreel.config.kinds import Sun
from meshreel.geometry import lighting
from meshreel.geometry.exposure import choose_shading, under_sun
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.occluders import Tracer
from meshreel.scene.camera import orthographic
from meshreel.scene.lights import Light, Lights
from meshreel.scene.shading import SRGB_POWER, Response, Shading
from meshreel.scene.shapes import Shape
from meshreel.scene.shot import make_shot
from tests.scenes import camera_at, cube, quad, scene_of

SIDE, HALF = 96, 4.0
FLOOR = Shape(quad(6).vertices[:, [0, 2, 1]], quad().faces)
LID = Shape(quad(0.5).vertices[:, [0, 2, 1]] + [0, 1, 0], quad().faces)
FROM_ABOVE = camera_at(0, 90, 10, projection=orthographic(HALF, HALF))
Z, X = (np.indices((SIDE, SIDE)) + 0.5) / SIDE * 2 * HALF - HALF


def shot_of(*shapes, camera=FROM_ABOVE, **extra):
    return make_shot(scene_of(*shapes, cameras={"camera": lambda _: camera}, **extra), size=(SIDE, SIDE))


def light_of(shot, shading, ground_level=None, number=0, antialiased=True):
    illuminator = Illuminator(shot, shading, Tracer(shot, "cpu", ground_level))
    lit = illuminator.shade(rasterise(shot.viewpoint(number), shot.size), antialiased=antialiased)
    return lit.diffuse.numpy()[..., 1] ** SRGB_POWER


def sun(direction, radius=0.0):
    return Light(kind="sun", colour=(1, 1, 1), direction=tuple(direction / np.linalg.norm(direction)), radius=radius)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("most_cells", [SIDE**2, SIDE**2 // 4])
def test_a_shadow_falls_where_the_sun_projects_its_caster(monkeypatch, seed, most_cells):
    monkeypatch.setattr(lighting, "MOST_CELLS", most_cells)
    x, z = np.random.default_rng(seed).choice([-1, 1], 2) * np.random.default_rng(seed).uniform(1.3, 2.5, 2)
    light = light_of(shot_of(FLOOR, LID), Shading((sun(np.array([x, -1, z])),)))
    full = 1 / np.linalg.norm([x, 1, z])
    shade = 1 - light / full
    assert shade.sum() * (2 * HALF / SIDE) ** 2 == pytest.approx(1, abs=0.08)
    assert (np.average(X, weights=shade), np.average(Z, weights=shade)) == pytest.approx((x, z), abs=0.03)


@pytest.mark.parametrize("row", [0, 1])
def test_a_shadow_one_pixel_wide_is_whole(row):
    pixel = 2 * HALF / SIDE
    pole = Shape(LID.vertices * [4, 1, pixel] + [0, 0, (row + 0.5) * pixel], LID.faces)
    light = light_of(shot_of(FLOOR, pole), Shading((sun(np.array([0, -1, 1])),)))
    assert (light[56:66, 30:66].min(0) < 0.8 * light[0, 0]).all()


def test_a_larger_sun_has_a_wider_penumbra_and_as_much_shadow():
    hard, soft = (light_of(shot_of(FLOOR, LID), Shading((sun(np.array([2, -1, 0]), r),))) for r in (0, 0.08))
    partial = [((each > 0.1 * hard.max()) & (each < 0.9 * hard.max())).sum() for each in (hard, soft)]
    assert partial[1] > 2 * partial[0]
    assert soft.sum() == pytest.approx(hard.sum(), rel=0.003)


@pytest.mark.parametrize(("kind", "power"), [("point", 3), ("area", 4)])
def test_a_lamp_falls_off_with_distance_and_angle(kind, power):
    lamp = Light(kind=kind, colour=(4, 4, 4), position=(1, 2, 0))
    expected = (2 / np.sqrt((X - 1) ** 2 + Z**2 + 4)) ** power
    np.testing.assert_allclose(light_of(shot_of(FLOOR), Shading((lamp,))), expected, atol=0.02)


def test_a_spot_lights_its_cone_alone():
    spot = Light(kind="point", colour=(4, 4, 4), position=(0, 2, 0), cone=(0.4, np.pi / 4))
    light = light_of(shot_of(FLOOR), Shading((spot,)))
    assert light[np.hypot(X, Z) > 2.1].max() < 1e-3
    assert light[np.hypot(X, Z) < 0.5].min() > 0.85


def test_the_sky_is_occluded_by_half_at_the_foot_of_a_wall_and_not_in_the_open():
    wall = Shape(quad(6).vertices[:, [2, 0, 1]] + [-3.9, 0, 0], quad().faces)
    light = light_of(shot_of(FLOOR, wall), Shading(ambient=(1, 1, 1), reach=4))
    assert light[:, 3].mean() == pytest.approx(0.53, abs=0.08)
    assert light[:, -30:].min() > 0.99


def test_light_does_not_flicker_while_the_camera_creeps():
    def camera(time):
        return camera_at(20 + time / 4, 25, 9)

    scene = scene_of(FLOOR, cube().moved([0, 1, 0]), cameras={"camera": camera}, duration=1.0)
    shot = make_shot(scene, size=(SIDE, SIDE))
    frames = [light_of(shot, under_sun(shot, Sun(70, 40)), number=number) for number in range(4)]
    assert np.abs(np.diff(frames, axis=0)).mean() < 0.001


def test_a_generated_ground_takes_the_shadow_and_keeps_its_colour_elsewhere():
    light = light_of(shot_of(LID), Shading((sun(np.array([2, -1, 0])),), fill=(0.2, 0.2, 0.2)), ground_level=0)
    assert light[(abs(X - 2) < 0.3) & (abs(Z) < 0.3)].max() < 0.35
    np.testing.assert_allclose(light[X < -1], 1, atol=0.01)


def test_a_highlight_moves_with_the_view():
    shading = Shading(
        (sun(np.array([0, -1, 0])),), responses={"shape 0": Response(specular=(0.01,) * 3, roughness=0.3)}
    )
    for x in (-2, 1.5):
        shot = shot_of(FLOOR, camera=replace(camera_at(0, 90, 10, target=(x, 0, 0))))
        lit = Illuminator(shot, shading, Tracer(shot, "cpu")).shade(rasterise(shot.viewpoint(0), shot.size))
        brightest = np.unravel_index(lit.specular.numpy()[..., 0].argmax(), (SIDE, SIDE))
        assert brightest == pytest.approx((SIDE / 2, SIDE / 2), abs=1.5)


def test_clay_shows_a_sun_from_where_an_automatic_camera_would_stand():
    scene = shot_of(FLOOR, LID).scene
    for light, (x, z) in {"90,30": (-1.73, 0), "0, 45": (0, -1), "180,45,orange": (0, 1)}.items():
        (frame,) = meshreel.preview(scene, light=light, size=(SIDE, SIDE))
        darkest = frame[..., 0] < 0.85 * np.median(frame[..., 0])
        assert (X[darkest].mean(), Z[darkest].mean()) == pytest.approx((x, z), abs=0.15)


def test_clay_follows_the_files_moving_light_whatever_its_units():
    def frames(strength):
        def lights(time):
            return Lights((replace(sun(np.array([4 * time - 2, -1, 0])), colour=(strength,) * 3),))

        scene = shot_of(FLOOR, LID, lights=lights, duration=1.0).scene
        return np.stack(list(meshreel.preview(scene, size=(SIDE, SIDE), fps=8)))[..., 0]

    bright = frames(3000)
    assert X[bright[0] < 0.85 * np.median(bright[0])].mean() < -1.5
    assert X[bright[7] < 0.85 * np.median(bright[7])].mean() > 1
    np.testing.assert_allclose(frames(30), bright, atol=1)
    assert frames(1e-5).mean() > 80


def test_a_world_without_a_lamp_is_no_light_to_go_by():
    assert choose_shading(shot_of(FLOOR, lights=lambda _: Lights(ambient=(0.05,) * 3)), "auto") is None


@pytest.mark.parametrize("text", ["sunny", "40", "40,100", "40,20,blurple", "nan,3"])
def test_a_light_that_cannot_be_read_is_refused(text):
    with pytest.raises(meshreel.MeshreelError, match="--light must be"):
        meshreel.Settings(light=text)
