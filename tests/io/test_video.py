import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from meshreel import MeshreelError, Video

COLOUR = (200, 60, 30)


def video(numbers=range(3), size=(32, 24), fail_at=None, fps=Fraction(24)):
    def frames():
        for number in numbers:
            if number == fail_at:
                raise KeyboardInterrupt
            pixels = np.full((size[1], size[0], 3), 20 * number, np.uint8)
            pixels[:12, :16] = COLOUR
            yield pixels

    return Video(numbers, fps, frames)


def test_an_mp4_is_tagged_h264_with_the_right_times_and_colours(tmp_path):
    path = video(fps=Fraction(24000, 1001)).save(tmp_path / "new folder/été: 1%d.MP4")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        codec, frames = stream.codec_context, list(container.decode(stream))
        assert (codec.name, codec.pix_fmt, codec.colorspace, codec.color_primaries) == ("h264", "yuv420p", 1, 1)
        assert stream.average_rate == Fraction(24000, 1001)
    assert [frame.time for frame in frames] == pytest.approx([0, 1001 / 24000, 2002 / 24000])
    luma = 16 + 219 * np.dot(COLOUR, [0.2126, 0.7152, 0.0722]) / 255
    assert frames[2].to_ndarray()[4, 4] == pytest.approx(luma, abs=2)
    np.testing.assert_allclose(frames[2].to_ndarray(format="rgb24")[[4, 20], [4, 28]], [COLOUR, [40] * 3], atol=5)


def test_an_odd_side_is_padded_with_a_notice(tmp_path, caplog):
    with av.open(str(video(range(2), size=(33, 24)).save(tmp_path / "odd.mp4"))) as container:
        assert [(frame.width, frame.height) for frame in container.decode(video=0)] == [(34, 24)] * 2
    assert "padded to 34x24" in caplog.text


def test_pngs_are_named_by_frame_number_and_ranges_add_up(tmp_path, caplog):
    video(range(7, 9)).save(f"{tmp_path}/frames/")
    assert not caplog.text
    video(range(9, 10)).save(tmp_path / "frames")
    assert sorted(path.name for path in (tmp_path / "frames").iterdir()) == ["00007.png", "00008.png", "00009.png"]
    np.testing.assert_array_equal(Image.open(tmp_path / "frames/00008.png"), next(iter(video([8]))))
    assert "2 other numbered frames" in caplog.text


@pytest.mark.parametrize(("output", "old"), [("a.mp4", "a.mp4"), ("", "00000.png")])
def test_a_failed_run_leaves_the_old_output_and_nothing_else(tmp_path, output, old):
    (tmp_path / old).write_bytes(b"approved")
    with pytest.raises(KeyboardInterrupt):
        video(fail_at=2).save(f"{tmp_path}/{output}")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {old: b"approved"}


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("a.avi", r"end it in \.mp4"),
        ("file/a.mp4", "a file stands"),
        ("file/", "a file stands"),
        ("dir.mp4", "folder"),
        ("n" * 300 + ".mp4", ""),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_any_frame_is_made(tmp_path, output, cause):
    Path(tmp_path, "file").touch()
    Path(tmp_path, "dir.mp4").mkdir()
    with pytest.raises(MeshreelError, match=f"Cannot write.*{cause}"):
        video(fail_at=0).save(f"{tmp_path}/{output}")


RECORD = {"prompt": 'a "fox"\n; é 狐 =1+1', "seed": 7}


@pytest.mark.parametrize(("name", "decoder"), [("a.webm", "libvpx-vp9"), ("a.mov", "prores")])
def test_webm_and_prores_keep_alpha_odd_sizes_and_fractional_rates(tmp_path, name, decoder):
    pixels = np.dstack([np.full((21, 35, 3), COLOUR), np.tile(np.where(np.arange(35) < 16, 255, 0), (21, 1))])
    Video(range(3), Fraction(30000, 1001), lambda: iter([pixels.astype(np.uint8)] * 3), RECORD.copy, True).save(
        tmp_path / name
    )
    with av.open(str(tmp_path / name)) as container:
        stream, codec = container.streams.video[0], av.CodecContext.create(decoder, "r")
        codec.width, codec.height, codec.codec_tag = 35, 21, "ap4h"
        frames = [frame for packet in container.demux(stream) for frame in codec.decode(packet)]
        assert (stream.codec_context.colorspace, stream.codec_context.color_primaries) == (1, 1)
        assert float(stream.average_rate) == pytest.approx(29.97, abs=1e-3)
        assert json.loads({key.lower(): value for key, value in container.metadata.items()}["comment"]) == RECORD
    decoded = frames[2].to_ndarray(format="rgba", src_colorspace="ITU709")
    assert decoded.shape == (21, 35, 4)
    np.testing.assert_allclose([*decoded[9, 4], decoded[9, 30, 3]], [*COLOUR, 255, 0], atol=4)


@pytest.mark.parametrize(("fps", "count"), [(24, 12), (100, 6)])
def test_a_gif_keeps_its_length_and_its_colours(tmp_path, fps, count):
    gif = Image.open(replace(video(range(12), fps=Fraction(fps)), describe=RECORD.copy).save(tmp_path / "a.gif"))
    assert (json.loads(gif.info["comment"]), gif.info["loop"], gif.n_frames) == (RECORD, 0, count)
    assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 12000 / fps
    gif.seek(count - 1)
    np.testing.assert_allclose(np.asarray(gif.convert("RGB"))[[4, 20], [4, 28]], [COLOUR, [220] * 3], atol=2)


def test_mp4_and_png_record_how_they_were_made_and_only_png_takes_alpha(tmp_path):
    described = replace(video(), describe=RECORD.copy)
    with av.open(str(described.save(tmp_path / "a.mp4"))) as container:
        assert json.loads(container.metadata["comment"]) == RECORD
    assert json.loads(Image.open(described.save(tmp_path / "frames") / "00001.png").info["Comment"]) == RECORD
    with pytest.raises(MeshreelError, match="no alpha"):
        replace(video(fail_at=0), transparent=True).save(tmp_path / "a.mp4")
