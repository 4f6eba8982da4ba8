"""Frames into the files that a compositor takes. Each carries a record of how it was made, as a comment."""

import io
import logging
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from PIL import GifImagePlugin, Image, PngImagePlugin

from meshreel.io.audio import Audio, AudioWriter
from meshreel.scene.frame import Pixels as Pixels

log = logging.getLogger(__name__)

BT709 = 1  # in the code points of ITU-T H.273, for primaries, transfer and matrix alike
# Browsers slow down any GIF frame that is shorter than this, in hundredths of a second.
SHORTEST_GIF_DELAY = 2
_PNG_HEADER_BYTES = 33
# By the bytes of a value, and the channels.
_LAYOUTS = {(1, 3): "rgb24", (1, 4): "rgba", (2, 3): "rgb48le", (2, 4): "rgba64le"}


@dataclass(frozen=True)
class Codec:
    container: str
    name: str
    options: Mapping[str, str]
    opaque: str  # pixel formats
    transparent: str | None
    audio: str  # its codec
    is_deep: bool = False  # it has more than 8 bits

    def write(
        self, path: Path, frames: Iterable[Pixels], fps: Fraction, comment: str, audio: Audio | None = None
    ) -> None:
        flags = {} if self.container == "webm" else {"movflags": "+faststart"}
        with av.open(str(path), "w", format=self.container, options=flags) as container:
            container.metadata["comment"] = comment
            stream: Any = container.add_stream(self.name, rate=fps, options=dict(self.options))
            sound = audio and AudioWriter(audio, container, self.audio)
            codec = stream.codec_context
            codec.color_range, codec.thread_type = ColorRange.MPEG, "AUTO"
            codec.colorspace = codec.color_primaries = codec.color_trc = BT709
            for index, pixels in enumerate(frames):
                height, width, channels = pixels.shape
                padding = (height % 2, width % 2) if self.name == "libx264" else (0, 0)
                if index == 0:
                    codec.pix_fmt = self.transparent if channels == 4 else self.opaque
                    codec.height, codec.width = height + padding[0], width + padding[1]
                    if any(padding):
                        log.warning(
                            "H.264 needs even sides, so the video is padded to %dx%d.", codec.width, codec.height
                        )
                frame = _video_frame(np.pad(pixels, ((0, padding[0]), (0, padding[1]), (0, 0)), "edge"))
                frame = frame.reformat(
                    format=codec.pix_fmt, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
                )
                container.mux(stream.encode(frame))
                if sound:
                    sound.write_until((index + 1) / fps)
            container.mux(stream.encode())
            if sound:
                sound.close()


class Gif:
    """Written with Pillow, since FFmpeg drops the comment and keeps delays that are too short for browsers."""

    transparent = audio = None
    is_deep = False

    def write(
        self, path: Path, frames: Iterable[Pixels], fps: Fraction, comment: str, audio: Audio | None = None
    ) -> None:
        """One palette for the whole clip, and no dithering: either would flicker. Frames wait on disk for it."""
        with tempfile.TemporaryFile(dir=path.parent) as spool, path.open("wb") as file:
            count = 0
            for pixels in frames:
                spool.write((pixels >> 8 if pixels.dtype == np.uint16 else pixels).astype(np.uint8).tobytes())
                count, shape = count + 1, pixels.shape

            def frame(index: int) -> Pixels:
                spool.seek(index * int(np.prod(shape)))
                return np.frombuffer(spool.read(int(np.prod(shape))), np.uint8).reshape(shape)

            stride = max(1, shape[1] // 128)
            samples = [frame(i)[::stride, ::stride] for i in range(0, count, max(1, count // 32))]
            palette, shown_until = Image.fromarray(np.vstack(samples)).quantize(256, Image.Quantize.MAXCOVERAGE, 1), 0
            for index in range(count):
                image = Image.fromarray(frame(index)).quantize(palette=palette, dither=Image.Dither.NONE)
                if index == 0:
                    file.writelines(GifImagePlugin.getheader(image, info={"loop": 0, "comment": comment})[0])
                delay = round(100 * (index + 1) / fps) - shown_until
                if delay >= SHORTEST_GIF_DELAY or index == count - 1:
                    file.writelines(GifImagePlugin.getdata(image, duration=10 * max(delay, SHORTEST_GIF_DELAY)))
                    shown_until += delay
            file.write(b";")


_VP9 = {"crf": "18", "b": "0", "cpu-used": "5", "row-mt": "1", "auto-alt-ref": "0"}
FORMATS: dict[str, Codec | Gif] = {
    ".mp4": Codec("mp4", "libx264", {"crf": "16"}, "yuv420p", None, "aac"),
    ".webm": Codec("webm", "libvpx-vp9", _VP9, "yuv420p", "yuva420p", "libopus"),
    ".mov": Codec(
        "mov",
        "prores_ks",
        {"profile": "4444", "vendor": "apl0"},
        "yuv444p10le",
        "yuva444p10le",
        "pcm_s24le",
        is_deep=True,
    ),
    ".gif": Gif(),
}


def png_bytes(pixels: Pixels, comment: str) -> bytes:
    """Pillow cannot write colour in 16 bits, so FFmpeg encodes, and Pillow adds the comment."""
    frame = _video_frame(pixels)
    codec = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name.replace("le", "be")
    codec.sample_aspect_ratio = Fraction(1)
    codec.options, codec.thread_count = {"compression_level": "2", "pred": "up"}, 1
    data, file = b"".join(map(bytes, [*codec.encode(frame), *codec.encode()])), io.BytesIO()
    PngImagePlugin.putchunk(file, b"tEXt", b"Comment\0" + comment.encode("ascii"))
    return data[:_PNG_HEADER_BYTES] + file.getvalue() + data[_PNG_HEADER_BYTES:]


def png_pixels(data: bytes) -> Pixels:
    """Of `png_bytes`."""
    codec: Any = av.CodecContext.create("png", "r")
    frame = (codec.decode(av.Packet(data)) + codec.decode())[0]
    pixels: Pixels = frame.to_ndarray()
    return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))


def _video_frame(pixels: Pixels) -> av.VideoFrame:
    layout = _LAYOUTS[pixels.itemsize, pixels.shape[2]]
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)
