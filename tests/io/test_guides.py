import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from meshreel.config.options import Settings
from meshreel.errors import MeshreelError
from meshreel.geometry.passes import pass_frames
from meshreel.io.images import read_image
from meshreel.io.inputs import shot_of
from meshreel.io.keys import find_keys
from meshreel.io.records import read_record
from meshreel.runtime.guides import make_guides
from meshreel.scene.shot import Shot

OPTIONS = {"size": "48x32", "duration": 0.25}


def guides(folder, count=None, render=None, **options):
    settings = Settings(**OPTIONS | options)
    return make_guides(shot_of("example:cloth", settings), settings, folder, count, render)


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def paint_on(path):
    """As a painting program does, which keeps the comment."""
    with Image.open(path) as image:
        image.putpixel((1, 1), (255, 0, 0))
        chunks = PngImagePlugin.PngInfo()
        chunks.add_text("Comment", image.info["Comment"])
        image.save(path, pnginfo=chunks)


def test_guides_show_the_frames_that_were_picked_and_say_how_they_were_made(tmp_path):
    picked = guides(tmp_path, 2, lambda numbers, size: (np.full((*size[::-1], 3), n, np.uint8) for n in numbers))
    kinds = ("clay", "depth", "normal", "mask", "render")
    assert set(files(picked.folder)) == {f"{kind}/{number:05}.png" for kind in kinds for number in picked.frames}
    last = picked.frames[1]
    (clay,) = pass_frames(shot_of("example:cloth", Settings(**OPTIONS)), [last], (48, 32), "clay")
    assert np.array_equal(read_image(str(picked.folder / f"clay/{last:05}.png")).convert("RGB"), clay)
    assert read_image(str(picked.folder / f"render/{last:05}.png")).getpixel((0, 0)) == (last, last, last, 255)
    assert "white_depth" in read_record(picked.folder / f"depth/{last:05}.png")
    with pytest.raises(MeshreelError, match="beside guides/"):
        find_keys(tmp_path)
    Image.new("RGB", (96, 64)).save(tmp_path / "0.png")
    record = find_keys(tmp_path).guide_record
    assert (record["size"], record["settings"]["duration"]) == ((48, 32), "0.25")


def test_a_wide_camera_gets_guides_of_720p(tmp_path):
    wide = shot_of("example:cloth", Settings(**OPTIONS | {"size": "16x9"}))
    make_guides(Shot(wide.scene, wide.camera, wide.fps, 1, None), Settings(), tmp_path)
    assert read_image(str(tmp_path / "guides/mask/00000.png")).size == (1280, 720)


def test_only_our_own_stale_guides_go(tmp_path):
    guides(tmp_path, 6)
    paint_on(tmp_path / "guides/clay/00003.png")
    for name in ("00003.png", "guides/clay/00009.png", "guides/clay/mine.png"):
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    before = files(tmp_path)
    guides(tmp_path, frames="1", angle=90)
    ours = {f"guides/{kind}/00001.png" for kind in ("clay", "depth", "normal", "mask")}
    theirs = ("00003.png", "guides/clay/00003.png", "guides/clay/00009.png", "guides/clay/mine.png")
    left = files(tmp_path)
    assert left.keys() == {*ours, *theirs}
    assert all(left[name] == before[name] for name in theirs)


def test_asking_for_one_frame_adds_to_the_guides_of_the_same_shot(tmp_path):
    guides(tmp_path, frames="1")
    guides(tmp_path, frames="4")
    assert files(tmp_path / "guides/clay").keys() == {"00001.png", "00004.png"}
    assert len(guides(tmp_path, 1).frames) == len(files(tmp_path / "guides/clay")) == 1


def test_a_guide_that_was_painted_on_is_never_replaced(tmp_path):
    guides(tmp_path, frames="2")
    paint_on(tmp_path / "guides/clay/00002.png")
    before = files(tmp_path)
    with pytest.raises(MeshreelError, match=r"(?s)00002\.png: .*move it into"):
        guides(tmp_path, frames="2")
    assert files(tmp_path) == before


def test_a_failure_leaves_the_old_guides(tmp_path):
    def render(numbers, size):
        raise MeshreelError("No model.")

    guides(tmp_path, 2)
    before = files(tmp_path)
    with pytest.raises(MeshreelError, match="No model"):
        guides(tmp_path, 3, render, angle=90)
    assert files(tmp_path) == before
