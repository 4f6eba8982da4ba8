import json

import av
import numpy as np
import pytest
from PIL import Image

from meshreel.apps.cli.main import main
from tests.io.scenes.test_plain_formats import obj

PROJECT = """# A shot
scene = 'модели\\my box.obj'
prompt = "red"
output = "out/frames/"
size = [16, 12]
fps = 23.976
duration = 0.1
steps = 1
depth-strength = 0.5
seed = 3
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "a project/модели").mkdir(parents=True)
    (tmp_path / "a project/модели/my box.obj").write_bytes(obj())
    monkeypatch.chdir(tmp_path)
    return tmp_path / "a project"


@pytest.mark.parametrize(
    ("name", "data"), [("shot.toml", PROJECT.encode()), ("É 1.TOML", PROJECT.replace("\n", "\r\n").encode("utf-8-sig"))]
)
def test_a_project_gives_the_options_and_the_command_line_overrides_them(folder, tiny_folder, name, data):
    (folder / name).write_bytes(data)
    assert main(["render", str(folder / name), "--seed", "4", "--model", str(tiny_folder)]) == 0
    picture = Image.open(folder / "out/frames/00001.png")
    record = json.loads(picture.info["Comment"])
    assert (picture.size, record["prompt"], record["seed"], record["scene"]) == ((16, 12), "red", 4, "my box.obj")
    assert {"fps": "24000/1001", "depth_strength": "0.5", "model": tiny_folder.name}.items() <= record[
        "settings"
    ].items()
    assert main(["preview", str(folder / name)]) == 0
    assert (folder.parent / f"{name[:-5]}-preview.mp4").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PROJECT + "consistensy = 1", "The nearest is 'consistency'"),
        (PROJECT + "consistency = true", "--consistency must be"),
        (PROJECT + "depth_strength = 1", "twice"),
        (PROJECT + "version = 2", "newer"),
        (PROJECT.replace('"red"', "red"), "line 3"),
        (PROJECT.replace('"red"', "5"), "prompt must be text"),
        ('scene = "scenes\\new.glb"', "single quotes"),
        (PROJECT + "model = 'Mine.JSON '", "cannot choose a ComfyUI"),
        (PROJECT + "model = 'comfy:flux'", "cannot choose a ComfyUI"),
        (PROJECT + "Comfy = 'localhost'", "cannot choose a ComfyUI"),
        ("seed = 1", "names no scene"),
    ],
    ids=lambda text: text[-16:],
)
def test_a_bad_project_is_named_with_its_cause(folder, capsys, text, cause):
    (folder / "a.toml").write_text(text, "utf-8")
    assert main(["render", str(folder / "a.toml")]) == 1
    message = capsys.readouterr().err
    assert "a.toml: " in message
    assert cause in message


def test_preview_writes_passes_that_hold_the_right_numbers(tmp_path):
    square = "v -1 -1 0\nv 1 -1 0\nv 1 1 0\nv -1 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n"
    (tmp_path / "a.obj").write_text(square)
    line = "--camera fixed --angle 0 --height 0 --distance 1.8 --size 64x64 --passes all"
    assert main(["preview", str(tmp_path / "a.obj"), *line.split(), "-o", f"{tmp_path}/"]) == 0

    def read(name):
        with av.open(str(tmp_path / name / "00000.png")) as container:
            return next(container.decode(video=0)).to_ndarray(format="rgb48le") / 65535

    assert read("mask").mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(read("normal")[32, 32], [0.5, 0.5, 1], atol=1e-4)
    np.testing.assert_allclose(read("uv")[[40, 0], [20, 0]], [[4.5 / 32, 7.5 / 32, 1], [0, 0, 0]], atol=2e-3)
    record = json.loads(Image.open(tmp_path / "depth/00000.png").info["Comment"])
    depth = np.interp(read("depth")[32, 32, 0], [0, 1], [record["black_depth"], record["white_depth"]])
    assert depth == pytest.approx(2 / np.tan(np.radians(12.5)), rel=1e-3)
