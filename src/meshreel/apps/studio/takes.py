"""The library of takes."""

import time
from functools import lru_cache
from pathlib import Path

import av
from PIL import Image

from meshreel.apps.studio.library import Library
from meshreel.apps.studio.records import TakeRecord
from meshreel.errors import MeshreelError
from meshreel.io.encoders import FORMATS, Codec
from meshreel.io.files import writing

# Browsers play these. The second holds alpha.
OPAQUE, WITH_ALPHA = ".mp4", ".webm"


class Takes(Library[TakeRecord]):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, TakeRecord, (OPAQUE, WITH_ALPHA), lambda _: TakeRecord(scene="", is_damaged=True))

    def add(self, name: str, video: Path, take: TakeRecord) -> None:
        self.write(name, take.but(created=time.time()))
        with writing(self.folder):
            video.replace(self.folder / f"{name}{video.suffix}")


@lru_cache(8)
def video_facts(path: Path) -> dict[str, float]:
    try:
        with _opened(path) as container:
            stream = container.streams.video[0]
            rate = stream.guessed_rate or 1
            count = stream.frames or sum(1 for packet in container.demux(stream) if packet.size)
            codec = stream.codec_context
            return {"fps": float(rate), "count": count, "width": codec.width, "height": codec.height}
    except (av.FFmpegError, IndexError) as error:
        raise MeshreelError("Its video is damaged.") from error


def video_frame(path: Path, index: int) -> Image.Image:
    try:
        with _opened(path) as container:
            time = (index - 0.5) / video_facts(path)["fps"]
            container.seek(max(0, int(time * av.time_base)))
            for frame in container.decode(video=0):
                if (frame.time or 0) >= time:
                    return frame.to_image()
    except (av.FFmpegError, IndexError) as error:
        raise MeshreelError("Its video is damaged.") from error
    raise MeshreelError("The take has no such frame.")


def _opened(path: Path) -> av.container.InputContainer:
    """In the format of its ending alone: a playlist under that name could lead to other files."""
    codec = FORMATS[path.suffix]
    assert isinstance(codec, Codec)
    return av.open(str(path), "r", format=codec.container)
