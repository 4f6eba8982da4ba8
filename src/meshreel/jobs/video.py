"""A stream of frames, and the files that it can become."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray
from PIL import Image

from meshreel.errors import MeshreelError
from meshreel.jobs.files import replacing, staging

log = logging.getLogger(__name__)

Pixels = NDArray[np.uint8]  # [H, W, 3], sRGB
BT709 = 1  # in the code points of ITU-T H.273, for primaries, transfer and matrix alike


@dataclass(frozen=True, eq=False)
class Video:
    """Frames are made as they are asked for and are not kept, so each pass over a video makes them again."""

    numbers: Sequence[int]
    fps: Fraction
    make_frames: Callable[[], Iterator[Pixels]]

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Pixels]:
        return self.make_frames()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write an `.mp4`, or one PNG per frame into a path that ends in a slash. A failure harms no old file."""
        target = Path(path).expanduser()
        # A Path cannot end in a slash, so one without an ending is a folder.
        if os.fspath(path).endswith(("/", os.sep)) or not (target.suffix or isinstance(path, str)):
            self._save_pngs(target)
        elif target.suffix.lower() == ".mp4":
            with replacing(target) as partial:
                self._save_mp4(partial)
        else:
            raise MeshreelError(f"Cannot write {path}: end it in .mp4 for a video, or in / for a folder of PNG frames.")
        return target

    def _save_pngs(self, folder: Path) -> None:
        with staging(folder, folder) as aside:
            for number, pixels in zip(self.numbers, self, strict=True):
                Image.fromarray(pixels).save(aside / f"{number:05}.png", compress_level=3)
        others = sum(int(path.stem) not in self.numbers for path in folder.glob("*.png") if path.stem.isdecimal())
        if others:
            log.warning("%s also holds %d other numbered frames, which were left as they are.", folder, others)

    def _save_mp4(self, path: Path) -> None:
        with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
            stream = container.add_stream("libx264", rate=self.fps, options={"crf": "16"})
            codec = stream.codec_context
            codec.pix_fmt, codec.color_range = "yuv420p", ColorRange.MPEG
            codec.colorspace = codec.color_primaries = codec.color_trc = BT709
            for index, pixels in enumerate(self):
                height, width = pixels.shape[:2]
                if index == 0:
                    codec.width, codec.height = width + width % 2, height + height % 2
                    if width % 2 or height % 2:
                        log.warning(
                            "H.264 needs even sides, so the video is padded to %dx%d.", codec.width, codec.height
                        )
                frame = av.VideoFrame.from_ndarray(
                    np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge"), "rgb24"
                )
                frame = frame.reformat(
                    format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
                )
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
