"""What a compositor gets: EXR, deep pictures, frame numbers, sound and footage, by every way of making frames."""

import json
import wave
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import OpenEXR
import pytest
from PIL import Image

from benchmarks.delivery import pass_errors, read_exr
from benchmarks.truth.delivery_facts import HERO
from benchmarks.truth.reference import run_in_blender
from meshreel import MeshreelError, make_look, pick_keys, preview, render
from meshreel.io.encoders import png_pixels
from meshreel.io.outputs import companion
from meshreel.scene.frame import Frame
from tests.animation.test_finishing import matte
from tests.conftest import needs_blender
from tests.io.test_plate import COUNT, SIZE, numbered, save
from tests.io.test_plate import SCENE as SQUARE
from tests.runtime.test_scale import stop_after

CHANNELS = {*"RGBAZ", "N.X", "N.Y", "N.Z", "uv.U", "uv.V", "motion.X", "motion.Y", "shadow.Y"} | {
    f"Crypto{kind}0{layer}.{letter}" for kind in ("Object", "Material") for layer in "01" for letter in "RGBA"
}
SCENE = replace(SQUARE, cameras={"A": lambda time: SQUARE.camera("A", time).with_aspect(4 / 3)})
LATE = replace(SCENE, first_frame=1001)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def picture_of(channels):
    return Frame(np.dstack([channels[name].astype(np.float32) for name in "RGBA"])).pixels()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    (clay,) = preview(SCENE, size=SIZE, frames=3)
    Image.fromarray((clay * [1, 0.7, 0.4]).astype(np.uint8)).save(folder / "00003.png")
    return folder


@pytest.fixture(scope="module")
def ways(tiny, keys, tmp_path_factory):
    fixes = tmp_path_factory.mktemp("fixes")
    Image.fromarray(np.pad(np.full((8, 8, 4), 255, np.uint8), ((30, 10), (8, 48), (0, 0)))).save(fixes / "00003.png")
    generated = {"look": make_look(SCENE, "a", model=tiny, steps=1, preset="draft"), "model": tiny, "steps": 1}
    painted = {"look": make_look(SCENE, keys=keys)}
    return {
        "generated": generated,
        "drawn whole": {"prompt": "a", "model": tiny, "steps": 1, "method": "per-frame"},
        "keys": {"keys": keys},
        "a painted look": painted,
        "paint-overs": painted | {"keys": fixes},
    }


@pytest.mark.parametrize("way", ["generated", "drawn whole", "keys", "a painted look", "paint-overs"])
def test_an_exr_holds_the_same_picture_in_linear_light_and_the_same_passes(ways, way, tmp_path):
    shot = {"size": SIZE, "frames": "3-4", "passes": "all"}
    video = render(SCENE, **ways[way], **shot, background="transparent")
    video.save(tmp_path / "shot.####.exr")
    assert names_in(tmp_path) == ["shot.0003.exr", "shot.0004.exr"]
    for name, pixels, clay in zip(names_in(tmp_path), video, preview(SCENE, **shot).frames(), strict=True):
        channels = read_exr(tmp_path / name)
        assert channels.keys() == CHANNELS
        assert pixels.dtype == np.uint8
        assert np.abs(picture_of(channels).astype(int) - pixels)[pixels[..., 3] > 8].max() <= 1
        assert 0 == channels["A"].min() == channels["R"][channels["A"] == 0].max()
        for each in ("Z", "motion.X", "uv.U", "CryptoObject00.R", "CryptoObject00.G"):
            np.testing.assert_array_equal(channels[each], clay.passes[each])


@needs_blender
def test_cycles_agrees_with_the_passes_and_blenders_compositor_picks_the_hero_by_name(tmp_path):
    run_in_blender("delivery", "write_passes", tmp_path)
    longest, *shares = pass_errors(tmp_path).values()
    assert longest > 20
    assert min(shares) >= 99
    run_in_blender("delivery", "write_matte", tmp_path)
    ours, theirs = (read_exr(tmp_path / name) for name in ("ours.exr", "passes.exr"))
    picked = read_exr(tmp_path / "matte.exr")["R"]
    np.testing.assert_allclose(picked, matte(ours, HERO), atol=1e-6)
    np.testing.assert_allclose(read_exr(tmp_path / "picture.exr")["G"], ours["G"], atol=1e-6)
    hero = theirs["ViewLayer.CryptoObject00.r"] == np.median(ours["CryptoObject00.R"][picked == 1])
    assert np.minimum(picked, hero).sum() / np.maximum(picked, hero).sum() > 0.97


def test_an_exr_says_how_it_was_made_and_has_only_what_was_asked_for(tmp_path):
    path = preview(SCENE, size=SIZE, frames=2, fps="23.976", passes="mask, Depth").save(tmp_path / "été 1.EXR")
    header = OpenEXR.File(str(path), header_only=True).header()
    assert json.loads(header["comments"])["settings"]["passes"] == "mask,depth"
    assert (header["framesPerSecond"].numerator, header["framesPerSecond"].denominator) == (24000, 1001)
    assert {name: plane.dtype for name, plane in read_exr(path).items()} == {
        **dict.fromkeys([*"RGBA", "mask.Y"], np.float16),
        "Z": np.float32,
    }


def test_16_bits_are_finer_and_passes_lie_beside_them_as_preview_draws_them(ways, tmp_path):
    video = render(SCENE, **ways["a painted look"], frames=4, bit_depth=16, passes="all")
    video.save(tmp_path / "a_%03d.png")
    assert names_in(tmp_path) == [
        *(f"a-{name}_004.png" for name in ("depth", "mask", "normal", "shadow", "uv")),
        "a_004.png",
    ]
    deep = png_pixels((tmp_path / "a_004.png").read_bytes())
    assert np.abs(deep / 257 - next(iter(video))).max() < 0.51
    assert len(np.unique(deep)) > 256
    for kind in ("depth", "mask"):
        (expected,) = preview(SCENE, kind=kind, size=SIZE, frames=4)
        np.testing.assert_array_equal(png_pixels((tmp_path / f"a-{kind}_004.png").read_bytes()), expected)
    assert "white_depth" in json.loads(Image.open(tmp_path / "a-depth_004.png").info["Comment"])


def test_a_pass_is_named_after_its_picture():
    names = ("a.mp4", "a/", "a.####.png", "b/####.png", "a.png")
    assert [companion(name, "uv") for name in names] == [
        "a-uv.mp4",
        "a/uv/",
        "a-uv.####.png",
        "b/uv.####.png",
        "a-uv.png",
    ]


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("a.exr", {}, r"there are 12 frames.\n.*a\.####\.exr"),
        ("a.mp4", {"passes": "motion"}, "no place for motion"),
        ("a.webm", {"bit_depth": 16}, "has 8 bits"),
        ("a.#.exr", {"kind": "depth"}, "give passes="),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, output, options, cause):
    with pytest.raises(MeshreelError, match=cause):
        preview(SCENE, **options).save(tmp_path / output)
    assert not names_in(tmp_path)


@pytest.mark.parametrize(("output", "options"), [("a.#.exr", {}), ("a.mov", {"bit_depth": 16})])
def test_a_stopped_render_goes_on_with_every_channel(ways, tmp_path, output, options):
    video = render(SCENE, **ways["generated"], size=SIZE, frames="0-4", passes="depth,uv", **options)
    video.save(tmp_path / "whole" / output)
    with pytest.raises(KeyboardInterrupt):
        video.save(tmp_path / "parts" / output, watch=stop_after(4))
    damaged = min(tmp_path.glob("parts/.meshreel*/*00003.*"))
    damaged.write_bytes(damaged.read_bytes()[:-200])
    new = []
    video.save(tmp_path / "parts" / output, watch=new.append)
    assert len(new) == 2
    assert names_in(tmp_path / "parts") == names_in(tmp_path / "whole")
    assert all(path.read_bytes() == (tmp_path / "whole" / path.name).read_bytes() for path in tmp_path.glob("parts/*"))


def test_guides_keys_ranges_and_outputs_count_from_the_first_frame(tmp_path):
    shot = {"size": SIZE, "first_frame": "scene"}
    assert pick_keys(LATE, tmp_path, frames=1004, **shot).frames == (1004,)
    (tmp_path / "01004.png").write_bytes((tmp_path / "guides/clay/01004.png").read_bytes())
    render(LATE, keys=tmp_path, frames="1004-1005", **shot).save(tmp_path / "out/a.####.png")
    assert names_in(tmp_path / "out") == ["a.1004.png", "a.1005.png"]
    np.testing.assert_array_equal(
        Image.open(tmp_path / "out/a.1004.png"), next(iter(preview(LATE, size=SIZE, frames=3)))
    )
    with pytest.raises(MeshreelError, match="guides count from frame 1001"):
        render(LATE, keys=tmp_path, first_frame=1000)
    with pytest.raises(MeshreelError, match=r"frames 0-11.\n.*--first-frame scene"):
        preview(LATE, frames=1004)
    with pytest.raises(MeshreelError, match="Frame 3 is before the shot, which has frames 1001-1012"):
        preview(LATE, frames=3, **shot)
    with pytest.raises(MeshreelError, match="starts at frame -5"):
        preview(replace(SCENE, first_frame=-5), **shot)


def test_a_shorter_render_removes_its_own_older_frames_but_not_those_of_another_numbering(tmp_path):
    for first, seconds in ((0, 0.08), (101, 0.125), (101, 0.04)):
        preview(SCENE, size="8x8", first_frame=first, duration=seconds).save(tmp_path / "a.###.exr")
    assert names_in(tmp_path) == ["a.000.exr", "a.001.exr", "a.101.exr"]


def rising_tone(path, seconds=0.4, channels=1):
    """Its level tells the time."""
    times = np.arange(round(44100 * seconds)) / 44100
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, 44100, 0, "NONE", ""))
        file.writeframes((32767 * 2 * times * np.sin(2 * np.pi * 480 * times)).astype("<i2").repeat(channels).tobytes())
    return path


@pytest.mark.parametrize(("name", "channels"), [("a.mp4", 1), ("a.mov", 6), ("a.webm", 2)])
def test_sound_is_cut_to_the_range_and_silent_past_its_end(tmp_path, caplog, name, channels):
    track = rising_tone(tmp_path / "voice.wav", channels=channels)
    path = preview(LATE, size="16x16", first_frame="scene", frames="1007-1012", audio=track).save(tmp_path / name)
    with av.open(str(path)) as container:
        assert container.streams.audio[0].cctx.channels == channels
        assert str(tmp_path) not in str(container.metadata)
        planar = av.AudioResampler("fltp")
        sound = np.concatenate([planar.resample(frame)[0].to_ndarray()[0] for frame in container.decode(audio=0)])
    assert 12000 <= len(sound) < 12000 + 1024
    times = 0.25 + np.arange(12000) / 48000
    expected = np.where(times < 0.4, 2 * times * np.sin(2 * np.pi * 480 * times), 0)
    assert np.abs(sound[:12000] - expected).mean() < 0.02
    assert "ends after 0.40 s" in caplog.text


def test_sound_that_cannot_be_used_is_refused_at_once(tmp_path):
    (tmp_path / "text.wav").write_text("RIFF, but no more")
    (tmp_path / "cut.wav").write_bytes(rising_tone(tmp_path / "voice.wav").read_bytes()[:30])
    causes = {
        tmp_path / "text.wav": "not sound, or is damaged",
        tmp_path / "cut.wav": "not sound, or is damaged",
        tmp_path / "none.wav": "none.wav",
        rising_tone(tmp_path / "many.wav", 0.01, 9): "9 channels, and the limit is 8",
        save(numbered(2), tmp_path / "silent.mp4"): "has no sound",
    }
    for path, cause in causes.items():
        with pytest.raises(MeshreelError, match=cause):
            preview(SCENE, audio=path)
    with pytest.raises(MeshreelError, match="format has no sound"):
        preview(SCENE, audio=tmp_path / "voice.wav").save(tmp_path / "a.gif")


@pytest.mark.parametrize(("way", "source"), [("generated", "a.mov"), ("keys", "frames"), ("paint-overs", "frames")])
def test_each_frame_gets_its_own_frame_of_a_longer_background(ways, tmp_path, way, source):
    """Numbered frames have handles, and are taken by their numbers."""
    footage = numbered(COUNT + 4, (40, 40))
    is_video = source.endswith(".mov")
    name = save(footage, tmp_path / source, first=0) + ("" if is_video else "/shot2_#.png")
    video = render(SCENE, **ways[way], size=SIZE, first_frame=2, frames="8-9", background=name)
    frames = list(video)
    assert not video.transparent
    assert str(tmp_path) not in str(video.describe())
    expected = footage[6:8] if is_video else footage[8:10]
    np.testing.assert_allclose([frame[0, 0] for frame in frames], [frame[0, 0] for frame in expected], atol=1)
    assert all(frame.shape == (48, 64, 3) and frame[40, 32, 1] > 60 for frame in frames)


def test_a_background_that_is_short_or_damaged_is_refused_and_none_is_replaced(keys, tmp_path):
    folder = save(numbered(COUNT), tmp_path / "frames")
    with pytest.raises(MeshreelError, match="would replace a file that this run reads"):
        render(SCENE, keys=keys, background=folder).save(f"{folder}/shot2_#.png")
    Path(folder, "shot2_7.png").write_bytes(b"\x89PNG")
    (tmp_path / "cut.mp4").write_bytes(Path(save(numbered(5), tmp_path / "short.mp4")).read_bytes()[:400])
    for name, cause in {
        "frames": "shot2_7.png.*damaged",
        "cut.mp4": "damaged",
        "short.mp4": "background has 5",
    }.items():
        with pytest.raises(MeshreelError, match=cause):
            render(SCENE, keys=keys, background=tmp_path / name)


def test_the_lens_leaves_the_users_background_sharp(ways, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.png")
    (frame,) = render(SCENE, **ways["a painted look"], frames=4, f_stop=0.1, focus=2, background=tmp_path / "noise.png")
    np.testing.assert_array_equal(frame[:4], noise[:4])


def test_a_paint_over_of_a_blurred_frame_changes_only_what_was_painted(ways, tmp_path):
    options = {**ways["a painted look"], "shutter": 2, "frames": "4-5"}
    before = np.stack(list(render(SCENE, **options)))
    key = before[0].copy()
    key[38:44, 4:12] = 0, 255, 0
    Image.fromarray(key).save(tmp_path / "00004.png")
    changed = np.abs(np.stack(list(render(SCENE, **options, keys=tmp_path))).astype(int) - before).max(3) > 2
    assert changed[:, 39:43, 5:11].all()
    assert not changed[:, :, 16:].any()
