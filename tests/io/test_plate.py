"""Reading the artist's own render, and restyling it."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from meshreel import MeshreelError, make_look, preview, render
from meshreel.io.encoders import FORMATS
from meshreel.io.plate import read_plate
from meshreel.scene.shapes import box, ellipsoid
from meshreel.scene.shot import make_shot
from tests.scenes import camera_at, scene_of

SIZE, COUNT = (64, 48), 12
BALL = ellipsoid([0.6] * 3, sides=12)


def rolling(vertices, time):
    return vertices + np.outer(np.arange(len(vertices)) < len(BALL.vertices), [3 * time - 0.7, 0, 0])


SCENE = scene_of(
    BALL, box([9, 0.1, 5]).moved([0, -0.7, 0]), move=rolling, duration=0.5, cameras={"A": lambda _: camera_at(0, 25, 7)}
)
SHOT = make_shot(SCENE, size=SIZE)


def numbered(count, size=SIZE):
    """Each frame has a strong colour of its own."""
    return [np.full((*size[::-1], 3), (230 - 2 * n, 30 + 2 * n, 60), np.uint8) for n in range(count)]


def save(frames, path, first=1):
    if path.suffix:
        FORMATS[path.suffix].write(path, frames, Fraction(24), "")
        return str(path)
    path.mkdir(exist_ok=True)
    for number, pixels in enumerate(frames, first):
        Image.fromarray(pixels).save(path / f"shot2_{number}.png")
    return str(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.webm", "frames", "frames/shot2_#.png"])
def test_any_frame_comes_in_any_order_with_its_own_colours(tmp_path, name):
    frames = numbered(100)
    save(frames, tmp_path / name.partition("/")[0])
    plate = read_plate(str(tmp_path / name), make_shot(SCENE, size=SIZE, duration=100 / 24))
    read = pickle.loads(pickle.dumps(plate)).reader((32, 24))
    numbers = [0, 1, 1, 90, 5, 20, 99, 0]
    colours = np.array([read(number).mean((0, 1)) for number in numbers])
    np.testing.assert_allclose(colours, [(*frames[number][0, 0], 255) for number in numbers], atol=2.5)
    assert plate.is_opaque


def test_a_plate_may_end_on_the_clips_last_frame_and_its_digest_follows_its_pixels(tmp_path):
    first = read_plate(save(numbered(COUNT + 1), tmp_path / "a", first=1001), SHOT)
    assert first.digest != read_plate(save(numbered(COUNT + 1)[::-1], tmp_path / "a", first=1001), SHOT).digest


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("short video", "shot has 12 frames, and the plate has 11"),
        ("long video", "the plate has more"),
        ("long folder", "the plate has 14"),
        ("aspect", "is 64x64.*\n.*--size 64x64"),
        ("gap", "Frame 4 is missing"),
        ("two sequences", "depth_3.png and shot2_3.png are both frame 3"),
        ("cut picture", "shot2_3.png: It is not a picture"),
        ("cut video", "a.mp4: (It is not a video|The shot has)"),
        ("playlist", "It is not a video"),
        ("exr", "does not read .exr"),
        ("one picture", "It is one picture"),
        ("nothing", "no such file"),
        ("thesis", "--preset thesis has none"),
        ("per-frame", "--method per-frame has none"),
    ],
)
def test_a_wrong_plate_is_named_before_any_model_loads(tmp_path, fault, message):
    count = {"short video": 11, "long video": 20, "long folder": 14}.get(fault, COUNT)
    path = tmp_path / ("a.mp4" if "video" in fault or fault == "playlist" else "frames")
    save(numbered(count, (64, 64) if fault == "aspect" else SIZE), path)
    match fault:
        case "gap":
            (path / "shot2_4.png").unlink()
        case "two sequences":
            (path / "depth_3.png").touch()
        case "cut picture" | "cut video":
            file = path if path.suffix else path / "shot2_3.png"
            file.write_bytes(file.read_bytes()[:-60])
        case "playlist":
            path = tmp_path / "list.ffconcat"
            path.write_text("ffconcat version 1.0\nfile a.mp4\n")
        case "exr":
            for file in path.iterdir():
                file.rename(file.with_suffix(".exr"))
        case "one picture" | "nothing":
            path /= "shot2_1.png" if fault == "one picture" else "other"
    options = {"thesis": {"preset": fault}, "per-frame": {"method": fault}}.get(fault, {})
    with pytest.raises(MeshreelError, match=message):
        render(SCENE, "a", model="no such model", size=SIZE, plate=path, **options)


@pytest.fixture(scope="module")
def film(tiny):
    look = make_look(SCENE, "a", model=tiny, steps=2, preset="draft")
    return lambda **options: np.stack(list(render(SCENE, look=look, model=tiny, steps=2, size=SIZE, **options))).astype(
        int
    )


@pytest.fixture(scope="module")
def masks():
    return np.stack(list(preview(SCENE, kind="mask", size=SIZE)))[..., 0]


def test_its_background_and_its_moving_shadow_survive_while_its_surfaces_are_restyled(film, masks, tmp_path):
    plate = np.where(masks[..., None] > 0, 150, np.array([40, 90, 200])).astype(np.uint8)
    shadows = np.zeros(masks.shape, bool)
    for number in range(COUNT):
        shadows[number, 31:35, 4 * number + 4 : 4 * number + 12] = True
    assert (masks[shadows] == 255).all()
    plate[shadows] = 50
    frames = film(plate=save(plate, tmp_path / "frames"))
    assert np.abs(frames - plate)[:, :8].max() == 0
    assert np.abs(frames - plate)[masks == 255].mean() > 5
    lit = np.stack([np.median(frames[~shadows[:, y, x], y, x], 0) for _, y, x in np.argwhere(shadows)])
    assert frames[shadows].mean() < 0.5 * lit.mean()
    np.testing.assert_allclose(film(plate=tmp_path / "frames", frames="7-8", batch_size=1), frames[7:9], atol=2)


def test_the_generated_backdrop_shows_through_a_transparent_plate(film, masks, tmp_path):
    plate = np.stack([*[np.full_like(masks, 150)] * 3, masks], axis=-1)
    frame = film(plate=save(plate, tmp_path / "frames"), frames=0)
    np.testing.assert_array_equal(frame[:, :8], film(light="none", frames=0)[:, :8])


def test_saving_never_replaces_the_plate(tmp_path):
    path = save(numbered(COUNT), tmp_path / "a.mp4")
    with pytest.raises(MeshreelError, match=r"a\.mp4"):
        render(SCENE, "a", model="pocket", size=SIZE, plate=path).save(path)
