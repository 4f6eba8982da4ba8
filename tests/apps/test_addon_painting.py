"""The extension's lights, keys, EXR takes, and words and looks per object, in real Blender."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import meshreel
from meshreel.apps.cli.main import main
from tests.apps.test_addon import run_in_blender
from tests.conftest import needs_blender

pytestmark = needs_blender
# The middles of the two boxes in frame 12, as a row and a column.
BOX, TWIN = (24, 26), (24, 70)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run_in_blender("in_blender_painting.py", tmp_path_factory.mktemp("painting"))


@pytest.fixture(scope="module")
def facts(folder):
    return json.loads((folder / "facts.json").read_bytes())


@pytest.fixture(scope="module")
def look(folder, facts, tiny_folder):
    """The one that the words make. It holds both boxes, as do its red and its blue copy."""
    assert main([*facts["words"], f"--model={tiny_folder}", "--steps=1", "--frames=11", f"-o={folder}/worded/"]) == 0
    look = meshreel.load_look(folder / "meshreel/take-002/take.look")
    for name, colour in (("red", (255, 0, 0)), ("blue", (0, 0, 255))):
        replace(look, texture=np.full_like(look.texture, colour)).save(folder / f"{name}.look")
    return look


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB"), int)


def words_by_object(look):
    return [{look.full_prompt.texts[region] for region in own} for own in np.split(look.face_regions, 2)]


def test_a_file_from_the_older_extension_keeps_its_settings(facts):
    assert facts["opened"] == facts["saved"]


@pytest.mark.parametrize(("name", "side"), [("lamp on the left", 1), ("lamp on the right", -1), ("sun on the left", 1)])
def test_the_scenes_lamp_or_the_panels_sun_lights_the_shot(folder, facts, name, side):
    assert main(facts[name]) == 0
    (clay,) = (folder / name / "clay").glob("*.png")
    left, right = pixels(clay)[24, [62, 78]].mean(1)
    assert side * (left - right) > 30


def test_strokes_are_saved_with_the_file_and_stay_on_their_surface(folder, facts):
    assert "The key at frame 11 has no strokes yet" in facts["no strokes"]
    assert "The keys cover" in facts["last words"]
    reds = [(pixels(folder / f"meshreel/take-001/00{frame}.png") == (255, 0, 0)).all(2) for frame in (11, 13)]
    first, last = (np.argwhere(red).mean(0) for red in reds)
    np.testing.assert_allclose([first, last - first], [(17.5, 25.5), (14, 0)], atol=1.5)


def test_the_compositor_shows_the_right_frame_and_picks_an_object_and_f12_still_renders_the_scene(folder, facts):
    assert facts["shown"] == ["R_LAYERS", "IMAGE"]
    assert np.abs(pixels(folder / "picture.png") - pixels(folder / "meshreel/take-001/0012.png")).max() <= 1
    matte = pixels(folder / "matte.png")[..., 0]
    assert (matte[BOX], matte[TWIN], matte[0, 0]) == (0, 255, 0)


def test_words_are_for_their_object_and_not_for_its_copy(look):
    assert [o.name for o in look.objects] == ["Cube", "Cube.001"]
    assert words_by_object(look) == [{'red "wood"'}, {"stone"}]


@pytest.mark.usefixtures("look")
def test_a_parents_look_is_for_its_child_alone_and_only_the_strokes_of_a_key_lie_over_it(folder, facts, tiny_folder):
    assert main([*facts["looks"], f"--model={tiny_folder}", "--method=static-texture"]) == 0
    frame = pixels(folder / "meshreel/take-002/0012.png")
    np.testing.assert_allclose([frame[24, 22], frame[24, 32], frame[TWIN]], np.eye(3)[[1, 2, 0]] * 255, atol=30)


@pytest.mark.usefixtures("look")
def test_the_extension_knows_the_refusal_of_words_for_objects_that_all_have_looks(folder, facts, capsys):
    assert main(["render", str(folder / "refused/shot.toml")]) == 1
    assert facts["refusal"] in capsys.readouterr().err


@pytest.mark.usefixtures("look")
def test_repaint_changes_one_object_in_a_copy_of_the_look_that_it_had(folder, facts, tiny_folder):
    assert f"--look={folder / 'red.look'}" in facts["repaint"]
    assert main([*facts["repaint"], f"--model={tiny_folder}", "--steps=1"]) == 0
    assert words_by_object(meshreel.load_look(folder / "meshreel/looks/a_b-001.look")) == [{'red "wood"'}, {"moss"}]


def test_only_the_preferences_choose_a_workflow_its_server_and_the_program(folder, facts):
    for name in ("workflow file", "workflow shipped"):
        assert facts[name].startswith("A .blend cannot have a workflow run")
    assert facts["workflow unused"] == ["render", str(folder / "workflow unused/shot.toml")]
    assert facts["workflow chosen"][1:3] == [f"--model={folder / 'mine.json'}", "--comfy=http://127.0.0.1:1"]
    assert facts["program beside the file"].startswith("Give the full path of meshreel")
