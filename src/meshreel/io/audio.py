"""A sound track, cut to the frames of a video."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.errors import MeshreelError, errors_of
from meshreel.io.scenes.files import check_file

log = logging.getLogger(__name__)

# Others, such as playlists, would have FFmpeg open further files and addresses.
CONTAINERS = "wav,w64,aiff,caf,flac,mp3,aac,ogg,mov,matroska,avi,mxf"
RATE = 48_000
# By their number of channels: those that AAC, Opus and PCM all know.
LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
Samples = NDArray[np.float32]  # [channels, N]


@dataclass(frozen=True)
class Audio:
    path: Path
    channels: int
    start: Fraction  # the first frame's time in the track

    def blocks(self) -> Iterator[Samples]:
        """From `start` on. Decoding from the track's beginning makes the cut exact in every format."""
        skipped = round(self.start * RATE)
        for block in _decoded(self.path):
            if skipped < block.shape[1]:
                yield block[:, max(skipped, 0) :]
            skipped -= block.shape[1]


class AudioWriter:
    """Keeps a stream of a container in step with its video. Past the track's end it is silent."""

    def __init__(self, audio: Audio, container: Any, codec: str) -> None:
        self._container = container
        self._layout = LAYOUTS[audio.channels - 1]
        self._stream = container.add_stream(codec, rate=RATE, layout=self._layout)
        self._stream.cctx.bit_rate = 96_000 * audio.channels
        self._blocks = audio.blocks()
        self._silence = np.zeros((audio.channels, RATE // 10), np.float32)
        self._held = self._silence[:, :0]
        self._written = 0

    def write_until(self, time: Fraction) -> None:
        while (wanted := round(time * RATE) - self._written) > 0:
            if not self._held.size:
                self._held = next(self._blocks, self._silence)
            block, self._held = np.split(self._held, [wanted], axis=1)
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "fltp", self._layout)
            frame.sample_rate = RATE
            frame.time_base = Fraction(1, RATE)
            frame.pts = self._written
            self._container.mux(self._stream.encode(frame))
            self._written += block.shape[1]

    def close(self) -> None:
        self._container.mux(self._stream.encode())


def read_audio(name: str, numbers: range, fps: Fraction) -> Audio:
    """For these frames of a shot, counted from 0. Decodes all that they need, so that no render stops for it."""
    path = Path(name).expanduser().absolute()
    if numbers.step != 1:
        raise MeshreelError("--audio needs frames that follow one another. Leave out the range's step.")
    needed = round(numbers.stop / fps * RATE)
    count = channels = 0
    for block in _decoded(path):
        channels = len(block)
        count += block.shape[1]
        if count >= needed:
            break
    if not count:
        raise MeshreelError(f"{path}: It has no sound. Give --audio a WAV, FLAC, MP3 or AAC file.")
    if needed - count > RATE / fps:
        log.warning(
            "%s ends after %.2f s of the shot's %.2f s. The rest is silent.", path.name, count / RATE, needed / RATE
        )
    return Audio(path, channels, numbers.start / fps)


def _decoded(path: Path) -> Iterator[Samples]:
    with errors_of(path):
        check_file(path)
        try:
            with path.open("rb") as file, av.open(file, "r", options={"format_whitelist": CONTAINERS}) as container:
                if not container.streams.audio:
                    return
                stream = container.streams.audio[0]
                if not 0 < (count := stream.cctx.channels) <= limits.AUDIO_CHANNELS:
                    raise MeshreelError(
                        f"It has {count} channels, and the limit is {limits.AUDIO_CHANNELS}. Mix it down."
                    )
                resampler = av.AudioResampler("fltp", LAYOUTS[count - 1], RATE)
                for frame in itertools.chain(container.decode(stream), [None]):
                    yield from (
                        np.asarray(resampled.to_ndarray(), np.float32) for resampled in resampler.resample(frame)
                    )
        except (av.FFmpegError, ValueError) as error:
            raise MeshreelError("It is not sound, or is damaged. Save it as WAV, FLAC, MP3 or AAC.") from error
