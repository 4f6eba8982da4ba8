from dataclasses import replace

import numpy as np
import pytest

import meshreel
from meshreel.scene.shapes import ellipsoid
from meshreel.texturing.baked_light import baked_light
from tests.scenes import scene_of


@pytest.mark.parametrize(("painted", "found"), [(0.4, 0.4), (0, 0), (-0.4, 0)])
def test_light_from_above_is_found_in_a_texture_and_a_pale_belly_is_not(tiny, painted, found):
    ball = ellipsoid([1, 1, 1])
    scene = scene_of(ball)
    look = meshreel.make_look(scene, "red", model=tiny, steps=1, preset="draft")
    # A texture whose rows are heights.
    heights = ball.vertices[ball.faces][..., 1]
    uvs = np.stack([np.full_like(heights, 0.5), 0.5 + heights / 2], axis=2).astype(np.float32)
    rows = 255 * (0.6 * np.exp(painted * np.linspace(-1, 1, 64) / 2.4) - 0.055)
    texture = np.broadcast_to(rows.round().astype(np.uint8)[:, None, None], (64, 2, 3))
    look = replace(look, atlas=replace(look.atlas, uvs=uvs, size=(2, 64)), texture=texture)
    np.testing.assert_allclose(np.log(baked_light(scene.objects, [look])), found * heights, atol=0.05)
