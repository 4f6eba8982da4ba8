"""A look keeps the detail of the meshes' own pictures, and goes back into their own UVs."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from meshreel import MeshreelError, export, load_scene, make_look

SIDE = 256
CORNERS = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 2 0 1\nv 2 1 1\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
LEFT, RIGHT = "f 1/1 2/2 3/3 4/4\n", "f 2/1 5/2 6/3 3/4\n"


@pytest.fixture(scope="module")
def painted(tmp_path_factory, tiny):
    """Two quads, each with a material that fills the UV square. The second is cut to its lower half."""
    folder = tmp_path_factory.mktemp("own")
    grain = gaussian_filter(np.random.default_rng(0).normal(size=(SIDE, SIDE, 3)), (0.8, 0.8, 0))
    pixels = (128 + 40 * grain / grain.std()).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(folder / "grain.png")
    Image.fromarray(np.repeat(np.uint8([[0], [255]]), 32, 0)).save(folder / "half.png")
    (folder / "a.mtl").write_text("newmtl Wood\nmap_Kd grain.png\nnewmtl Leaf\nKd 0 1 0\nmap_d -clamp on half.png\n")
    (folder / "a.obj").write_text(f"mtllib a.mtl\n{CORNERS}usemtl Wood\n{LEFT}usemtl Leaf\n{RIGHT}")
    scene = load_scene(folder / "a.obj")
    return scene, make_look(scene, "a", model=tiny, steps=1, preset="draft", texture="own", repaint=0), pixels


def difference(picture, uvs, original):
    """Between the first face, as `picture` has it at `uvs`, and the original at its texels."""
    v, u = (np.indices((SIDE, SIDE)) + 0.5) / SIDE
    weights = np.dstack([1 - u, u - (1 - v), 1 - v])
    inside = weights.min(2) > 0.02
    texels = ((weights[inside] @ uvs[0]) * picture.shape[1::-1] - 0.5).T[::-1]
    ours = [map_coordinates(picture[..., channel] * 1.0, texels, order=1) for channel in range(3)]
    return np.sqrt(np.mean((np.transpose(ours) - original[inside]) ** 2))


def test_without_repainting_the_finest_grain_stays(painted):
    _, look, pixels = painted
    assert difference(look.texture, look.atlas.uvs, pixels) < 2.5  # of a grain of 40 levels


def test_each_material_goes_back_into_its_own_uvs_with_its_cutout(painted, tmp_path):
    scene, look, pixels = painted
    (again,) = load_scene(export(scene, look, tmp_path / "a.glb", uvs="own")).objects
    np.testing.assert_array_equal(again.uvs, scene.objects[0].uvs)
    wood, leaf = again.materials
    assert (wood.name, leaf.name, wood.cutout) == ("Wood", "Leaf", None)
    assert difference(np.asarray(Image.open(io.BytesIO(wood.texture()))), again.uvs, pixels) < 4  # resampled twice
    assert [np.mean(half > 127) for half in np.split(leaf.cutout.alpha, 2)] == pytest.approx([0, 1], abs=0.02)
    export(scene, look, tmp_path / "b.png", uvs="own")
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["b-leaf.png", "b-wood.png"]


def test_uvs_that_overlap_are_not_written_into(painted, tmp_path, caplog):
    scene, look, _ = painted
    scene = replace(scene, objects=(replace(scene.objects[0], face_materials=np.zeros(4, np.int64)),))
    (again,) = load_scene(export(scene, look, tmp_path / "a.glb", uvs="own")).objects
    np.testing.assert_array_equal(again.uvs, look.atlas.uvs)
    assert "overlap" in caplog.text
    with pytest.raises(MeshreelError, match="No material has UVs"):
        export(scene, look, tmp_path / "a.png", uvs="own")
