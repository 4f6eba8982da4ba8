"""A scene that cannot be used gets a line that names the file and the cause, and never a traceback."""

import contextlib
import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshreel import MeshreelError, load_scene
from meshreel.errors import errors_of
from meshreel.io.scenes.load import READERS
from meshreel.scene.shot import make_shot
from tests.gltf_builder import QUAD, QUAD_FACES, Gltf, slide


def sound():
    gltf = Gltf()
    skinning = {"JOINTS_0": gltf.accessor(np.zeros((4, 4)), "uint8"), "WEIGHTS_0": gltf.accessor(np.ones((4, 4)))}
    joint = gltf.node(rotation=[0, 0, 0, 1])
    mesh = gltf.mesh(attributes=skinning, targets=[{"POSITION": gltf.accessor(QUAD)}], material=gltf.add("materials"))
    body = gltf.node(mesh=mesh, skin=gltf.add("skins", joints=[joint]), children=[joint], weights=[0.5])
    gltf.add("scenes", nodes=[body, gltf.camera(translation=[0, 0, 4])])
    gltf.clip("Go", slide(joint, [1, 0, 0]), (body, "weights", [0, 1], [0, 1]))
    return gltf


def refused(path, cause):
    with pytest.raises(MeshreelError, match=cause) as caught:
        load_scene(path)
    assert path.name in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:7], "cut short"),
        (lambda data: data[:-20], "cut short"),
        (lambda data: b"Kaydara FBX Binary  \0\x1a\0\xe8\x1c", r"but a \.fbx file"),
        (lambda data: b"<html>", "not glTF"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS"),
        (lambda data: data[:4] + b"\1" + data[5:], "glTF 1"),
        (lambda data: b"[" * 100_000, "not valid"),
    ],
)
def test_damaged_files(tmp_path, damage, cause):
    path = sound().save(tmp_path / "scene.glb")
    path.write_bytes(damage(path.read_bytes()))
    refused(path, cause)


def positions(gltf):
    return gltf.json["meshes"][0]["primitives"][0]["attributes"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda g: g.json["nodes"][0].update(children=[1]), "cycle"),
        (lambda g: g.json["nodes"][1].update(mesh=-1), r"meshes\[-1\]"),
        (lambda g: g.json["nodes"][1].update(children="all"), "/nodes/1/children cannot be 'all'"),
        (lambda g: g.json["nodes"][1].pop("mesh"), "no mesh"),
        (lambda g: g.json["nodes"][0].update(scale=[1, float("nan"), 1]), "scale is not 3 finite"),
        (lambda g: positions(g).update(POSITION=g.accessor(QUAD * np.nan)), "NaN"),
        (lambda g: positions(g).update(POSITION=g.accessor(QUAD[:3])), "vertex 3"),
        (lambda g: positions(g).update(JOINTS_0=g.accessor(np.ones((4, 4)), "uint8")), "joint beyond"),
        (lambda g: g.json["accessors"][positions(g)["POSITION"]].update(count=99), "past the end"),
        (
            lambda g: positions(g).update(POSITION=g.add("accessors", count=10**12, type="VEC3", componentType=5126)),
            "limit",
        ),
        (
            lambda g: g.json["accessors"][g.json["meshes"][0]["primitives"][0]["indices"]].update(count=10**9),
            "triangles, over",
        ),
        (lambda g: g.json.update(extensionsRequired=["ACME_voxels"]), "ACME_voxels.*without that"),
        (lambda g: [g.node(children=[i + 2] if i else []) for i in range(2002)], "nest 2,002 deep"),
        (lambda g: g.json["cameras"][0]["perspective"].update(yfov=0), "lens"),
        (lambda g: g.clip("Zoom", (None, "/cameras/0/perspective/yfov", [0, 1], [1, 0])), "yfov is animated to 0"),
        (lambda g: g.clip("Back", (0, "translation", [1, 0], np.zeros((2, 3)))), "do not ascend"),
        (lambda g: g.json.update(buffers=[{"uri": "gone.bin", "byteLength": 9}]), r"'gone\.bin' is missing"),
        (lambda g: g.json.update(buffers=[{"uri": "http://127.0.0.1:1/a.bin", "byteLength": 9}]), "no URL"),
    ],
)
def test_impossible_contents(tmp_path, damage, cause):
    gltf = sound()
    damage(gltf)
    refused(gltf.save(tmp_path / "scene.gltf"), cause)


def test_paths_that_are_no_scene(tmp_path):
    refused(tmp_path / "absent.glb", "no such file")
    refused(tmp_path, "folder")
    refused(sound().save(tmp_path / "scene.xyz"), r"reads \.glb")


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


WRONG_VALUES = [None, -1, 0, 1, 2, 7, 0.5, 10**20, 1e308, "x", [], {}, [0], [[]], True, "drop"]


def seen(gltf, path):
    """The corners in camera space, at a frame that all of the motion bears on."""
    viewpoint = make_shot(load_scene(gltf.save(path))).viewpoint(12)
    return viewpoint.camera.to_camera_space(viewpoint.pose.vertices[viewpoint.pose.faces.ravel()])


def test_any_one_wrong_value_gives_a_sound_scene_or_a_clear_error_and_both_occur(tmp_path):
    rng, loaded = np.random.default_rng(0), 0
    for place, choice in rng.integers([10**6, len(WRONG_VALUES)], size=(600, 2)):
        gltf = sound()
        everywhere = list(places(gltf.json))
        parent, key = everywhere[place % len(everywhere)]
        parent[key] = copy.deepcopy(WRONG_VALUES[choice])
        if WRONG_VALUES[choice] == "drop":
            del parent[key]
        with contextlib.suppress(MeshreelError):
            assert np.isfinite(seen(gltf, tmp_path / "fuzz.glb")).all()
            loaded += 1
    assert 60 < loaded < 300


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.sampled_from(["extras", "name", "unknown"]), st.sampled_from(WRONG_VALUES))
def test_any_value_that_carries_no_shape_changes_nothing(tmp_path_factory, place, key, value):
    gltf = sound()
    items = [item for items in gltf.json.values() if isinstance(items, list) for item in items]
    items[place % len(items)][key] = value
    # Halfway, the morph target adds half of the quad, and the joint has slid by half.
    expected = (1.5 * QUAD + [0.5, 0, -4])[QUAD_FACES.ravel()]
    np.testing.assert_allclose(seen(gltf, tmp_path_factory.getbasetemp() / "fuzz.glb"), expected)


@pytest.mark.parametrize("padding", [b"\0", b"\r\n\x1a"])
def test_padding_after_the_json_is_no_damage(tmp_path, padding):
    path = sound().save(tmp_path / "scene.gltf")
    path.write_bytes(path.read_bytes() + padding)
    np.testing.assert_allclose(load_scene(path).vertices(0), QUAD)


def test_a_fault_in_a_reader_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setitem(READERS, ".glb", len)
    with pytest.raises(TypeError):
        load_scene(sound().save(tmp_path / "scene.glb"))


def test_a_failure_that_has_no_error_number_is_still_named():
    with pytest.raises(MeshreelError, match=r"a\.stl: It cannot be read: 9 requested"), errors_of("a.stl"):
        raise OSError("9 requested and 0 read")
