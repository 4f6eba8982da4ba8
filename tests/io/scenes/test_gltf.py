import DracoPy
import meshopt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from meshreel import MeshreelError, load_scene
from meshreel.scene.rig import rotation_matrices
from meshreel.scene.tracks import Track
from tests.gltf_builder import QUAD, QUAD_FACES, TRIANGLE, Gltf, slide, turn


@pytest.fixture
def gltf():
    return Gltf()


@pytest.fixture
def load(gltf, tmp_path):
    return lambda **options: load_scene(gltf.save(tmp_path / "scene.glb"), **options)


def close(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


@given(st.integers(0, 10**6), st.floats(0.5, 3))
def test_interpolation_matches_scipy(seed, time):
    rng = np.random.default_rng(seed)
    times, values, tangents = np.array([0.5, 1.2, 3]), rng.normal(size=(3, 2)), rng.normal(size=(3, 2))
    cubic = Track(times, np.stack([tangents, values, tangents], axis=1), "CUBICSPLINE")
    close(cubic(time), CubicHermiteSpline(times, values, tangents)(time))
    close(Track(times, values)(time), [np.interp(time, times, column) for column in values.T])
    turns = Rotation.from_quat(rng.normal(size=(3, 4)))
    quaternion = Track(times, turns.as_quat(), is_rotation=True)(time)
    close(rotation_matrices(quaternion[None])[0], Slerp(times, turns)(time).as_matrix())


@given(st.integers(0, 10**6))
def test_a_chain_of_nodes_composes_as_matrices_do(tmp_path_factory, seed):
    rng, gltf, expected = np.random.default_rng(seed), Gltf(), QUAD.astype(float)
    below = {"mesh": gltf.mesh()}
    for _ in range(4):
        offset, spin, scale = rng.normal(size=3), Rotation.from_quat(rng.normal(size=4)), rng.uniform(-2, 2, 3)
        matrix = np.block([[spin.as_matrix() * scale, offset[:, None]], [np.eye(4)[3]]])
        parts = {"translation": offset.tolist(), "rotation": spin.as_quat().tolist(), "scale": scale.tolist()}
        below = {
            "children": [gltf.node(**below, **({"matrix": matrix.T.ravel().tolist()} if rng.random() < 0.5 else parts))]
        }
        expected = spin.apply(expected * scale) + offset
    close(load_scene(gltf.save(tmp_path_factory.mktemp("chain") / "a.gltf")).vertices(0), expected)


def test_a_step_keyed_on_a_frame_shows_on_that_frame(gltf, load):
    times = np.arange(25) / 24
    gltf.clip(
        "Count",
        (gltf.node(mesh=gltf.mesh()), "translation", times, np.outer(range(25), [1, 0, 0])),
        interpolation="STEP",
    )
    scene = load()
    assert [scene.vertices(time)[0, 0] for time in times] == list(range(25))


def test_a_cubic_spline_uses_its_out_and_in_tangents(gltf, load):
    keys = np.outer([9, 0, 4, 2, 1, 9], [1, 0, 0])
    gltf.clip("Ease", (gltf.node(mesh=gltf.mesh()), "translation", [0, 2], keys), interpolation="CUBICSPLINE")
    close(load().vertices(1)[0], [0.5 + 2 * (4 - 2) / 8, 0, 0])


def test_the_clip_ends_on_its_last_pose_and_loops_only_after_it(gltf, load):
    gltf.clip("Slide", slide(gltf.node(mesh=gltf.mesh()), [1, 0, 0], 0.7))
    scene = load()
    close([scene.vertices(time)[0, 0] for time in (0, scene.duration, 0.7, 0.875, 1.4)], [0, 1, 1, 0.25, 1], 1e-5)


def test_a_skin_follows_its_joints_and_not_its_own_node(gltf, load):
    joints = gltf.accessor([[0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0]], "uint8")
    weights = gltf.accessor([[255, 0, 0, 0], [0, 0, 0, 0], [255, 0, 0, 0], [100, 100, 0, 0]], "uint8", normalized=True)
    mesh = gltf.mesh(attributes={"JOINTS_0": joints, "WEIGHTS_0": weights})
    tip = gltf.node(translation=[0, 1, 0])
    root = gltf.node(children=[tip])
    unbind = np.eye(4)
    unbind[1, 3] = -1
    skin = gltf.add("skins", joints=[root, tip], inverseBindMatrices=gltf.accessor([np.eye(4), unbind.T]))
    gltf.node(
        children=[root, gltf.node(mesh=mesh, skin=skin, translation=[9, 9, 9])], scale=[0.01] * 3, rotation=turn(0, 90)
    )
    gltf.clip("Bend", (tip, "rotation", [0, 1], [turn(2, 0), turn(2, 90)]))
    close(load().vertices(1), 0.01 * np.array([[0, 0, 0], [1, 0, 0], [0, 0, 2], [0, 0, 1]]))


def test_morph_targets_start_from_their_default_weights_and_animate(gltf, load):
    targets = [{"POSITION": gltf.accessor(np.tile(offset, (4, 1)))} for offset in ([0, 0, 1], [2, 0, 0])]
    mesh = gltf.mesh(targets=targets)
    gltf.json["meshes"][mesh]["weights"] = [0.5, 0]
    gltf.clip("Morph", (gltf.node(mesh=mesh), "weights", [0, 1], [0, 0, 1, 0.5]))
    gltf.node(mesh=mesh)
    gltf.node(mesh=mesh, weights=[0, 1])
    close(load().vertices(0.5)[::4], [[0.5, 0, 0.5], [0, 0, 0.5], [2, 0, 0]])


def test_interleaved_quantised_and_sparse_accessors(gltf, load):
    stored = np.full((4, 6), 77, "<i2")
    stored[:, 2:5] = QUAD * -32768
    place = {"bufferView": gltf.view(stored, byteStride=12), "byteOffset": 4}
    changes = {
        "count": 1,
        "indices": {"bufferView": gltf.view(np.array([2], "<u1")), "componentType": 5121},
        "values": {"bufferView": gltf.view(np.array([0, 0, 32767], "<i2"))},
    }
    positions = gltf.add(
        "accessors", **place, componentType=5122, normalized=True, count=4, type="VEC3", sparse=changes
    )
    gltf.node(mesh=gltf.mesh(attributes={"POSITION": positions}))
    close(load().vertices(0), [[0, 0, 0], [-1, 0, 0], [0, 0, 1], [0, -1, 0]])


@pytest.mark.parametrize(
    ("mode", "faces"), [(4, [[0, 1, 2]]), (5, [[0, 1, 2], [1, 3, 2]]), (6, [[1, 2, 0], [2, 3, 0]])]
)
def test_lists_strips_and_fans_beside_lines(gltf, load, mode, faces):
    gltf.node(mesh=gltf.mesh(faces=None, mode=1))
    gltf.node(mesh=gltf.mesh(faces=None, mode=mode))
    assert load().faces.tolist() == faces


def test_an_object_keeps_its_materials_and_uvs(gltf, load):
    red = gltf.add("materials", name="Red", pbrMetallicRoughness={"baseColorFactor": [1, 0, 0, 1]})
    uvs = [[0, 0], [2, 0], [2, np.nan], [0, 2]]
    mesh, other = gltf.mesh(attributes={"TEXCOORD_0": gltf.accessor(uvs)}, material=red), gltf.mesh(TRIANGLE, None)
    gltf.json["meshes"][mesh]["primitives"] += gltf.json["meshes"][other]["primitives"]
    gltf.node(mesh=mesh, name="Sign")
    (sign,) = load().objects
    assert [sign.materials[index].name for index in sign.face_materials] == ["Red", "Red", ""]
    assert sign.materials[0].colour == (1, 0, 0, 1)
    close(sign.uvs[:2], np.nan_to_num(uvs)[sign.faces[:2]])


def test_only_the_default_scene_is_read_with_all_its_instances(gltf, load):
    instances = {"attributes": {"TRANSLATION": gltf.accessor([[0, 0, 1], [0, 0, 2]])}}
    gltf.add("scenes", nodes=[gltf.node(mesh=gltf.mesh(), name="Unused")])
    tree = gltf.node(mesh=0, name="Tree", translation=[5, 0, 0], extensions={"EXT_mesh_gpu_instancing": instances})
    gltf.json["scene"] = gltf.add("scenes", nodes=[tree])
    scene = load()
    assert [o.name for o in scene.objects] == ["Tree", "Tree.001"]
    close(scene.vertices(0)[::4], [[5, 0, 1], [5, 0, 2]])


def test_lenses_and_visibility_animate(gltf, load):
    gltf.node(children=[gltf.node(mesh=gltf.mesh())])
    gltf.camera(name="Zoom", scale=[3, 3, 3])
    gltf.camera({"xmag": 2, "ymag": 1, "znear": 0, "zfar": 9}, name="Plan")
    gltf.clip(
        "Shot",
        (None, "/cameras/0/perspective/yfov", [0, 1], [1, 0.5]),
        (None, "/cameras/1/orthographic/ymag", [0, 1], [1, 3]),
        (None, "/nodes/1/extensions/KHR_node_visibility/visible", [0, 1], [1, 0]),
    )
    scene = load()
    close(scene.camera("Zoom", 0.5).camera_to_clip[1, 1], 1 / np.tan(0.375))
    close(scene.camera("Zoom", 0.5).world_to_camera, np.eye(4))
    close(np.diag(scene.camera("Plan", 0.5).camera_to_clip)[:2], [0.5, 0.5])
    assert [scene.pose(time).object_areas.tolist() for time in (0, 1)] == [[1], [0]]


@pytest.mark.parametrize(
    ("name", "uri", "resave"),
    [
        ("A B.GLTF", "sub/d%C3%A9j%C3%A0%2050%25.bin", lambda text: text.replace(b"\n", b"\r\n")),
        ("сцена.gltf", "sub\\déjà 50%.bin", lambda text: b"\xef\xbb\xbf" + text),
        ("wide.gltf", "./sub/déjà 50%.bin", lambda text: text.decode().encode("utf-16")),
    ],
)
def test_files_as_users_save_them(gltf, tmp_path, name, uri, resave):
    gltf.node(mesh=gltf.mesh())
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/déjà 50%.bin").write_bytes(gltf.data)
    path = gltf.save(tmp_path / name, uri)
    path.write_bytes(resave(path.read_bytes()))
    close(load_scene(path).vertices(0), QUAD)


def test_draco_and_meshopt_give_the_same_mesh(gltf, load):
    faces = QUAD_FACES.astype(np.uint32)
    stream = np.frombuffer(DracoPy.encode(QUAD, faces, 20, preserve_order=True), np.uint8)
    draco = {"KHR_draco_mesh_compression": {"bufferView": gltf.view(stream), "attributes": {"POSITION": 0}}}
    empty = {"POSITION": gltf.add("accessors", count=4, type="VEC3", componentType=5126)}
    indices = gltf.add("accessors", count=6, type="SCALAR", componentType=5125)
    gltf.node(mesh=gltf.add("meshes", primitives=[{"attributes": empty, "indices": indices, "extensions": draco}]))
    packed = gltf.json["bufferViews"][
        gltf.view(np.frombuffer(meshopt.encode_gltf_buffer(QUAD, "ATTRIBUTES"), np.uint8))
    ]
    extension = {"EXT_meshopt_compression": packed | {"count": 4, "byteStride": 12, "mode": "ATTRIBUTES"}}
    view = gltf.add("bufferViews", buffer=9, byteLength=48, extensions=extension)
    positions = gltf.add("accessors", bufferView=view, count=4, type="VEC3", componentType=5126)
    gltf.node(mesh=gltf.mesh(attributes={"POSITION": positions}))
    gltf.json["extensionsRequired"] = [*draco, *extension]
    scene = load()
    close(scene.vertices(0)[scene.faces], np.tile(QUAD[QUAD_FACES], (2, 1, 1)), 1e-5)
    gltf.data = gltf.data[:12] + bytes(20) + gltf.data[32:]
    with pytest.raises(MeshreelError, match="Draco"):
        load()


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_recorded_matrices_turn_along_the_arc(seed, share):
    rng = np.random.default_rng(seed)
    turns, matrices = Rotation.from_quat(rng.normal(size=(2, 4))), np.tile(np.eye(4), (2, 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = turns.as_matrix() * [-1, 2, 3], [[0, 0, 0], [4, 0, 0]]
    between = Track(np.arange(2.0), matrices.reshape(2, 16), "MATRIX")(share).reshape(4, 4)
    close(between[:3], np.c_[Slerp([0, 1], turns)(share).as_matrix() * [-1, 2, 3], [4 * share, 0, 0]], 2e-5)


def test_one_of_another_files_clips_is_named_after_a_colon(tmp_path):
    gltf = Gltf()
    arm = gltf.node(name="Arm", mesh=gltf.mesh())
    still = gltf.save(tmp_path / "still.glb")
    for name, axis in (("Nod", 0), ("rig:Wave", 2)):
        gltf.clip(name, (arm, "rotation", [0, 1], [turn(axis, 0), turn(axis, 90)]))
    moves = gltf.save(tmp_path / "moves.glb")
    first, named = (load_scene(still, clip=f"{moves}{name}") for name in ("", ":rig:Wave"))
    assert named.playing == ("moves: rig:Wave",)
    close([first.vertices(1)[2], named.vertices(1)[2]], [[1, 0, 1], [-1, 1, 0]])
    with pytest.raises(MeshreelError, match="'Nod', 'rig:Wave'"):
        load_scene(still, clip=f"{moves}:Jump")
