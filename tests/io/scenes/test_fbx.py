"""What Maya, Max and MotionBuilder put into an FBX file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree

from meshreel import MeshreelError, load_scene
from meshreel.io.scenes.recorders.recording import Surface
from meshreel.io.scenes.recorders.subdivision import subdivided
from tests.conftest import SHARED, needs_shared
from tests.fbx_builder import SECOND, array, node, text_fbx

REPORTED = SHARED / "scenes" / "reported"
BEND = (2, "Lcl Rotation", "Z", 0, 90)
TARGET = [node("Model", 40, "Target", "Null"), (40, 0)]
SIDESTEP = (40, "Lcl Translation", "X", 0, 500)


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "a.fbx").write_text(text)
        return load_scene(tmp_path / "a.fbx", **options)

    return load


def close(actual, expected):
    assert_allclose(actual, expected, atol=1e-4)


def triangle(number, name, parent):
    polygons = array("Vertices", [0, 0, 0, 1, 0, 0, 0, 1, 0]) + array("PolygonVertexIndex", [0, 1, -3])
    shape = node("Geometry", number + 1, "", "Mesh", polygons)
    return [node("Model", number, name, "Mesh"), shape, (number + 1, number), (number, parent)]


def test_a_late_take_has_no_still_frames_though_a_lone_key_is_at_zero(load):
    assert load(text_fbx(keys=[BEND, (3, "Visibility", "Visibility", 1)], start=42)).duration == 1


def test_a_cycle_goes_on_to_the_end_of_the_take(load):
    text = text_fbx(keys=[(1, "Lcl Translation", "X", 0, 100)])
    text = text.replace("KeyAttrFlags", "Post-Extrapolation: {\nType: A\nRepetition: -1\n}\nKeyAttrFlags")
    span = f'P: "LocalStart", "KTime", "Time", "",0\nP: "LocalStop", "KTime", "Time", "",{3 * SECOND}\n'
    stack = 'AnimationStack::mixamo.com", "" {\nProperties70: {\n'
    scene = load(text.replace(stack, stack + span))
    assert scene.duration == 3
    close(scene.vertices(2.5)[0], [2.5, 0, 0])


@pytest.mark.parametrize(("program", "shift"), [("Maya", 2), ("3ds Max", 0)])
def test_only_maya_moves_a_skinned_mesh_by_its_own_node(load, program, shift):
    scene = load(text_fbx(keys=[BEND, (3, "Lcl Translation", "Z", 0, 200)], program=program))
    close(scene.vertices(1)[[0, 4]], [[0, 0, shift], [-1, 1, shift]])


def test_a_maya_group_that_holds_both_mesh_and_bones_moves_them_once(load):
    text = text_fbx(keys=[SIDESTEP], more=TARGET, program="Maya")
    grouped = text.replace('"OO",1,0', '"OO",1,40').replace('"OO",3,0', '"OO",3,40')
    close(load(grouped).vertices(1)[0], [5, 0, 0])


@pytest.mark.parametrize(("program", "shown"), [("Maya", False), ("3ds Max", True)])
def test_only_in_maya_a_hidden_parent_hides_its_children(load, program, shown):
    more = [*TARGET, *triangle(50, "Child", 40)]
    scene = load(text_fbx(keys=[(40, "Visibility", "Visibility", 1, 0)], more=more, program=program))
    assert [scene.pose(time).shown.tolist() for time in (0, 1)] == [[True, True], [True, shown]]


def test_a_mesh_on_a_hidden_display_layer_is_hidden(load):
    layer = node("CollectionExclusive", 60, "Guides", "DisplayLayer", Show=[0])
    assert load(text_fbx(more=[*triangle(50, "Guide", 0), layer, (50, 60)])).pose(0).shown.tolist() == [True, False]


def test_only_the_first_level_of_an_lod_group_is_drawn(load):
    group = [node("Model", 40, "Rock", "LodGroup"), node("NodeAttribute", 41, "", "LodGroup"), (41, 40), (40, 0)]
    scene = load(text_fbx(mesh=False, more=[*group, *triangle(50, "Near", 40), *triangle(52, "Far", 40)]))
    assert [o.name for o in scene.objects] == ["Near"]


def test_a_viewports_camera_is_not_the_shots(load):
    assert not load(text_fbx().replace("Shot", "Producer Perspective")).cameras


def test_a_camera_follows_its_target_and_rolls(load):
    text = text_fbx(keys=[SIDESTEP], more=[*TARGET, (40, 8, "LookAtProperty")], Roll=[90])
    scene = load(text.replace("0,100,500", "0,0,500"))
    first, last = (scene.camera("Shot", time) for time in (0, 1))
    close([first.forward, last.forward, last.position], [[0, 0, -1], [0.5**0.5, 0, -(0.5**0.5)], [0, 0, 5]])
    close(first.world_to_camera[1, :3], [1, 0, 0])


def test_a_constraint_is_refused_only_if_it_would_move_something_and_is_not_baked(load):
    pin = node("Constraint", 60, "Pin", "Position From Positions", 'Type: "Position From Positions"\n', Active=[1])
    more = [*TARGET, pin, (1, 60, "Constrained Object"), (40, 60, "Source")]
    with pytest.raises(MeshreelError, match=r"Hips' moves by the constraint 'Pin'.*\n.*Bake Animation"):
        load(text_fbx(keys=[SIDESTEP], more=more))
    assert load(text_fbx(keys=[BEND], more=more)).duration == 1
    baked = load(text_fbx(keys=[SIDESTEP, (1, "Lcl Translation", "X", 0, 500)], more=more))
    close(baked.vertices(1)[0], [5, 0, 0])


def test_a_vertex_cache_is_refused(load):
    with pytest.raises(MeshreelError, match=r"'Body' moves by a vertex cache.*\n.*Alembic"):
        load(text_fbx(more=[node("Deformer", 60, "", "VertexCacheDeformer"), (60, 4)]))


def test_a_nurbs_surface_is_refused_unless_it_is_left_out(load):
    knots = array("KnotVectorU", [0, 0, 1, 1]) + array("KnotVectorV", [0, 0, 1, 1])
    patch = 'NurbsSurfaceOrder: 2,2\nDimensions: 2,2\nStep: 4,4\nForm: "Open","Open"\n' + array("Points", [1] * 16)
    more = [node("Model", 50, "Sail", "NurbsSurface"), node("Geometry", 51, "", "NurbsSurface", patch + knots)]
    text = text_fbx(more=[*more, (51, 50), (50, 0)])
    with pytest.raises(MeshreelError, match=r"'Sail' is a NURBS surface.*\nConvert it to polygons"):
        load(text)
    assert [o.name for o in load(text, hide="Sail").objects] == ["Body"]


def test_a_smoothed_mesh_keeps_its_skin_and_its_blend_shape(load):
    text = text_fbx(keys=[(1, "Lcl Translation", "X", 0, 100), (11, "DeformPercent", "DeformPercent", 0, 100)])
    smooth = "Smoothness: 3\nPreviewDivisionLevels: 1\nPolygonVertexIndex"
    scene = load(text.replace("PolygonVertexIndex", smooth))
    assert len(scene.faces) == 16
    close([scene.vertices(time)[0] for time in (0, 1)], [[0.125, 0.125, 0], [1.125, 0.125, 0.75]])


@pytest.mark.parametrize(("sharpness", "corner"), [(0, 5 / 9), (0.5, 7 / 9), (1, 1)])
def test_a_subdivided_cube_has_its_corners_where_its_creases_leave_them(sharpness, corner):
    positions = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1
    quads = np.array([0, 1, 3, 2, 4, 6, 7, 5, 0, 4, 5, 1, 2, 3, 7, 6, 0, 2, 6, 4, 1, 5, 7, 3])
    cage = Surface(positions, np.full(6, 4), quads, uvs=positions[quads, :2])
    finer, refine = subdivided(cage, 1, np.full(24, sharpness), keep_corners=False)
    close(finer.positions[:8], corner * positions)
    close(refine @ positions, finer.positions)
    close(finer.uvs, subdivided(cage, 1, np.ones(24), keep_corners=False)[0].positions[finer.corners, :2])


@needs_shared
@pytest.mark.parametrize(
    ("name", "frame", "first"),
    [("maya_extrapolate_cube", 60, 1), ("maya_transformed_skin", 0, 0), ("maya_transformed_skin", 8, 0)],
)
def test_maya_files_match_mayas_own_export_of_a_frame(name, frame, first):
    vertices = 100 * load_scene(REPORTED / f"{name}.fbx").vertices((frame - first) / 24)
    assert KDTree(vertices).query(load_scene(REPORTED / f"{name}_{frame}.obj").vertices(0))[0].max() < 1e-4


@needs_shared
@pytest.mark.parametrize("name", ["maya_anim_layers", "max7_cube", "motionbuilder_smoothing"])
def test_real_files_show_their_mesh_and_no_viewport(name):
    scene = load_scene(REPORTED / f"{name}.fbx")
    assert all(scene.pose(time).shown.all() for time in np.linspace(0, scene.duration, 5))
    assert not scene.cameras
