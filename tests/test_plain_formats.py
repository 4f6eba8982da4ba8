"""OBJ, PLY and STL, alone and in sequences, and scenes from arrays."""

import contextlib
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from meshreel import MeshreelError, limits, load_scene, scene_from_arrays
from meshreel.scene.binding import match_objects
from meshreel.scene.polygons import triangulate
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


@pytest.mark.parametrize("name", ["", "walk_####.obj", "walk_%d.obj", "*.obj"])
def test_a_sequence_plays_in_the_order_of_its_numbers_one_file_to_a_frame(tmp_path, name):
    for number in (10, 2, 1):
        (tmp_path / f"walk_{number}.obj").write_bytes(f"o walk_{number}\n".encode() + obj(POINTS + number))
    (tmp_path / "._walk_1.obj").write_bytes(b"\0\5")
    for fps in (None, Fraction(10)):
        shot = make_shot(load_scene(tmp_path / name), fps=fps)
        assert [shot.viewpoint(n).pose.vertices[0, 0] for n in range(shot.frame_count)] == pytest.approx([1, 2, 10])
    assert load_scene(tmp_path / "walk_2.obj").duration == 0


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a_3.obj", obj(polygons=POLYGONS[::-1]), r"change at frame 2 \(a_3.obj\)"),
        ("a_3.obj", b"", "In a_3.obj: The file is empty"),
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


@settings(max_examples=500)
@given(st.sampled_from(list(FILES)), st.integers(0, 999), st.sampled_from([*b"\0\xff-9e/ \n\\", None]))
def test_any_wrong_byte_or_cut_gives_a_sound_scene_or_a_clear_error(tmp_path_factory, name, place, value):
    data, path = FILES[name], tmp_path_factory.getbasetemp() / name
    place %= len(data)
    path.write_bytes(data[:place] if value is None else data[:place] + bytes([value]) + data[place + 1 :])
    with contextlib.suppress(MeshreelError):
        assert np.isfinite(corners_of(load_scene(path))).all()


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


def test_a_mesh_is_recognised_when_a_format_splits_its_vertices():
    ball = ellipsoid([1, 1, 1])
    split = ball.faces + len(ball.vertices) * (np.arange(len(ball.faces)) % 7 == 0)[:, None]
    whole, seamed = SceneObject("a", ball.faces, len(ball.vertices)), SceneObject("b", split, 2 * len(ball.vertices))
    other = SceneObject("a", np.random.default_rng(0).permutation(ball.faces), len(ball.vertices))
    assert match_objects([seamed, other], [whole]) == [0, None]
