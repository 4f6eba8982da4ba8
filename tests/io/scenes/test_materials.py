"""Cut-outs and own colours in files as users have them, and what is said when they are damaged."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from meshreel import MeshreelError, load_scene
from meshreel.io.scenes import cutouts
from meshreel.io.scenes.own_colours import read_pictures
from tests.gltf_builder import QUAD, Gltf

ROWS, COLUMNS = (np.indices((256, 256)) + 0.5) / 256
SOFT = np.clip(1 - 2.2 * np.hypot(ROWS - 0.5, COLUMNS - 0.5), 0, 1)
DIRTY = 0.2 + np.random.default_rng(0).uniform(-0.05, 0.05, SOFT.shape)
CARD = "mtllib a.mtl\no Card\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nusemtl Leaf\nf 1/1 2/2 3/3\n"


def png(alpha):
    file = io.BytesIO()
    Image.fromarray(np.uint8(255 * np.dstack([ROWS, COLUMNS, ROWS, alpha + 0 * ROWS]))).save(file, "PNG")
    return file.getvalue()


def card(folder, data, factor=1, **material):
    gltf = Gltf()
    image = gltf.add("images", bufferView=gltf.view(np.frombuffer(data, np.uint8)))
    base = {"baseColorTexture": {"index": gltf.add("textures", source=image)}, "baseColorFactor": [1, 1, 1, factor]}
    gltf.add("materials", name="Leaf", pbrMetallicRoughness=base, **material)
    gltf.node(name="Card", mesh=gltf.mesh(attributes={"TEXCOORD_0": gltf.accessor(QUAD[:, :2])}, material=0))
    gltf.node(name="Other", mesh=gltf.mesh())
    return gltf.save(folder / "a.glb")


@pytest.mark.parametrize(
    ("alpha", "factor", "material", "kept"),
    [
        (SOFT, 1, {}, True),
        (SOFT, 1, {"alphaMode": "MASK"}, SOFT > 0.5),
        (SOFT, 0.5, {"alphaMode": "MASK", "alphaCutoff": 0.1}, SOFT > 0.2),
        (SOFT, 1, {"alphaMode": "BLEND"}, SOFT > 0.5),
        (SOFT, 0.2, {"alphaMode": "BLEND"}, SOFT > 0.5),
        (0.3 * SOFT, 1, {"alphaMode": "BLEND"}, SOFT > 0.5),
        (0.1, 1, {"alphaMode": "BLEND"}, True),
        (np.where(ROWS < 0.5, DIRTY, 1), 1, {"alphaMode": "BLEND"}, True),
        (np.select([ROWS < 0.2, ROWS < 0.7], [DIRTY, 1], 0), 1, {"alphaMode": "BLEND"}, ROWS < 0.7),
    ],
    ids=["opaque", "mask", "cutoff", "blend", "tinted", "veil", "glass", "window", "window and hole"],
)
def test_alpha_cuts_as_its_mode_says_but_never_glass(tmp_path, alpha, factor, material, kept):
    scene = pickle.loads(pickle.dumps(load_scene(card(tmp_path, png(alpha), factor, **material))))
    cutout = scene.objects[0].materials[0].cutout
    assert (cutout is None) == (kept is True)
    assert cutout is None or np.mean((cutout.alpha / 255 >= cutout.cutoff) != kept) < 0.01


@pytest.mark.parametrize("data", [png(SOFT)[:300], b"nonsense"], ids=["cut short", "no picture"])
def test_a_damaged_cutout_is_refused_unless_its_object_is_hidden(tmp_path, data):
    path = card(tmp_path, data, alphaMode="MASK")
    with pytest.raises(MeshreelError, match=r"a\.glb: The cut-out of 'Leaf'.*damaged.*\n.*--hide 'Card'"):
        load_scene(path)
    assert len(load_scene(path, hide="Card").objects) == 1


def test_cutouts_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cutouts, "MOST_TEXELS", 1000)
    with pytest.raises(MeshreelError, match="limit of 1,000 texels"):
        load_scene(card(tmp_path, png(SOFT), alphaMode="MASK"))


def test_a_downloads_picture_is_found_unless_the_scene_is_confined(tmp_path, caplog):
    for name in ("source", "Textures"):
        (tmp_path / name).mkdir()
    (tmp_path / "Textures/oak_leaf.png").write_bytes(png(SOFT))
    (tmp_path / "source/a.mtl").write_text("newmtl Leaf\nmap_Kd C:\\art\\Oak leaf.PNG\nmap_d C:\\art\\Oak leaf.PNG\n")
    (tmp_path / "source/a.obj").write_text(CARD)
    scene = load_scene(tmp_path / "source/a.obj")
    assert scene.objects[0].has_cutouts
    assert tmp_path / "Textures/oak_leaf.png" in scene.files
    assert not caplog.text
    confined = load_scene(tmp_path / "source/a.obj", confined=True)
    assert not confined.objects[0].has_cutouts
    assert "'Leaf' is drawn without its cut-out. Its texture 'C:/art/Oak leaf.PNG' is missing" in caplog.text
    with pytest.raises(MeshreelError, match="is missing"):
        read_pictures(confined)


def ply(properties, rows, faces="3 0 1 2", face_properties=""):
    columns = "".join(f"property {each}\n" for each in ["float x", "float y", "float z", *properties])
    vertices = "".join(f"{place} {row}\n" for place, row in zip(("0 0 0", "1 0 0", "0 1 0"), rows, strict=True))
    face = f"element face 1\nproperty list uchar int vertex_indices\n{face_properties}"
    return f"ply\nformat ascii 1.0\nelement vertex 3\n{columns}{face}end_header\n{vertices}{faces}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ply", ply(["uchar red", "uchar green", "uchar blue"], ["255 128 0"] * 3)),
        ("a.ply", ply(["float red", "float green", "float blue"], ["1 0.502 0"] * 3)),
        ("a.ply", ply([], [""] * 3, "3 0 1 2 255 128 0", "".join(f"property uchar {c}\n" for c in "rgb"))),
        ("a.obj", "v 0 0 0 1 0.502 0\nv 1 0 0 1 0.502 0\nv 0 1 0 1 0.502 0 # orange\nf 1 2 3\n"),
        ("a.obj", "v 0 0 0 255 128 0\nv 1 0 0 255 128 0\nv 0 1 0 255 128 0\nf 1 2 3\n"),
    ],
    ids=["bytes", "floats", "faces", "obj", "obj to 255"],
)
def test_a_scans_colours_are_srgb(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (scan,) = load_scene(tmp_path / name).objects
    assert scan.materials[0].uses_vertex_colours
    assert_allclose(scan.vertex_colours, [[[1, 0.216, 0]] * 3], atol=1e-3)


def test_a_usd_stage_with_holdouts_display_colours_and_a_shutter(tmp_path):
    (tmp_path / "a.usda").write_text("""#usda 1.0
(timeCodesPerSecond = 48
 framesPerSecond = 24
 metersPerUnit = 1
 startTimeCode = 20
 endTimeCode = 22)
def Xform "Plate" {
    bool primvars:arnold:matte = 1
    def Cube "Wall" {}
}
def Cube "Floor" {
    int primvars:karma:object:holdoutmode = 2
}
def Cube "Hero" {
    bool primvars:arnold:matte = 0
    color3f[] primvars:displayColor = [(0.1, 0.2, 0.3)]
}
def Camera "Eye" {
    float focalLength = 35
    float fStop = 2
    float focusDistance = 3
    double shutter:open = -0.5
    double shutter:close = 0.5
}
""")
    scene = load_scene(tmp_path / "a.usda")
    assert [(o.is_holdout, o.is_shadow_catcher) for o in scene.objects] == [
        (True, False),
        (False, True),
        (False, False),
    ]
    assert_allclose(scene.objects[2].vertex_colours[5, 1], [0.1, 0.2, 0.3])
    camera = scene.camera("Eye", 0)
    assert (camera.aperture_radius, camera.focus_distance, *camera.shutter) == pytest.approx((0.00875, 3, -0.25, 0.25))
    assert scene.first_frame == 10
