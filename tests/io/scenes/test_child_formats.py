"""FBX, USD, .blend and Alembic, which are read in a child process."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from meshreel import MeshreelError, errors, load_scene
from meshreel.io.scenes import recorded_surfaces, subprocesses
from meshreel.scene.rig import Node, Rig, RiggedMesh, Skin
from meshreel.scene.shot import make_shot
from tests.conftest import BPY, needs_blender
from tests.fbx_builder import text_fbx
from tests.gltf_builder import Gltf, turn

BEND, STRIDE = (2, "Lcl Rotation", "Z", 0, 90), (1, "Lcl Translation", "X", 0, 300)


def close(actual, expected):
    assert_allclose(actual, expected, atol=1e-4)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def test_a_text_fbx_with_a_skin_a_blend_shape_and_a_zoom(write):
    keys = [BEND, (11, "DeformPercent", "DeformPercent", 0, 100), (9, "FocalLength", "FocalLength", 25.4, 50.8)]
    scene = load_scene(write("Кот 1.FBX", text_fbx(keys=keys, start=2)))
    assert scene.clips == {"mixamo.com": 1}
    close(scene.vertices(0)[[0, 4]], [[0, 0, 0], [0, 2, 0]])
    close(scene.vertices(0.5)[[0, 4]], [[0, 0, 0.5], [-(0.5**0.5), 1 + 0.5**0.5, 0]])
    first, last = (scene.camera("Shot", time) for time in (0, 1))
    close([first.position, first.forward], [[0, 1, 5], [0, 0, -1]])
    close(last.camera_to_clip[1, 1] / first.camera_to_clip[1, 1], 2)


def test_an_fbx_camera_has_its_film_offset_and_its_orthographic_width(write):
    shifted = load_scene(write("a.fbx", text_fbx(FilmOffsetX=[0.5], FilmOffsetY=[-0.125]))).camera("Shot", 0)
    x, y, _, w = shifted.camera_to_clip @ [0, 0, -1, 1]
    close([x / w, y / w], [-0.5, 0.25])
    flat = load_scene(write("b.fbx", text_fbx(CameraProjectionType=[1], OrthoZoom=[10]))).camera("Shot", 0)
    close(2 / flat.camera_to_clip[0, 0], 3)  # a zoom of 1 is Maya's default width, 30 cm


@pytest.mark.parametrize("size", [100, 200])
def test_a_character_plays_another_files_animation_by_bone_name(write, size):
    character = write("character.fbx", text_fbx(keys=[(2, "Lcl Rotation", "X", 0, 10)], size=size))
    run = write("run.fbx", text_fbx(mesh=False, keys=[BEND, STRIDE], prefix="mixamorig7:"))
    scene = load_scene(character, clip=run)
    assert (scene.playing, scene.duration) == (("run",), 1)
    close(scene.vertices(1)[[0, 4]], size / 100 * np.array([[3, 0, 0], [2, 1, 0]]))


def test_a_gltf_character_plays_an_fbx_animation_unless_its_bones_differ(write, tmp_path):
    run = write("run.fbx", text_fbx(mesh=False, keys=[BEND, STRIDE]))
    gltf = Gltf()
    spine = gltf.node(name="mixamorigSpine", translation=[0, 1, 0])
    hips = gltf.node(name="mixamorigHips", children=[spine], rotation=turn(0, -90))
    gltf.node(name="Armature", children=[hips], rotation=turn(0, 90))
    skinning = {"JOINTS_0": gltf.accessor(np.ones((4, 4)), "uint8"), "WEIGHTS_0": gltf.accessor(np.ones((4, 4)))}
    gltf.node(mesh=gltf.mesh(attributes=skinning), skin=gltf.add("skins", joints=[hips, spine]))
    close(load_scene(gltf.save(tmp_path / "a.glb"), clip=run).vertices(1)[[0, 3]], [[3, 1, 0], [2, 1, 0]])
    with pytest.raises(MeshreelError, match=r"run\.fbx: It has no mesh.*--clip"):
        load_scene(run)
    with pytest.raises(MeshreelError, match=r"odd\.fbx: Its bones are not the character's.*mixamorigHips"):
        load_scene(tmp_path / "a.glb", clip=write("odd.fbx", text_fbx(keys=[BEND], prefix="Other")))


def test_dual_quaternions_keep_a_twisted_limb_from_collapsing():
    def point(dual):
        skin = Skin(np.arange(2), np.tile(np.eye(4), (2, 1, 1)), sparse.csr_array([[0.5, 0.5]]), dual)
        nodes = [Node(-1, (0, 0, 4)), Node(0, (0, 2, 0), turn(1, 120))]
        return Rig(nodes, [RiggedMesh(0, np.array([[1.0, 0, 0]]), skin=skin)]).pose(0)[0][0]

    close(point(np.ones(1)), [0.5, 1, 4 - 0.75**0.5])
    close(point(None), [0.25, 1, 4 - 0.75**0.5 / 2])


USD = """#usda 1.0
( upAxis = "Z"; metersPerUnit = 0.01
  startTimeCode = 10; endTimeCode = 70; timeCodesPerSecond = 60; framesPerSecond = 4 )
def Mesh "Sheet" {
    int[] faceVertexCounts = [3]
    int[] faceVertexIndices = [0, 1, 2]
    point3f[] points.timeSamples = { 10: [(0,0,0), (100,0,0), (0,0,100)], 70: [(0,0,0), (100,0,0), (0,0,300)LATER] }
    texCoord2f[] primvars:st = [(0,0), (1,0), (0,1)] ( interpolation = "vertex" )
    token visibility.timeSamples = { 10: "invisible", 25: "inherited" }
}
def Cube "Guide" { uniform token purpose = "guide"; }
def SkelRoot "Rig" ( prepend apiSchemas = ["SkelBindingAPI"] ) {
    rel skel:skeleton = </Rig/Bones>
    rel skel:animationSource = </Rig/Move>
    def Skeleton "Bones" {
        uniform token[] joints = ["A"]
        uniform matrix4d[] bindTransforms = [((1,0,0,0), (0,1,0,0), (0,0,1,0), (0,0,0,1))]
        uniform matrix4d[] restTransforms = [((1,0,0,0), (0,1,0,0), (0,0,1,0), (0,0,0,1))]
    }
    def SkelAnimation "Move" {
        uniform token[] joints = ["A"]
        float3[] translations.timeSamples = { 10: [(0,0,0)], 70: [(400,0,0)] }
        quatf[] rotations = [(1,0,0,0)]
        half3[] scales = [(1,1,1)]
    }
    def Mesh "Skin" ( prepend apiSchemas = ["SkelBindingAPI"] ) {
        int[] faceVertexCounts = [3]
        int[] faceVertexIndices = [0, 1, 2]
        point3f[] points = [(0,0,0), (100,0,0), (0,100,0)]
        int[] primvars:skel:jointIndices = [0,0,0] ( elementSize = 1; interpolation = "vertex" )
        float[] primvars:skel:jointWeights = [1,1,1] ( elementSize = 1; interpolation = "vertex" )
    }
}
def PointInstancer "Balls" {
    point3f[] positions = [(0,0,500), (0,0,900)]
    int[] protoIndices = [0, 0]
    rel prototypes = </Balls/Ball>
    def Sphere "Ball" { double radius = 100; }
}
def Camera "Eye" {
    float focalLength.timeSamples = { 10: 20, 70: 40 }
    float horizontalAperture = 40
    float verticalAperture = 20
    float horizontalApertureOffset = 10
}
"""


def test_a_usd_stage_with_a_skeleton_moving_points_instances_and_a_zoom(write, monkeypatch):
    monkeypatch.setattr(recorded_surfaces, "LARGEST_LOADED", 100)
    path = write("my stage.usda", USD.replace("LATER", ""))
    scene = load_scene(path)
    assert path.read_text() == USD.replace("LATER", "")
    assert [o.name for o in scene.objects] == ["Skin", "Ball", "Ball.001", "Sheet"]
    assert (scene.duration, make_shot(scene).frame_count) == (1, 5)
    skin, _, ball, sheet = scene.pose(0.5).object_vertices
    close([skin[2], sheet[2], ball.max(0)], [[2, 0, -1], [0, 2, 0], [1, 10, 1]])
    assert [scene.pose(time).shown[3] for time in (0, 0.25)] == [False, True]
    close(scene.objects[3].uvs[0], [[0, 1], [1, 1], [0, 0]])
    close(scene.camera("Eye", 1).camera_to_clip[:2], [[2, 0, 0.5, 0], [0, 4, 0, 0]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.usda", USD[:400], "damaged"),
        ("a.usda", '#usda 1.0\ndef "A" ( references = @http://127.0.0.1:1/a.usda@ ) {}', "part of it is missing"),
        ("a.usda", USD.replace("LATER", "").replace("= 70;", "= 1e12;"), "limit of 1,000,000 frames"),
        ("a.usdz", "PK nonsense", "damaged"),
        ("a.fbx", text_fbx()[:900], "damaged"),
        ("a.fbx", text_fbx().replace("5,-5", "99,-5"), "damaged"),
        ("a.abc", "nonsense", "not an Alembic"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_in_two_lines(write, name, text, cause):
    with pytest.raises(MeshreelError, match=f"{name}: .*{cause}") as caught:
        load_scene(write(name, text))
    assert str(caught.value).count("\n") <= 1


def test_a_reader_that_crashes_takes_only_its_own_process(write, monkeypatch):
    monkeypatch.setattr(subprocesses, "_python", lambda *_: [sys.executable, "-c", "import os; os.abort()"])
    with pytest.raises(MeshreelError, match=r"a\.fbx: Its reader stopped"):
        load_scene(write("a.fbx", text_fbx()))


def test_what_is_not_installed_is_named_with_its_command(write, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(MeshreelError, match=r'\[fbx\] extra\. Run: pip install "ufbx==0\.0\.5"$'):
        load_scene(write("a.fbx", text_fbx()))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(subprocesses, "_BLENDER_HOMES", ())
    monkeypatch.setenv("MESHREEL_BLENDER", "")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(MeshreelError, match="pip install bpy"):
        load_scene(write("a.blend", "BLENDER"))


BLEND = """
import bpy, os, sys
os.chdir(sys.argv[1])
scene, cube, camera = bpy.context.scene, bpy.data.objects["Cube"], bpy.data.objects["Camera"]
scene.frame_start, scene.frame_end, scene.render.fps = 5, 9, 30
cube.modifiers.new("Row", "ARRAY")
cube.hide_viewport = True
for frame, height, lens in ((5, 0, 36), (9, 4, 72)):
    cube.location.z, camera.data.lens = height, lens
    cube.keyframe_insert("location", frame=frame)
    camera.data.keyframe_insert("lens", frame=frame)
bpy.ops.mesh.primitive_plane_add()
bpy.context.object.hide_render = True
bpy.ops.mesh.primitive_circle_add(fill_type="NGON")
bpy.context.object.visible_camera = False
scene.render.engine = "CYCLES"
for flag in ("is_holdout", "is_shadow_catcher"):
    bpy.ops.mesh.primitive_cone_add()
    setattr(bpy.context.object, flag, True)
bpy.ops.mesh.primitive_cone_add()
bpy.context.object.data.materials.append(fog := bpy.data.materials["Material"].copy())
nodes = fog.node_tree.nodes
nodes.remove(nodes["Principled BSDF"])
fog.node_tree.links.new(nodes.new("ShaderNodeVolumeScatter").outputs[0], nodes["Material Output"].inputs["Volume"])
script = bpy.data.texts.new("run.py")
script.write(f"open({os.path.abspath('ran')!r}, 'w')")
script.use_module = True
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("my scene.blend"))
cube.hide_viewport = False
cube.hide_set(True)
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("hidden.blend"))
cube.hide_set(False)
bpy.context.view_layer.objects.active = cube
bpy.ops.object.mode_set(mode="EDIT")
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("editing.blend"))
bpy.ops.object.mode_set(mode="OBJECT")
scene.background_set = bpy.data.scenes.new("Set")
scene.background_set.collection.objects.link(cube)
(home := bpy.data.collections["Collection"]).objects.unlink(cube)
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("background.blend"))
home.objects.link(cube)
scene.background_set, camera.data.type = None, "PANO"
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("panorama.blend"))
camera.data.type = "PERSP"
bpy.data.batch_remove([item for item in scene.objects if item.name.startswith(("Circle", "Cone"))])
bpy.data.objects.remove(bpy.data.objects["Plane"])
bpy.ops.wm.alembic_export(filepath="cube.abc", as_background_job=False)
bpy.ops.export_scene.fbx(filepath="cube.fbx")
scene.render.resolution_x, camera.data.shift_x, camera.data.shift_y = 600, 0.1, -0.2
for camera.data.type in ("ORTHO", "PERSP"):
    bpy.ops.export_scene.fbx(filepath=f"{camera.data.type}.fbx")
    bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath(f"{camera.data.type}.blend"))
os._exit(0)
"""


@pytest.fixture(scope="module")
def from_blender(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blender")
    subprocess.run([BPY, "-c", BLEND, folder], check=True, capture_output=True)
    return folder


@needs_blender
@pytest.mark.parametrize(
    "name", ["my scene.blend", "hidden.blend", "editing.blend", "background.blend", "cube.abc", "cube.fbx"]
)
def test_blenders_scene_and_its_exports_agree_and_no_script_runs(from_blender, name):
    scene = load_scene(from_blender / name, hide="Cone*" if name.endswith(".blend") else None)
    assert ([o.name for o in scene.objects], len(scene.faces)) == (["Cube"], 24)
    close([scene.vertices(0).max(0), scene.vertices(scene.duration).max(0)], [[3, 1, 1], [3, 5, 1]])
    close([scene.camera("Camera", time).camera_to_clip[0, 0] for time in (0, scene.duration)], [2, 4])
    close(scene.camera("Camera", 0).with_aspect(16 / 9).camera_to_clip.diagonal()[:2], [2, 2 * 16 / 9])
    close(scene.camera("Camera", 0).forward, [-0.6515582, -0.4452714, -0.6141704])
    assert not (from_blender / "ran").exists()


@needs_blender
def test_holdouts_and_shadow_catchers_are_marked(from_blender):
    roles = {o.name: (o.is_holdout, o.is_shadow_catcher) for o in load_scene(from_blender / "my scene.blend").objects}
    assert roles == {"Cube": (False, False), "Cone": (True, False), "Cone.001": (False, True)}


@needs_blender
@pytest.mark.parametrize("kind", ["ORTHO", "PERSP"])
def test_a_tall_shifted_camera_comes_through_blenders_fbx(from_blender, kind):
    exported, own = (load_scene(from_blender / f"{kind}.{ending}").camera("Camera", 0) for ending in ("fbx", "blend"))
    close(exported.camera_to_clip, own.camera_to_clip)


@needs_blender
def test_a_blend_file_that_blender_cannot_open_may_be_from_a_newer_one(write):
    with pytest.raises(MeshreelError, match=r"a\.blend: Blender \d.* newer Blender"):
        load_scene(write("a.blend", "BLENDER17-01v9900"))


@needs_blender
def test_a_panoramic_camera_is_refused(from_blender):
    with pytest.raises(MeshreelError, match="'Camera' is panoramic"):
        load_scene(from_blender / "panorama.blend")
