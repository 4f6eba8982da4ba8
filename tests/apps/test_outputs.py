"""Nothing is replaced by surprise."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import meshreel
from meshreel.apps.cli import console
from meshreel.apps.cli.main import main
from meshreel.io.journal import claim

SMALL = "--size 16x16 --fps 6 --duration 1"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, tiny):
    """In a folder with a textured sign."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("meshreel.runtime.models.open_model", lambda *_: tiny)
    Path("sign.obj").write_text(
        "mtllib sign.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nusemtl paint\nf 1/1 2/2 3/3\n"
    )
    Path("sign.mtl").write_text("newmtl paint\nmap_Kd art/00000.png\n")
    Path("art").mkdir()
    for name in ("art/00000.png", "plate.gif", "ref.look.png"):
        Image.new("RGB", (8, 8), "teal").save(name)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "second"),
    [
        ("render sign.obj red --steps 1 --frames 0", "sign-2.mp4"),
        (f"preview sign.obj {SMALL} --passes mask", "sign-preview-2.mp4 sign-preview-2-mask.mp4"),
        ("look sign.obj red --steps 1", "sign-2.look sign-2.look.png"),
        ("look sign.obj red --steps 1 --candidates 2", "sign-3-1.look sign-3-2.look sign-3.look.png"),
        ("addon", "meshreel-blender-2.zip"),
    ],
)
def test_without_an_output_the_next_free_name_is_taken(run, line, second):
    assert run(line)[0] == 0
    before = contents()
    assert run(line)[1].split() == second.split()
    assert before.items() <= contents().items()


def test_a_name_is_not_free_while_a_companion_or_another_run_has_it(run):
    Path("sign-preview-mask.mp4").touch()
    with claim(Path("sign-preview-2.mp4")):
        assert run(f"preview sign.obj {SMALL} --passes mask")[1].split()[0] == "sign-preview-3.mp4"


@pytest.mark.parametrize(
    "line",
    [
        "export sign.obj --look a.look -o art/00000.png",
        "export sign.obj --look a.look -o link/../art/./00000.png",
        "export sign.obj --look a.look -o twin.png",
        "preview sign.obj -o link/",
        "render sign.obj red -o art/",
        "render sign.obj red --background plate.gif -o ./plate.gif",
        "render sign.obj red --reference ~/plate.gif -o plate.gif",
        "render sign.obj --look a.look --save-look art/../a.look",
        "look sign.obj red --texture ref.look.png -o ref.look",
        "look sign.obj --extend a.look -o a.look",
    ],
)
def test_no_output_replaces_a_file_that_the_run_reads(run, tmp_path, monkeypatch, line):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("link").symlink_to("art")
    os.link("art/00000.png", "twin.png")
    if "a.look" in line:
        run("look sign.obj red --steps 1 -o a.look")
    before = contents()
    status, _, err = run(line)
    assert status == 1
    assert "a file that this run reads" in err
    assert contents() == before


@pytest.mark.parametrize("name", ["a.mp4", "a.webm", "a.mov", "a.gif"])
def test_ranges_cannot_share_a_video_file(run, name):
    line = f"preview sign.obj {SMALL} -o {name}"
    assert run(f"{line} --frames 0-2")[0] == 0
    before = contents()
    assert "it holds frames 0-2" in run(f"{line} --frames 3-5")[2]
    assert contents() == before
    assert [run(f"{line} {frames}")[0] for frames in ("--frames 0-2", "--frames 0-3", "")] == [0, 0, 0]
    assert "it holds all the frames" in run(f"{line} --frames 1")[2]
    assert run(f"{line} --frames 1 --angle 40")[0] == 0  # another render, and -o says where it goes


def test_ranges_cannot_write_one_video_file_at_once(tmp_path):
    first, second = (meshreel.preview("example:cloth", size="16x16", frames=frames) for frames in ("0-1", "2-3"))

    def frames():
        with pytest.raises(meshreel.MeshreelError, match="rendering it now"):
            second.save(tmp_path / "a.mp4")
        yield from first

    replace(first, make_frames=frames).save(tmp_path / "a.mp4")
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_a_whole_render_leaves_no_old_frame_of_ours_and_keeps_the_users(run):
    run(f"preview sign.obj {SMALL} -o frames/")
    Image.new("RGB", (8, 8)).save("frames/00009.png")
    Path("frames/notes.png").write_bytes(Path("frames/00005.png").read_bytes())
    run(f"preview sign.obj {SMALL} --frames 0-1 -o frames/")
    assert len(list(Path("frames").iterdir())) == 8
    err = run(f"preview sign.obj {SMALL} --duration 0.5 -o frames/")[2]
    assert sorted(path.stem for path in Path("frames").iterdir()) == ["00000", "00001", "00002", "00009", "notes"]
    assert "1 other numbered" in err


def test_a_log_file_gets_a_few_lines_of_progress(capsys, monkeypatch):
    monkeypatch.setattr(console, "LOG_SECONDS", -1)  # as in a long job
    report = console.Console()
    for done in range(1001):
        report("Frames", done, 1000)
    lines = capsys.readouterr().err
    assert "\r" not in lines
    assert [line.partition(",")[0] for line in lines.splitlines()] == [
        f"Frames: {done} of 1000" for done in (0, 250, 500, 750, 1000)
    ]


def test_hide_and_show_reach_the_scene_from_the_command_line_and_a_project(run):
    Path("two.obj").write_text("o A\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\no B\nv 0 0 1\nv 1 0 1\nv 0 1 1\nf 4 5 6\n")
    Path("two.toml").write_text('scene = "two.obj"\nhide = "A"\n')
    for line in ("info two.obj --hide A", "info two.toml", "info two.obj --hide * --show B"):
        assert run(line)[1].partition("objects:")[2].split() == ["B", "(triangles:", "1)"]
    assert "'A', 'B'" in run("preview two.obj --hide C")[2]
