"""The lights of a .blend predict what Cycles renders, and its exports give the same lights."""

import json
from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from meshreel import load_scene
from tests.conftest import needs_blender
from tests.io.scenes.blender_scripts import run_script

pytestmark = needs_blender
END = 2 / 24


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run_script("blender_lights.py", tmp_path_factory.mktemp("lights"))


def read(folder, name, **options):
    return load_scene(folder / name / "scene.reel", **options)


def white_floor(lights, side, metres):
    """Seen from above, with the bottom row first. Each light counts as a point."""
    across = ((np.arange(side) + 0.5) / side * 2 - 1) * metres
    x, y = np.meshgrid(across, across)
    points = np.stack([x, 0 * x, -y], axis=-1)
    picture = np.zeros_like(points) + lights.ambient
    for light in lights.direct:
        rays = light.direction + 0 * points if light.kind == "sun" else points - light.position
        distances = np.linalg.norm(rays, axis=-1)
        cosines = rays @ light.direction / distances
        shares = -rays[..., 1] / distances**3 * (cosines if light.kind == "area" else 1)
        if light.cone:
            ramp = np.interp(cosines, np.cos(light.cone[::-1]), [0, 1])
            shares *= ramp**2 * (3 - 2 * ramp)
        picture += shares[..., None] * light.colour
    return picture


@pytest.mark.parametrize("name", ["punctual", "keyed", "soft", "small", "switches", "nodes"])
def test_the_lights_predict_what_cycles_renders(folder, name):
    scene = read(folder, name)
    for time, picture in zip((0, END), json.loads((folder / f"{name}.json").read_text()), strict=False):
        predicted = white_floor(scene.lights(time), len(picture), metres=0.1 if name == "small" else 1)
        assert np.max(picture) > 0.1
        assert_allclose(predicted, picture, rtol=0.03, atol=0.004)


def numbers(lights):
    """A row for each light, in an order that is the same in every file."""
    rows = []
    for light in sorted(lights.direct, key=lambda light: (light.kind, np.argmax(light.colour), max(light.colour))):
        kind, *parts, cone, casts_shadows = astuple(light)
        rows.append(np.hstack([len(kind), *parts, cone or (0, 0), casts_shadows]))
    return np.concatenate([*rows, lights.ambient])


@pytest.mark.parametrize(
    "file",
    [
        *(f"{name} {mode}.glb" for name in ("punctual", "keyed") for mode in ("SPEC", "COMPAT", "RAW")),
        *("punctual.fbx", "small.fbx", "keyed.usda", "soft.usda", "soft cm.usdz"),
    ],
)
def test_an_export_has_the_lights_of_its_blend(folder, file):
    blend = read(folder, file.split(".")[0].split()[0])
    export = load_scene(folder / file)
    for time in (0, END / 2, END):
        assert_allclose(numbers(export.lights(export.clip_time(time))), numbers(blend.lights(time)), 0.005, 0.002)


def test_lights_keep_their_places_while_they_are_off_and_can_be_hidden_by_collection(folder):
    scene = read(folder, "switches")
    first, last = ([max(light.colour) > 0 for light in scene.lights(time).direct] for time in (0, END))
    names = [name for name, kind in scene.light_kinds.items() if kind != "ambient"]
    assert dict(zip(names, zip(first, last, strict=True), strict=True)) == {
        "Point": (True, False),
        "Spot": (False, True),
        "Point.002": (True, True),
        "Point.003": (True, True),
    }
    assert set(read(folder, "switches", hide=["Holdout", "Bulbs", "world"]).light_kinds) == {"Point", "Spot"}
