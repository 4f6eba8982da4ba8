"""OBJ, PLY and STL, alone and in sequences, and scenes from arrays."""

import struct
from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from meshreel import MeshreelError, load_scene, scene_from_arrays
from meshreel.config import limits
from meshreel.io.scenes.polygons import triangulate
from meshreel.scene import matching
from meshreel.scene.matching import match_objects
from meshreel.scene.scene import SceneObject
from meshreel.scene.shapes import ellipsoid
from meshreel.scene.shot import make_shot

POINTS = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [0, 0, 3]], float)
POLYGONS = [[0, 1, 2, 3], [0, 3, 4]]
CORNERS = POINTS[[[0, 1, 2], [0, 2, 3], [0, 3, 4]]]


def obj(points=POINTS, polygons=POLYGONS):
    lines = [f"v {x} {y} {z}" for x, y, z in points] + ["f " + " ".join(str(i + 1) for i in p) for p in polygons]
    return "\n".join(["# made for a test", *lines, ""]).encode()


def ply(order, points=POINTS):
    name = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = f"ply\nformat {name} 1.0\nelement vertex 5\nproperty float x\nproperty uchar red\nproperty double y\n"
    header += (
        "property float z\nelement face 2\nproperty list uchar int vertex_indices\nproperty short flag\nend_header\n"
    )
    rows = [("fBdf", (x, 7, y, z)) for x, y, z in points] + [(f"B{len(p)}ih", (len(p), *p, 1)) for p in POLYGONS]
    body = [struct.pack(order + f, *row) if order else " ".join(map(str, row)).encode() + b"\n" for f, row in rows]
    return header.encode() + b"".join(body)


def stl(binary, title=b"solid part"):
    if binary:
        return (
            title.ljust(80)
            + struct.pack("<I", 3)
            + b"".join(struct.pack("<12fH", 0, 0, 0, *c.flat, 0) for c in CORNERS)
        )
    loops = ["".join(f"   vertex {x:e} {y} {z}\n" for x, y, z in corners) for corners in CORNERS]
    return (
        title
        + "".join(f"\nfacet normal 0 0 0\n outer loop\n{v} endloop\nendfacet" for v in loops).encode()
        + b"\nendsolid"
    )


FILES = {
    "a.obj": obj(),
    "a.ply": ply(""),
    "b.ply": ply("<"),
    "c.ply": ply(">"),
    "a.stl": stl(False),
    "b.stl": stl(True),
}


@pytest.fixture
def load(tmp_path):
    def load(name, data, **options):
        (tmp_path / name).write_bytes(data)
        return load_scene(tmp_path / name, **options)

    return load


def corners_of(scene, time=0):
    return scene.vertices(time)[scene.faces]


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_triangles(load, name):
    assert_allclose(corners_of(load(name, FILES[name])), CORNERS)


@pytest.mark.parametrize("name", ["a.obj", "a.ply", "a.stl"])
@pytest.mark.parametrize(
    ("stem", "resave"),
    [
        ("MY MODEL #2", lambda d: d.replace(b"\n", b"\r\n")),
        ("模型 é", lambda d: b"\xef\xbb\xbf" + d),
        ("a", bytes.strip),
        ("a", lambda d: d.replace(b"\n", b"\r")),
        ("a", lambda d: d.replace(b"\n", b"\r\r\n")),
        ("a", lambda d: d + b"\0"),
        ("a", lambda d: d.strip() + b"\0" * 2000),
        ("a", lambda d: d + b"\r\n\x1a"),
    ],
)
def test_files_as_users_save_them(load, name, stem, resave):
    assert_allclose(corners_of(load(stem + name[1:].upper(), resave(FILES[name]))), CORNERS)


def test_an_obj_with_objects_materials_uvs_and_the_rarer_spellings(load, tmp_path):
    (tmp_path / "my paint.mtl").write_bytes(
        b"\xef\xbb\xbfnewmtl Red 1\r\nKd 1 0 0\r\nmap_Kd -s 1 1 1 C:\\maps\\a b.png\r\n"
    )
    (tmp_path / "a b.png").write_bytes(b"picture")
    text = "mtllib my paint.mtl\no Левая нога\n"
    text += "v 0 0 0 1 1 1\nv\t2 0 0\n  v 2 1 0 # a note\nvt 0.25\nvt 1 1 0\nusemtl Red 1\n"
    text += "f -3/1/1 -2/2/1 \\\n -1/-1/1\nl 1 2\no Other\nv 0 0 3\ng ignored\nusemtl Blue\nf 1//1 3//1 -1//1 # too\n"
    scene = load("a.obj", text.encode())
    leg, other = scene.objects
    assert_allclose(corners_of(scene), POINTS[[[0, 1, 2], [0, 2, 4]]])
    assert (leg.name, other.name, other.materials[0].name, other.uvs) == ("Левая нога", "Other", "Blue", None)
    assert_allclose(leg.uvs, [[[0.25, 1], [1, 0], [1, 0]]])
    assert leg.materials[0].texture() == b"picture"


def test_z_up_comes_from_the_option_or_from_blenders_signature(load):
    upright = CORNERS[..., [0, 2, 1]] * [1, 1, -1]
    assert_allclose(corners_of(load("a.obj", obj(), up="Z")), upright)
    assert_allclose(corners_of(load("a.stl", stl(True, b"Exported from Blender-4.2"))), upright)
    assert_allclose(corners_of(load("a.stl", stl(True, b"Exported from Blender-4.2"), up="z")), upright)
    assert_allclose(corners_of(load("a.stl", stl(True, b"Exported from Blender-4.2"), up="y")), CORNERS)


def test_a_model_that_stands_on_z_0_is_z_up_unless_told_otherwise(load):
    points = POINTS - [1, 0.5, 0]
    assert_allclose(load("a.ply", ply("<", points)).vertices(0), points[:, [0, 2, 1]] * [1, 1, -1])
    assert_allclose(load("a.ply", ply("<", points), up="y").vertices(0), points)
    assert_allclose(load("a.ply", ply("<", points - 1)).vertices(0), points - 1)


def test_a_binary_stl_whose_count_was_left_at_0(load):
    assert_allclose(corners_of(load("a.stl", stl(True)[:80] + bytes(4) + stl(True)[84:])), CORNERS)


def test_an_obj_may_name_several_material_libraries_on_a_line(load, tmp_path):
    (tmp_path / "two.mtl").write_bytes(b"newmtl Red\rKd 1 0 0\0")
    scene = load("a.obj", b"mtllib one.mtl two.mtl\nusemtl Red\n" + obj())
    assert scene.objects[0].materials[0].colour == (1, 0, 0, 1)


@pytest.mark.parametrize("name", ["", "walk_####.obj", "walk_%d.obj", "*.obj"])
def test_a_sequence_plays_in_the_order_of_its_numbers_one_file_to_a_frame(tmp_path, name):
    for number in (10, 9, 8):
        (tmp_path / f"walk_{number}.obj").write_bytes(f"o walk_{number}\n".encode() + obj(POINTS + number))
    (tmp_path / "._walk_8.obj").write_bytes(b"\0\5")
    for fps in (None, Fraction(10)):
        shot = make_shot(load_scene(tmp_path / name), fps=fps)
        assert [shot.viewpoint(n).pose.vertices[0, 0] for n in range(shot.frame_count)] == pytest.approx([8, 9, 10])
    assert load_scene(tmp_path / "walk_9.obj").duration == 0


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a_3.obj", b"", "In a_3.obj: The file is empty"),
        ("a_4.obj", obj(), "skip from a_2.obj to a_4.obj"),
        ("a_02.obj", obj(), "the number 2"),
        ("b_1.obj", obj(), "several sequences.*'a_####.obj', 'b_####.obj'"),
    ],
)
def test_a_broken_sequence_names_the_file(tmp_path, name, data, cause):
    for file, content in {"a_1.obj": obj(), "a_2.obj": obj(), name: data}.items():
        (tmp_path / file).write_bytes(content)
    with pytest.raises(MeshreelError, match=cause):
        load_scene(tmp_path)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.obj", obj(polygons=[[0, 1, 8]]), "vertex 9, but there are 5"),
        ("a.obj", obj(POINTS * np.nan), "NaN"),
        ("a.obj", obj().replace(b".", b","), "v line.*'0,0'"),
        ("a.obj", obj().decode().encode("utf-16"), "UTF-8"),
        ("a.obj", obj() * 50 + bytes(512) + obj()[30:], "damaged"),
        ("a.obj", obj(polygons=[]), "no mesh"),
        ("a.obj", ply(""), r"but a \.ply"),
        ("a.ply", ply("<")[:-3], "cut short"),
        ("a.ply", ply("<").replace(b"vertex 5", b"vertex 99999999999"), "cut short"),
        ("a.ply", ply("<").replace(b"face 2", b"face 99999999999"), "over the limit"),
        ("a.stl", stl(True)[:-3], "cut short"),
        ("a.stl", stl(False)[:-30], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(load, name, data, cause):
    with pytest.raises(MeshreelError, match=f"{name}: .*{cause}"):
        load(name, data)


@pytest.mark.parametrize("name", FILES)
def test_too_many_triangles_are_refused(load, name, monkeypatch):
    monkeypatch.setattr(limits, "TRIANGLES", 2)
    with pytest.raises(MeshreelError, match="limit"):
        load(name, FILES[name])


def loads_after(path, data):
    """The triangles, which are sound, or None after a clear error."""
    path.write_bytes(data)
    try:
        corners = corners_of(load_scene(path, up="y"))
    except MeshreelError:
        return None
    assert np.isfinite(corners).all()
    return corners


@pytest.mark.parametrize("name", FILES)
def test_wrong_bytes_give_a_sound_scene_or_a_clear_error_and_many_load(tmp_path, name):
    rng, data = np.random.default_rng(0), FILES[name]
    changes = zip(rng.integers(len(data), size=60), rng.choice([*b"\0\xff-9e/ \n\\"], 60), strict=True)
    results = [loads_after(tmp_path / name, data[:at] + bytes([byte]) + data[at + 1 :]) for at, byte in changes]
    assert np.mean([result is not None for result in results]) > 0.1


@pytest.mark.parametrize("name", ["b.ply", "c.ply", "a.stl", "b.stl"])
def test_a_file_that_says_where_it_ends_is_refused_wherever_it_is_cut(tmp_path, name):
    data = FILES[name]
    assert all(loads_after(tmp_path / name, data[:end]) is None for end in range(1, len(data), 7))


# The bytes that carry no shape: a comment, a title, a normal and a vertex's colour.
IDLE_BYTES = {
    "a.obj": range(1, 17),
    "a.stl": range(6, 10),
    "b.stl": [*range(80), *range(84, 96)],
    "b.ply": [ply("<").index(b"end_header\n") + 15 + 17 * vertex for vertex in range(5)],
}


@settings(max_examples=100)
@given(st.sampled_from(list(IDLE_BYTES)), st.integers(0, 999), st.sampled_from(b"\xff-9e/ \\"))
def test_a_wrong_byte_that_carries_no_shape_changes_nothing(tmp_path_factory, name, place, byte):
    data = bytearray(FILES[name])
    data[IDLE_BYTES[name][place % len(IDLE_BYTES[name])]] = byte
    assert_allclose(loads_after(tmp_path_factory.getbasetemp() / name, data), CORNERS)


@given(st.integers(0, 10**6), st.integers(3, 14))
def test_any_star_shaped_polygon_keeps_its_area_and_its_side(seed, count):
    rng = np.random.default_rng(seed)
    angles, radii = 2 * np.pi * (np.arange(count) + rng.uniform(0, 0.4, count)) / count, rng.uniform(0.1, 1, count)
    x, y = radii * np.cos(angles), radii * np.sin(angles)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    points = np.c_[x, y] @ axes[:2] + 100
    a, b, c = points[triangulate(points, np.array([count]), np.arange(count))[0].T]
    areas = np.cross(b - a, c - a) @ np.cross(*axes[:2]) / 2
    assert areas.min() > -1e-9
    assert areas.sum() == pytest.approx((x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2)


def test_a_scene_from_arrays():
    scene = scene_from_arrays([POINTS, POINTS + 2], POLYGONS, fps=10)
    assert_allclose(corners_of(scene, 0.05), CORNERS + 1)
    assert make_shot(scene).frame_count == 2
    assert_allclose(corners_of(scene_from_arrays(POINTS, np.array([[0, 1, 2, 3]]))), CORNERS[:2])
    for vertices, faces, cause in [
        (POINTS.T, POLYGONS, "shape"),
        (POINTS[:4], POLYGONS, "vertex 4"),
        ([POINTS, POINTS * np.nan], POLYGONS, "frame 1 holds NaN"),
        (POINTS, [[0.5, 1, 2]], "cast"),
    ]:
        with pytest.raises(MeshreelError, match=cause):
            scene_from_arrays(vertices, faces)


def seamed(name, faces, count):
    """As glTF has it, with some vertices split in two."""
    return SceneObject(name, faces + count * (np.arange(len(faces)) % 7 == 0)[:, None], 2 * count)


def test_a_mesh_is_recognised_when_a_format_splits_its_vertices():
    ball = ellipsoid([1, 1, 1])
    whole = SceneObject("a", ball.faces, len(ball.vertices))
    split = seamed("b", ball.faces, len(ball.vertices))
    other = SceneObject("a", np.random.default_rng(0).permutation(ball.faces), len(ball.vertices))
    assert match_objects([split, other], [whole]) == [0, None]
    assert match_objects([whole, other], [split]) == [0, None]


@pytest.mark.parametrize("copies", [True, False])
@pytest.mark.parametrize("renamed", [True, False])
def test_matching_many_objects_compares_each_about_once(monkeypatch, copies, renamed):
    ball, rng = ellipsoid([1, 1, 1]), np.random.default_rng(0)
    meshes = [ball.faces if copies else rng.permutation(ball.faces) for _ in range(100)]
    known = [SceneObject(f"Rock {i}", faces, len(ball.vertices)) for i, faces in enumerate(meshes)]
    objects = [seamed(f"Stone {i}" if renamed else o.name, o.faces, o.vertex_count) for i, o in enumerate(known)]
    compare = Mock(wraps=matching._same_surface)
    monkeypatch.setattr(matching, "_same_surface", compare)
    assert match_objects(objects, known) == list(range(100))
    assert compare.call_count <= (1 if copies else 100)
