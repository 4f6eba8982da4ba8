import contextlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from meshreel import MeshreelError, load_look, render
from meshreel.geometry.gbuffer import rasterise
from meshreel.io.look_file import look_bytes
from meshreel.scene.scene import Viewpoint
from tests.geometry.test_cutouts import with_cutout
from tests.scenes import camera_at, cube, faces_of, quad, scene_of
from tests.texturing.stage import box, object_of, pixels_of, stage

VERSION_1 = Path(__file__).parents[1] / "data/version-1.look"


def test_a_look_comes_back_whole(tiny_look, tmp_path):
    loaded = load_look(tiny_look.save(tmp_path / "a.look"))
    assert look_bytes(loaded) == look_bytes(tiny_look)
    assert (loaded.provenance, loaded.full_prompt) == (tiny_look.provenance, tiny_look.full_prompt)
    assert [o.topology for o in loaded.objects] == [o.topology for o in tiny_look.objects]
    np.testing.assert_array_equal(loaded.picture(), tiny_look.picture())


def test_source_views_keep_their_cut_outs(tiny_look, tmp_path):
    source = Viewpoint(with_cutout(scene_of(cube(), quad(at=(0, 0, 2))), index=1).pose(0), camera_at(20, 10, 9))
    one_view = {"sources": (source,), "trajectory": tiny_look.trajectory[[0]], "sides": ("",), "source_regions": ()}
    atlas = replace(tiny_look.atlas, uvs=np.zeros((14, 3, 2), np.float32))
    look = replace(tiny_look, atlas=atlas, face_regions=np.zeros(14, np.uint8), **one_view)
    (loaded,) = load_look(look.save(tmp_path / "leaf.look")).sources
    np.testing.assert_array_equal(*(faces_of(rasterise(view, (32, 32))) for view in (source, loaded)))
    assert loaded.pose.objects[1].has_cutouts


def test_a_version_1_file_opens_and_renders():
    """The file is never remade: it stands for the looks that users have saved."""
    look = load_look(VERSION_1)
    assert (look.prompt, look.provenance.model, len(look.sources)) == ("red marble", "pocket", 2)
    (frame,) = render(scene_of(cube()), look=look, frames=0)
    red, green, blue = frame[54:74, 54:74].mean((0, 1))
    assert red > 1.3 * max(green, blue)


def test_a_version_2_file_opens_and_renders():
    look = load_look(VERSION_1.with_name("version-2.look"))
    assert (look.prompt, look.full_prompt.regional_texts, look.sides[0]) == ("in snow", ("red marble",), "front view")
    (frame,) = render(scene_of(cube()), look=look, frames=0)
    assert frame[64, 64, 0] > 1.3 * frame[64, 64, 1:].max()
    assert frame[0, 0].min() > 150


def test_a_version_3_file_opens_and_renders():
    """Two copies of a box that share their texels, with a lid in words of its own."""
    look = load_look(VERSION_1.with_name("version-3.look"))
    assert (look.full_prompt.texts, set(look.source_regions)) == (("red marble in snow", "blue marble"), {0, 1})
    np.testing.assert_array_equal(look.source_faces, np.tile(np.arange(24), 2))
    scene = stage([lidded_box("One", -1), lidded_box("Two", 1)])
    (frame,) = render(scene, look=look, frames=0, camera="Wide", size=(320, 180), light="none")
    for name, channel in (("Box", 0), ("Lid", 2)):
        assert frame[pixels_of(scene, name, (320, 180), "Wide")].mean(0).argmax() == channel


def lidded_box(name, x):
    return object_of(name, {"Box": box([0.5] * 3, [x, 0.5, 0]), "Lid": box([0.6, 0.2, 0.6], [x, 1.2, 0])})


def resave(look, path, change):
    tensors = safetensors.numpy.load(look_bytes(look))
    with safetensors.safe_open(look.save(path), "np") as file:
        header = json.loads(file.metadata()["meshreel"])
    change(header, tensors)
    path.write_bytes(safetensors.numpy.save(tensors, {"meshreel": json.dumps(header)}))
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, tensors: header.update(version=99), "newer meshreel"),
        (lambda header, tensors: header.pop("guide"), "damaged"),
        (lambda header, tensors: tensors.pop("texture"), "damaged"),
        (lambda header, tensors: tensors.update(atlas=tensors["atlas"][1:]), "atlas has the wrong"),
        (lambda header, tensors: tensors.update(atlas=tensors["atlas"] * np.nan), "NaN"),
        (lambda header, tensors: tensors["pose.stored"].fill(False), "poses do not match"),
        (lambda header, tensors: tensors["source.part"].fill(3), "words do not match"),
        (lambda header, tensors: tensors.update(faces=tensors["faces"] + 10**6), "vertex that is not there"),
    ],
)
def test_a_damaged_look_is_named(tiny_look, tmp_path, change, cause):
    with pytest.raises(MeshreelError, match=f"bad.look.*{cause}"):
        load_look(resave(tiny_look, tmp_path / "bad.look", change))


def test_other_files_are_not_looks(tiny_folder):
    for path in (tiny_folder / "vae/diffusion_pytorch_model.safetensors", tiny_folder / "vae/config.json"):
        with pytest.raises(MeshreelError, match="not a look"):
            load_look(path)


@settings(max_examples=200)
@given(st.integers(0, 1800), st.integers(0, 255), st.booleans())
def test_any_wrong_byte_or_cut_gives_a_look_or_a_clear_error(tmp_path_factory, place, value, cut):
    data, path = bytearray(VERSION_1.read_bytes()), tmp_path_factory.getbasetemp() / "fuzz.look"
    data[place] = value
    path.write_bytes(data[: 20 * place] if cut else data)
    with contextlib.suppress(MeshreelError):
        assert len(load_look(path).atlas.uvs) == 12
        assert not cut
