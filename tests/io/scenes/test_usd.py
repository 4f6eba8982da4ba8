"""USD stages as exporters and pipelines write them, and a temporary disk that is full."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from meshreel import MeshreelError, load_scene
from meshreel.io.scenes.recorders.recording import Surface
from meshreel.io.scenes.recorders.usd_subdivision import limit_surface
from meshreel.scene.shot import make_shot
from tests.fbx_builder import text_fbx

MOVE = """double3 xformOp:translate.timeSamples = { 10: (0,0,0), 40: (300,0,0) }
    uniform token[] xformOpOrder = ["xformOp:translate"]"""
BOX = np.indices((2, 2, 2)).reshape(3, -1).T * 2.0 - 1
QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


@pytest.fixture
def stage(tmp_path):
    def stage(body, header="", **options):
        (tmp_path / "a.usda").write_text(f"#usda 1.0\n( {header} )\n{body}\n")
        return load_scene(tmp_path / "a.usda", **options)

    return stage


@pytest.mark.parametrize(
    ("header", "fps", "frames"),
    [
        ("timeCodesPerSecond = 30; startTimeCode = 11; endTimeCode = 20", 30, 10),
        ("timeCodesPerSecond = 30; framesPerSecond = 15", 15, 16),
        ("timeCodesPerSecond = 1", 24, 721),
        ("startTimeCode = 0; endTimeCode = 0", 24, 31),
        ("startTimeCode = 1", 24, 40),
    ],
)
def test_the_rate_and_range_are_those_stated_or_else_those_of_the_motion(stage, header, fps, frames):
    shot = make_shot(stage(f'def Cube "A" {{ {MOVE}\n}}', header))
    assert (shot.fps, shot.frame_count) == (fps, frames)


@pytest.mark.parametrize(
    "part",
    [
        'def Scope "Looks" ( references = @wood.mtlx@</MaterialX/Materials> ) {}',
        'def Material "Wood" ( references = @gone.usda@ ) {}',
        'def Xform "Stand_in" ( payload = @gone.usda@ ) { uniform token purpose = "proxy"; }',
    ],
)
def test_a_part_that_is_not_drawn_need_not_open(stage, tmp_path, part):
    (tmp_path / "wood.mtlx").write_text('<materialx version="1.38"/>')
    scene = stage(f'def Cube "A" {{}}\n{part}', confined="mtlx" in part)
    assert len(scene.faces) == 12
    assert tmp_path / part.split("@")[1] in scene.files


@pytest.mark.parametrize(
    "part",
    [
        'def Xform "Hero" ( payload = @gone.usda@ ) {}',
        """def Xform "Hero" ( clips = { dictionary default = {
            asset[] assetPaths = [@gone.usda@]; string primPath = "/Hero"; double2[] active = [(0, 0)] } } ) {}""",
    ],
)
def test_a_missing_payload_or_value_clip_is_named(stage, part):
    with pytest.raises(MeshreelError, match=r"part of it is missing.*gone\.usda"):
        stage(f'def Cube "A" {{}}\n{part}')


def instancer(name, count, prototype):
    return f"""def PointInstancer "{name}" {{
        point3f[] positions = {[(x, 0, 0) for x in range(count)]}
        int[] protoIndices = {[0] * count}
        rel prototypes = <Part>
        def Xform "Part" {{ {prototype}
        }}
    }}"""


def test_too_many_point_instances_are_refused_and_fewer_hide_by_their_instancer(stage):
    with pytest.raises(MeshreelError, match="limit of 200,000 nodes and instances"):
        stage(instancer("Forest", 500, instancer("Tree", 500, 'def Cube "Leaf" {}')))
    forest = instancer("Forest", 2, instancer("Tree", 3, 'def Cube "Leaf" {}'))
    assert [o.name for o in stage(f'def Cube "A" {{}}\n{forest}', hide="Tree").objects] == ["A"]


@pytest.mark.parametrize(("scheme", "triangles", "corner"), [("", 12, 1), ("none", 12, 1), ("catmullClark", 192, 0.5)])
def test_a_mesh_that_states_a_subdivision_scheme_lies_on_its_limit_surface(stage, scheme, triangles, corner):
    mesh = f"""int[] faceVertexCounts = {[4] * 6}; int[] faceVertexIndices = {QUADS.ravel().tolist()}
        point3f[] points = {list(map(tuple, BOX.tolist()))}
        {f'uniform token subdivisionScheme = "{scheme}"' if scheme else ""}"""
    scene = stage(f'def Mesh "A" {{ {mesh}\n}}', "metersPerUnit = 1")
    assert len(scene.faces) == triangles
    assert_allclose(scene.vertices(0)[7], [corner] * 3, atol=1e-6)


@given(st.lists(st.floats(0, 10), min_size=24, max_size=24), st.integers(1, 6), st.booleans())
def test_a_limit_surface_is_a_weighted_mean_of_its_cage(sharpness, faces, keep_corners):
    cage = Surface(BOX, np.full(faces, 4), QUADS[:faces].ravel())
    weights = limit_surface(cage, np.array(sharpness[: 4 * faces]), keep_corners)[1].toarray()
    assert weights.min() > -1e-9
    assert_allclose(weights.sum(1), 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("name", "text"), [("a.usda", '#usda 1.0\ndef Cube "A" {}'), ("a.fbx", text_fbx())], ids=["usd", "fbx"]
)
def test_a_full_temporary_disk_is_named_as_the_cause(tmp_path, monkeypatch, name, text):
    class FullFolder(tempfile.TemporaryDirectory):
        def __init__(self, **options):
            super().__init__(**options)
            (Path(self.name) / "2.bin").symlink_to("/dev/full")

    monkeypatch.setattr(tempfile, "TemporaryDirectory", FullFolder)
    (tmp_path / name).write_text(text)
    with pytest.raises(MeshreelError, match=r"temporary folder .*: No space left on device\.\n.*TMPDIR"):
        load_scene(tmp_path / name)
