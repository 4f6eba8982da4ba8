"""Objects that are left out, and the files that a scene names."""

import numpy as np
import pytest

from meshreel import MeshreelError, load_scene
from meshreel.io.scenes.game_names import find_undrawn
from meshreel.scene.assets import Asset
from meshreel.scene.matching import match_objects
from meshreel.scene.rig import Node, Rig, RiggedMesh
from meshreel.scene.scene import SceneObject
from meshreel.scene.shot import make_shot
from tests.gltf_builder import QUAD, QUAD_FACES, Gltf, slide


def names(scene):
    return [o.name for o in scene.objects]


@pytest.fixture
def street(tmp_path):
    """A skinned Body beside its armature, whose Head bone holds a Hat; a Head mesh; two trees in a group."""
    gltf = Gltf()
    quad = gltf.mesh()
    skinning = {"JOINTS_0": gltf.accessor([[0, 1, 0, 0]] * 4, "uint8"), "WEIGHTS_0": gltf.accessor([[1, 1, 0, 0]] * 4)}
    head = gltf.node(name="Head", children=[gltf.node(name="Hat", mesh=quad)])
    hips = gltf.node(name="Hips", children=[head])
    gltf.node(name="Armature", children=[hips])
    gltf.node(name="Body", mesh=gltf.mesh(attributes=skinning), skin=gltf.add("skins", joints=[hips, head]))
    gltf.node(name="Head", mesh=quad)
    trees = [gltf.node(name=name, mesh=quad, translation=[50, 0, 0]) for name in ("Tree", "Tree.001", "Bush [é]")]
    gltf.node(name="Set", children=trees)
    gltf.clip("Sway", slide(trees[0], [1, 0, 0], 2))
    return gltf.save(tmp_path / "street.glb")


@pytest.mark.parametrize(
    ("hide", "gone"),
    [
        ("Tree", {"Tree"}),
        (" tree.001", {"Tree.001"}),
        ("BUSH [e\u0301]", {"Bush [é]"}),
        ("tree*", {"Tree", "Tree.001"}),
        ("*[é]", {"Bush [é]"}),
        ("Set", {"Tree", "Tree.001", "Bush [é]"}),
        ("Armature", {"Body", "Hat"}),
        ("Head", {"Head"}),
        (["Hat", "Tree"], {"Hat", "Tree"}),
    ],
)
def test_a_name_hides_its_object_and_what_is_under_it(street, hide, gone):
    whole, scene = load_scene(street), load_scene(street, hide=hide)
    assert names(scene) == [name for name in names(whole) if name not in gone]
    expected = dict(zip(names(whole), whole.pose(1).object_vertices, strict=True))
    assert np.array_equal(scene.vertices(1), np.concatenate([expected[name] for name in names(scene)]))
    assert scene.duration == whole.duration
    assert [names(whole)[m] for m in match_objects(scene.objects, whole.objects)] == names(scene)


def test_show_excepts_objects_from_hide(street):
    assert names(load_scene(street, hide="*", show="Armature")) == ["Hat", "Body"]


def test_hidden_objects_are_not_framed(street):
    camera = make_shot(load_scene(street, hide="Set")).camera(0)
    assert np.linalg.norm(camera.world_to_camera[:3, 3]) < 5


@pytest.mark.parametrize(
    ("hide", "message"),
    [
        ("Car", "no object or group 'Car'. Choose from 'Hat', 'Body'.*'Set'"),
        ("Car*", "Choose from"),
        ("*", "no object"),
    ],
)
def test_hiding_nothing_or_everything_is_refused(street, hide, message):
    with pytest.raises(MeshreelError, match=message):
        load_scene(street, hide=hide)


def save_named(path, tree):
    """Each name is a quad, a little further along than the last; a pair is a group's name and what it holds."""
    gltf = Gltf()
    quad = gltf.mesh()

    def add(item):
        if isinstance(item, str):
            return gltf.node(name=item, mesh=quad, translation=[2 * len(gltf.json.get("nodes", [])), 0, 0])
        return gltf.node(name=item[0], children=list(map(add, item[1])))

    for item in tree:
        add(item)
    return gltf.save(path)


@pytest.mark.parametrize(
    ("tree", "drawn"),
    [
        (["Head_LOD0", "Head_LOD1", "UCX_Head"], ["Head_LOD0"]),
        (["Head", "head_lod1", "Head.LOD2", "Hat_LOD1"], ["Head", "Hat_LOD1"]),
        ([("Head", ["Head_LOD2", "Head_LOD1"])], ["Head_LOD1"]),
        ([("Rock", [("LOD_0", ["Fine"]), ("LOD_1", ["Coarse", "Card"])])], ["Fine"]),
        (["A_LOD0", "A_LOD1", "A_LOD0.001", "A_LOD1.001", "A_LOD1.002"], ["A_LOD0", "A_LOD0.001", "A_LOD1.002"]),
        (["A_LOD0", "A_LOD0", "A_LOD1", "A_LOD1"], ["A_LOD0", "A_LOD0.001"]),
        ([("Near", ["Tree_LOD0"]), ("Far", ["Tree_LOD2"])], ["Tree_LOD0", "Tree_LOD2"]),
        (["SM_Chair_01", "UCX_SM_Chair_01_02", "UBX_Chair", ("USP_SM_Chair_01", ["Sphere"])], ["SM_Chair_01"]),
        (["Table", "USP_45", "Clod1", "Clod2"], ["Table", "USP_45", "Clod1", "Clod2"]),
        (["Wall-col", "Wall-colonly.001", "Way_NavMesh", ("Notes-noimp", [("Old", ["Arrow"])])], ["Wall-col"]),
        (["UCX_Head", "Wall-colonly"], ["UCX_Head"]),
        (["Wall-colonly"], ["Wall-colonly"]),
    ],
)
def test_only_what_a_game_draws_up_close_is_drawn(tmp_path, tree, drawn):
    assert names(load_scene(save_named(tmp_path / "game.glb", tree))) == drawn


def test_levels_are_known_by_the_groups_of_a_format_without_a_tree():
    rows = [  # a mesh's place, its name and its groups
        (0, "Cube", "Rock", "World"),
        (9, "Cube_1", "Rock_LOD1", "World"),
        (20, "Tree_LOD0", "Near"),
        (30, "Tree_LOD2", "Far"),
        (40, "Cup_LOD0", "Heroes"),
        (40, "Cup_LOD1", "Spares"),
        (50, "Hat", "Head"),
        (50, "Head_LOD1", "Head"),
    ]
    objects = [SceneObject(name, QUAD_FACES, 4, groups=tuple(groups)) for _, name, *groups in rows]
    nodes = [Node(-1, (x, 0, 0), name=name) for x, name, *_ in rows]
    undrawn = find_undrawn(Asset(objects, Rig(nodes, [RiggedMesh(index, QUAD) for index in range(len(rows))])))
    assert [rows[index][1] for index in np.flatnonzero(undrawn)] == ["Cube_1", "Cup_LOD1"]


def test_what_a_game_leaves_out_is_named_and_can_be_shown(tmp_path, caplog):
    path = tmp_path / "game.obj"
    objects = "".join(f"o {name}\nf 1 2 3\n" for name in ("Head_LOD0", "Head_LOD1", "UCX_Shape1"))
    path.write_text(f"v 0 0 0\nv 1 0 0\nv 0 1 0\n{objects}")
    assert names(load_scene(path)) == ["Head_LOD0"]
    assert "'Head_LOD1', 'UCX_Shape1'. --show" in caplog.text
    assert names(load_scene(path, hide="*LOD0", show="*LOD1")) == ["Head_LOD1"]
    assert len(load_scene(path, show="*").objects) == 3


def test_a_gltf_lists_its_buffer_its_unused_picture_and_its_clip_file(tmp_path, monkeypatch):
    gltf = Gltf()
    gltf.clip("Go", slide(gltf.node(name="Box", mesh=gltf.mesh()), [1, 0, 0]))
    gltf.add("images", uri="maps/normal%20map.png")
    gltf.add("images", uri="C:\\work\\skin.png")
    (tmp_path / "data.bin").write_bytes(gltf.data)
    (tmp_path / "skin.png").touch()
    gltf.save(tmp_path / "box.gltf", "data.bin")
    gltf.save(tmp_path / "go.glb")
    monkeypatch.chdir(tmp_path)
    expected = ("box.gltf", "data.bin", "maps/normal map.png", "skin.png", "go.glb")
    assert load_scene("box.gltf", clip="go.glb").files == tuple(tmp_path / name for name in expected)


def test_a_sequence_lists_its_frames_their_libraries_and_every_map(tmp_path):
    for frame in (1, 2):
        (tmp_path / f"a{frame}.obj").write_text(f"mtllib a{frame}.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
        (tmp_path / f"a{frame}.mtl").write_text("newmtl m\nmap_Kd skin.png\nbump -imfchan l -bm 2 my bump.png\n")
    expected = {"a1.obj", "a2.obj", "a1.mtl", "a2.mtl", "skin.png", "my bump.png"}
    assert set(load_scene(tmp_path).files) == {tmp_path / name for name in expected}
