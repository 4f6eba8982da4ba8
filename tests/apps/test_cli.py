import json
import re
import shlex
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import pytest
from PIL import Image

from meshreel import Settings
from meshreel.apps.cli.main import main
from tests.gltf_builder import Gltf, slide


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gltf = Gltf()
    gltf.clip("Go", slide(gltf.node(mesh=gltf.mesh(), name="Sign\x1b[2J"), [1, 0, 0], 0.25))
    gltf.camera(name="Main", translation=[1, 0.5, 3])
    gltf.save(tmp_path / "sign.glb")
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def frame_count(path):
    with av.open(path) as container:
        return len(list(container.decode(video=0)))


def test_look_then_render_then_info(run, tiny_folder):
    Path("sign.png").write_bytes(b"the scene's own texture")
    status, out, err = run(f"look sign.glb 'red, bright' --model '{tiny_folder}' --steps 2")
    assert (status, out) == (0, "sign.look\nsign.look.png\n")
    assert "Look: 8 of 8\n" in err
    assert Image.open("sign.look.png").height == 2 * 24
    assert re.search(r"views see (9[89]|100)\.\d% of the surface", err)
    assert Path("sign.png").read_bytes() == b"the scene's own texture"

    assert run("render sign.glb --look sign.look --steps 2")[:2] == (0, "sign.mp4\n")
    assert frame_count("sign.mp4") == 6
    assert run("render sign.glb --look sign.look --steps 2 'blue now' --frames 2-3 -o shots/a/")[0] == 0
    assert sorted(path.name for path in Path("shots/a").iterdir()) == ["00002.png", "00003.png"]
    assert json.loads(run("info sign.look --json")[1])["prompt"] == "red, bright"


def test_preview_and_info(run):
    assert run("preview sign.glb --size 40x30 --fps 8 --duration 1")[:2] == (0, "sign-preview.mp4\n")
    assert frame_count("sign-preview.mp4") == 8
    facts = json.loads(run("info sign.glb --json")[1])
    assert facts["clips"] == [{"name": "Go", "duration": 0.25, "playing": True}]
    assert (facts["frames"], facts["triangles"], facts["cameras"][0]["name"]) == (6, 2, "Main")
    text = run("info sign.glb")[1]
    assert "Go  (duration: 0.25 s, playing)" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("render gone.glb fox", "gone.glb: There is no such file"),
        ("render example:run fox", "'walk', 'cloth', 'turntable'"),
        ("render sign.glb", "Give a prompt"),
        ("render sign.glb ' '", "Give a prompt"),
        ("render sign.glb fox --clip Run", "'Go'"),
        ("render sign.glb fox --camera Side", "'Main', 'fixed'"),
        ("render sign.glb fox --frames 3-9", "frames 0-5"),
        ("render sign.glb fox --frames 3-1", "--frames must be"),
        ("render sign.glb fox --size 512", "--size must be WIDTHxHEIGHT"),
        ("render sign.glb fox --size 8000x8000", "pixels at most"),
        ("render sign.glb fox --consistency nan", "--consistency must be a number from 0 to 1"),
        ("render sign.glb fox --denoise 0,6", "--denoise must be"),
        ("render sign.glb fox --fps 1/0", "--fps must be"),
        ("render sign.glb fox --duration 999999", "limit of 1,000,000 frames"),
        ("render sign.glb fox --preset best", "must be draft or standard"),
        ("render sign.glb fox --background gren", "no such colour or file as 'gren'"),
        ("render sign.glb fox --background sign.glb", "sign.glb: It is not a picture"),
        ("render sign.glb fox --background transparent", "no alpha"),
        ("render sign.glb fox --part Floor=moss", "no object or material 'Floor'"),
        ("render sign.glb fox --part moss", "--part must be NAME=WORDS"),
        ("look sign.glb fox --extend", "Name it with --look"),
        ("look sign.glb fox --candidates 99", "--candidates must be"),
        ("export sign.glb", "--look"),
        ("render sign.glb fox --save-look sign.glb", "ends in .look"),
        ("render sign.glb fox --save-look sign.glb/a.look", "Cannot write"),
        ("studio --host 0.0.0.0", "Set a password"),
        ("render sign.glb fox -o sign.glb", "end it in .mp4"),
        ("render sign.glb fox --sources example:walk", "no cameras"),
        ("render sign.glb --look sign.glb", "not a look"),
        ("render sign.glb fox --model ./nowhere", "no model folder"),
        ("compare sign.glb fox --seed 1,2 --steps 3,4", "one option at a time"),
        ("compare sign.glb fox --consistency 0.5,2", "--consistency must be"),
        ("compare sign.glb fox --duration 60", "Give --frames 0-"),
        ("look sign.glb fox -o sign.glb", "ends in .look"),
        ("look sign.glb fox -o sign.glb/a.look", "Cannot write"),
    ],
)
def test_a_mistake_gets_its_cause_before_any_model_loads(run, line, cause):
    status, out, err = run(line)
    assert (status, out) == (1, "")
    assert cause in err
    assert err.count("\n") <= 2
    assert [path.name for path in Path().iterdir()] == ["sign.glb"]


@pytest.mark.parametrize(
    ("option", "typed", "value"),
    [
        ("size", " 640 X 360", (640, 360)),
        ("size", "640\u00d7360", (640, 360)),
        ("frames", "17\u201328", range(17, 29)),
        ("frames", "0", range(1)),
        ("fps", "23.976", Fraction(24000, 1001)),
        ("fps", "23.98", Fraction(24000, 1001)),
        ("fps", "30000/1001", Fraction(30000, 1001)),
        ("fps", "30", 30),
        ("fps", "12.5", Fraction(25, 2)),
        ("repaint", None, 0.5),
        ("compile", "True", True),
    ],
)
def test_values_as_users_type_them(option, typed, value):
    assert getattr(Settings(**{option: typed}), option) == value


@pytest.mark.parametrize(
    ("arguments", "heavy"), [("--help", "numpy"), ("render --help", "numpy"), ("info example:walk", "torch")]
)
def test_light_commands_import_nothing_heavy(arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "meshreel", *arguments.split()]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "meshreel.config.options" in imports
    assert heavy not in imports


def test_a_preview_imports_no_torch_and_warp_starts_in_silence(tmp_path):
    output = tmp_path / "clay.mp4"
    command = [sys.executable, "-X", "importtime", "-m", "meshreel", "preview", "example:cloth", "--frames=0-1"]
    run = subprocess.run([*command, "-o", output], capture_output=True, text=True, check=True)
    imports = [line.rpartition("|")[2].strip() for line in run.stderr.splitlines() if line.startswith("import time:")]
    messages = [line for line in run.stderr.splitlines() if not line.startswith("import time:")]
    assert "warp" in imports
    assert "torch" not in imports
    assert run.stdout == f"{output}\n"
    assert [line for line in messages if not line.startswith("Clay")] == []
