"""The extension, in real Blender."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from meshreel.apps.cli.main import main
from tests.conftest import BPY, needs_blender

pytestmark = needs_blender
NAMES = [f"00{frame}.png" for frame in range(11, 19)]


def run_in_blender(script, folder, *arguments):
    assert main(["addon", "-o", str(folder / "meshreel.zip")]) == 0
    command = [BPY, "-P", Path(__file__).with_name(script), folder, *arguments]
    (folder / "home").mkdir()
    run = subprocess.run(
        command, env=os.environ | {"BLENDER_USER_RESOURCES": str(folder / "home")}, capture_output=True, text=True
    )
    assert (folder / "facts.json").exists(), run.stderr[-1500:]
    return folder


@pytest.fixture(scope="module")
def folder(tiny_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("addon")
    model = shutil.copytree(tiny_folder, folder / "model")
    (model / "meshreel.json").write_text('{"words": {"materials": ["wood"]}}')  # so that it has a warning to give
    return run_in_blender("in_blender.py", folder, model)


@pytest.fixture(scope="module")
def facts(folder):
    return json.loads((folder / "facts.json").read_bytes())


@pytest.mark.parametrize("name", NAMES)
def test_our_mask_is_blenders_own_through_a_zoom_a_lens_shift_and_a_cut(folder, name):
    ours, theirs = (
        np.asarray(Image.open(folder / place / name))[..., 3] > 127 for place in ("meshreel/take-001", "own")
    )
    assert ours.shape == (200, 320)
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.98


def test_the_frames_land_in_the_sequencer_in_blenders_numbering(folder, facts):
    assert facts["strip"] == [11, 8, NAMES]
    assert json.loads(Image.open(folder / "meshreel/take-001/0011.png").info["Comment"])["prompt"] == '-"red" \\ é'


def test_the_sequencer_shows_a_frame_as_it_is_and_f12_still_renders_the_scene(folder):
    ours, shown, own = (
        np.asarray(Image.open(folder / name), int)
        for name in ("meshreel/take-001/0013.png", "sequencer.png", "own/0013.png")
    )
    solid = (ours[..., 3] == 255) & (np.ptp(ours[..., :3], axis=2) < 80)  # AgX cannot give the purest colours
    assert np.abs(shown - ours)[solid].mean() < 2 < 10 < np.abs(own - ours)[solid].mean()


def test_it_finds_meshreel_shows_errors_and_progress_and_cancels(facts):
    assert "not found" in facts["wrong path"]
    assert facts["right path"].startswith("Found meshreel")
    assert facts["error"].startswith("meshreel: There is no model folder")
    assert facts["statuses"][0] == "Simulating: 1 of 8"
    assert "Reading the scene: 1 of 8" in facts["statuses"]
    assert "knows none of the prompt's words" in facts["last words"]
    assert facts["cancelled"] == ["Cancelled", None, 0]


def test_the_look_goes_on_a_copy_that_moves_with_the_untouched_objects(facts):
    assert facts["untouched"] == [True, True]
    assert facts["after undo"].startswith("The copy is in the collection meshreel take.001")
    assert facts["textured"] == [True, True]
    np.testing.assert_allclose(*facts["bounds"], atol=1e-3)
