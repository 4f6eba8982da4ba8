"""A look as an asset: coverage, extending, several looks, parts, textures, candidates and export."""

import io
import json
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from meshreel import MeshreelError, export, load_look, load_scene, make_look, render, scene_from_arrays
from meshreel.apps.cli.main import main
from meshreel.config.presets import PRESETS
from meshreel.config.prompt import Prompt
from meshreel.geometry.fragments import project
from meshreel.geometry.gbuffer import rasterise
from meshreel.io.images import read_image
from meshreel.io.look_file import look_bytes
from meshreel.scene.matching import match_objects
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Material, SceneObject, Viewpoint
from meshreel.scene.shapes import Shape, ellipsoid
from meshreel.scene.shot import make_shot
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.placement import place_all
from meshreel.texturing.surfaces import find_surfaces
from meshreel.texturing.viewpoints import side_words
from tests.conftest import SHARED, needs_shared
from tests.fbx_builder import text_fbx
from tests.gltf_builder import QUAD, Gltf
from tests.scenes import camera_at, cube, gbuffer_of, points_of, scene_of

BALL, BOX = ellipsoid([0.7] * 3).moved([-0.9, 0, 0]), Shape(0.5 * cube().vertices, cube().faces).moved([0.9, 0, 0])
FRONT = {"Front": lambda time: camera_at()}
CHARACTERS = [
    "gltf/Fox.glb",
    "gltf/CesiumMan.glb",
    "gltf/Knight.glb",
    "gltf/RobotExpressive.glb",
    "fbx/maya_kenney_character.fbx",
]


def static(scene, model, size=(96, 96), **options):
    (frame,) = render(
        scene, model=model, method="static-texture", light="none", size=size, steps=2, frames=0, **options
    )
    return frame.astype(int)


def area_covered(shot):
    """On other frames than placement probes, and more finely: the share of the shown area that some source sees."""
    objects, seen, shown = shot.scene.objects, 0, 0
    config = SimpleNamespace(preset=PRESETS["standard"], native_size=512, front=0)
    (placement,) = place_all(find_surfaces(shot, objects, label_faces(objects, {})[1])[0], config)
    sources = [rasterise(source, (256, 256)) for source in (*placement.ring, *placement.further)]
    for view in (rasterise(viewpoint, (128, 128)) for viewpoint in shot.spread(7)):
        points = points_of(view)
        areas = 1 / project(view, points).facing.clamp(min=0.05)
        seen += areas[torch.stack([project(source, points).visible for source in sources]).any(0)].sum()
        shown += areas.sum()
    return float(seen / shown), placement


@needs_shared
@pytest.mark.parametrize("name", CHARACTERS)
def test_source_views_cover_what_the_shot_shows_of_real_characters(name):
    assert area_covered(make_shot(load_scene(SHARED / "scenes" / name)))[0] >= 0.98


def test_views_are_added_for_an_underside_and_a_room_is_painted_from_inside():
    covered, placement = area_covered(make_shot(scene_of(cube(), cameras={"Low": lambda time: camera_at(30, -50, 8)})))
    assert (covered > 0.98, len(placement.ring), len(placement.further)) == (True, 8, 1)
    inside = scene_of(
        cube(), duration=1, cameras={"Pan": lambda time: camera_at(120 * time, distance=0.2).with_aspect(1)}
    )
    covered, placement = area_covered(make_shot(inside))
    assert covered > 0.98
    assert all(np.abs(source.camera.position).max() < 1 for source in placement.further)
    assert not placement.ring


def test_each_view_is_told_its_side_and_the_back_is_denied_a_face(tiny, monkeypatch):
    pose = scene_of(cube()).pose(0)
    sources = [Viewpoint(pose, camera_at(*angles)) for angles in ((30, 0), (100, 0), (-170, 10), (0, 80))]
    assert side_words(sources, 0) == ["front view", "side view", "back view", "seen from above"]
    assert side_words(sources, 180)[::2] == ["back view", "front view"]
    texts, embed = [], tiny.embed
    monkeypatch.setattr(tiny, "embed", lambda prompts: texts.extend(prompts) or embed(prompts))
    conditioning = Conditioner(tiny, Prompt("a fox", "blur", 5, 1), sides=["back view"])(
        [gbuffer_of(scene_of(cube()), size=(24, 24))], ["back view"]
    )
    assert texts == ["blur", "a fox", "blur, face", "a fox, back view"]
    torch.testing.assert_close(conditioning.text.states[:, 0], embed(texts).states[2:])


def test_extending_adds_views_for_a_new_shot_and_keeps_what_was_approved(tiny):
    scene = scene_of(
        cube(), cameras={"High": lambda time: camera_at(30, 20, 8), "Low": lambda time: camera_at(30, -60, 8)}
    )
    look = make_look(scene, "red", model=tiny, steps=3)
    longer = make_look(scene, look=look, extend=True, camera="Low", model=tiny, steps=4)
    assert len(longer.sources) > len(look.sources) == 8
    np.testing.assert_array_equal(longer.trajectory.clean[:, :8], look.trajectory.clean)
    high, low = (
        np.abs(static(scene, tiny, look=look, camera=c) - static(scene, tiny, look=longer, camera=c))
        for c in scene.cameras
    )
    assert high.mean() < 0.5
    assert low.mean() > 2
    assert len(make_look(scene, look=longer, extend=True, camera="Low", model=tiny).sources) == len(longer.sources)


def test_each_object_takes_its_own_look_and_the_rest_get_theirs_from_the_prompt(tiny):
    ball, box = (make_look(scene_of(shape), word, model=tiny, steps=2) for shape, word in ((BALL, "red"), (BOX, "ice")))
    both, clear = scene_of(BOX, BALL, cameras=FRONT), {"background": "black"}
    alone = [
        static(scene_of(shape, cameras=FRONT), tiny, look=look, **clear) for shape, look in ((BALL, ball), (BOX, box))
    ]
    np.testing.assert_allclose(static(both, tiny, look=[ball, box], **clear), sum(alone), atol=1)
    moss, lava = (static(both, tiny, prompt=word, look=ball, **clear) for word in ("moss", "lava"))
    np.testing.assert_allclose(moss[:, :48], alone[0][:, :48], atol=1)
    assert np.abs(moss - lava)[:, 48:].max() > 2
    singly, together = (
        np.stack(list(render(both, look=[ball, box], model=tiny, steps=2, camera="orbit", fps=1, batch_size=n)))
        for n in (1, 4)
    )
    assert np.abs(singly.astype(int) - together).max() <= 1


def test_parts_go_by_object_or_material_and_the_later_name_wins():
    paints = (Material("Steel"), Material("Cloth"))
    objects = [
        SceneObject(name, cube().faces[:2], 8, None, paints, np.arange(2)) for name in ("Knight", "Tree", "Tree.001")
    ]
    texts, labels = label_faces(objects, {"cloth": "silk", "Tree": "oak"})
    assert (texts, labels.tolist()) == (("silk", "oak"), [0, 1, 2, 2, 2, 2])


def test_each_part_takes_its_own_words(pocket, tmp_path):
    scene = scene_of(BALL, BOX, cameras=FRONT)
    look = make_look(scene, "blue marble", part={"shape 1": "red marble"}, model=pocket, preset="draft")
    (frame,) = render(scene, look=look.save(tmp_path / "a.look"), model=pocket, preset="draft", frames=0)
    (red, _, blue), (box_red, _, box_blue) = (frame[56:72, x - 8 : x + 8].mean((0, 1)) for x in (32, 96))
    assert blue > 1.3 * red
    assert box_red > 1.3 * box_blue


def test_a_look_starts_from_the_meshs_own_texture(tiny, tmp_path):
    picture, gltf = (
        np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]]).repeat(8, 0).repeat(8, 1),
        Gltf(),
    )
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
    image = gltf.add("images", bufferView=gltf.view(np.frombuffer(file.getvalue(), np.uint8)))
    material = gltf.add(
        "materials", pbrMetallicRoughness={"baseColorTexture": {"index": gltf.add("textures", source=image)}}
    )
    gltf.node(
        mesh=gltf.mesh(attributes={"TEXCOORD_0": gltf.accessor(QUAD[:, :2] * [1, -1] + [0, 1])}, material=material)
    )
    path, options = (
        gltf.save(tmp_path / "a.glb"),
        {"prompt": "a", "texture": "own", "angle": 0, "height": 0, "camera": "fixed"},
    )
    kept = static(path, tiny, repaint=0, **options)
    np.testing.assert_allclose(kept[24::48, 24::48], picture[::8, ::8], atol=3)
    assert np.abs(static(path, tiny, repaint=1, **options) - kept).mean() > 10


def test_a_texture_is_mended_by_hand(tiny, tmp_path):
    scene = scene_of(BOX, cameras=FRONT)
    look = make_look(scene, "a", model=tiny, steps=2)
    painted = Image.open(export(scene, look, tmp_path / "texture.png"))
    np.testing.assert_array_equal(painted, look.texture)
    Image.new("RGB", (2 * painted.width, 2 * painted.height), "red").save(tmp_path / "red.png")
    mended = make_look(scene, look=look, texture=tmp_path / "red.png", model=tiny)
    np.testing.assert_array_equal(static(scene, tiny, look=mended)[48, 72], [255, 0, 0])
    assert (mended.trajectory.clean != look.trajectory.clean).any()
    Image.new("RGB", (90, 10)).save(tmp_path / "other.png")
    with pytest.raises(MeshreelError, match=r"other\.png is 90x10"):
        make_look(scene, look=look, texture=tmp_path / "other.png", model=tiny)


def test_pictures_are_read_upright_and_in_eight_bits(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "phone.jpg", exif=exif)
    Image.fromarray(np.full((2, 2), 32768, np.uint16)).save(tmp_path / "deep.png")
    assert read_image(str(tmp_path / "phone.jpg")).size == (2, 4)
    assert read_image(str(tmp_path / "deep.png")).getpixel((0, 0)) == (128, 128, 128, 255)


def test_candidates_come_on_one_sheet_and_each_is_the_look_of_its_seed(tiny, tiny_folder, tmp_path):
    line = [
        "look",
        "example:cloth",
        "a",
        "--candidates",
        "2",
        "--seed",
        "5",
        "--steps",
        "1",
        "--model",
        str(tiny_folder),
    ]
    assert main([*line, "-o", str(tmp_path / "flag.look")]) == 0
    assert Image.open(tmp_path / "flag.look.png").size == (4 * 24, 2 * 24)
    assert look_bytes(load_look(tmp_path / "flag-2.look")) == look_bytes(
        make_look("example:cloth", "a", model=tiny, seed=6, steps=1)
    )


VALIDATE = """require('gltf-validator').validateBytes(require('fs').readFileSync(process.argv[1]))
    .then(report => console.log(JSON.stringify(report.issues.messages.filter(message => message.severity < 2))))"""


@pytest.mark.parametrize("kind", ["walk", "cloth", "turntable", "cache", "fbx"])
def test_an_exported_glb_moves_as_the_scene_takes_the_same_look_and_is_valid(tiny, tmp_path, kind):
    if kind == "fbx":
        (tmp_path / "a.fbx").write_text(text_fbx(keys=[(2, "Lcl Rotation", "Z", 0, 90)]))
        scene = load_scene(tmp_path / "a.fbx")
    elif kind == "cache":
        scene = scene_from_arrays([BALL.vertices * [1, height, 1] for height in (1, 2, 3)], BALL.faces, fps=2)
    else:
        scene = load_scene(f"example:{kind}")
    look = make_look(scene, "a", model=tiny, steps=1, preset="draft", duration=0.1)
    again = load_scene(path := export(scene, look, tmp_path / "out.glb"))
    for time in (0, 0.5, scene.duration):
        np.testing.assert_allclose(again.vertices(time)[again.faces], scene.vertices(time)[scene.faces], atol=1e-5)
    assert (again.rig.meshes[0].skin is not None) == (kind in ("walk", "fbx"))
    np.testing.assert_array_equal(np.concatenate([o.uvs for o in again.objects]), look.atlas.uvs)
    np.testing.assert_array_equal(Image.open(io.BytesIO(again.objects[0].materials[0].texture())), look.texture)
    assert match_objects(again.objects, look.objects) == list(range(len(scene.objects)))
    result = subprocess.run(["sh", "-c", 'node -e "$0" "$1"', VALIDATE, path], capture_output=True, text=True)
    if "Cannot find module" in result.stderr or result.returncode == 127:
        pytest.skip("needs node, with gltf-validator on NODE_PATH")
    assert json.loads(result.stdout) == []


def test_an_exported_object_hides_when_the_scenes_does(tiny, tmp_path):
    still = scene_of(BALL, BOX, duration=1)
    scene = replace(still, motion=lambda time: (still.vertices(0), np.array([True, time < 0.5])))
    again = load_scene(export(scene, make_look(scene, "a", model=tiny, steps=1), tmp_path / "a.glb"))
    assert [again.pose(time).object_areas[1] for time in (0.25, 0.75)] == pytest.approx([6, 0])
