"""What a video has beyond 8-bit pictures, and how each kind of output takes it."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from meshreel.config.finish import Finish, Lens
from meshreel.config.kinds import RENDER_PASSES
from meshreel.config.options import Settings
from meshreel.errors import MeshreelError
from meshreel.io.audio import Audio, read_audio
from meshreel.io.numbering import selected
from meshreel.io.outputs import EXR, Output, Pictures, VideoFile, companion, output_of
from meshreel.io.tracks import Track
from meshreel.scene.cryptomatte import matte_attributes
from meshreel.scene.frame import Channel, Frame, Pixels
from meshreel.scene.lens import announce, lens_of
from meshreel.scene.shot import Shot

# What "all" means. An EXR has Cryptomattes for a mask, and other formats have no place for vectors or IDs.
EXR_PASSES = tuple(name for name in RENDER_PASSES if name != "mask")
PICTURE_PASSES = ("depth", "normal", "uv", "mask", "shadow")


@dataclass(frozen=True, eq=False)
class Delivery:
    frames: Callable[[Finish], Iterator[Frame]] | None = None
    shot: Shot | None = None
    passes: tuple[str, ...] = ()
    bits: int | None = None
    audio: Audio | None = None
    lens: Lens | None = None

    @staticmethod
    def of(shot: Shot, settings: Settings, frames: Callable[[Finish], Iterator[Frame]]) -> "Delivery":
        audio = read_audio(settings.audio, selected(shot, settings), shot.fps) if settings.audio else None
        lens = lens_of(shot, settings)
        announce(lens)
        return Delivery(frames, shot, settings.passes or (), settings.bit_depth, audio, lens)

    def pictures(self) -> Iterator[Pixels]:
        assert self.frames
        return (frame.colour for frame in self.frames(Finish(lens=self.lens)))

    @property
    def exr_finish(self) -> Finish:
        return Finish(is_float=True, passes=frozenset(self._named(EXR_PASSES)), lens=self.lens)

    def tracks(
        self, name: str | os.PathLike[str], frame_count: int, is_transparent: bool
    ) -> tuple[list[Track], Finish]:
        """The picture's is first. The frames that they take have that finish."""
        output = output_of(name, frame_count)
        self._check_fits(output, is_transparent)
        if isinstance(output, Pictures) and output.suffix == EXR:
            has_mattes = "cryptomatte" in self.exr_finish.passes
            attributes = matte_attributes(self.shot.scene.objects) if self.shot and has_mattes else {}
            return [Track(os.fspath(name), output, None, attributes=attributes)], self.exr_finish
        labels = self._named(PICTURE_PASSES)
        if lacking := [label for label in labels if label not in PICTURE_PASSES]:
            raise MeshreelError(f"Cannot write {name}: it has no place for {lacking[0]}. End it in ####.exr.")
        tracks = [Track(os.fspath(name), output, self._picture, audio=self.audio)]
        if not labels:
            return tracks, Finish(is_float=self.bits == 16, lens=self.lens)
        from meshreel.geometry.passes import pass_notes, pass_picture, passes_for

        assert self.shot
        for label in labels:
            beside = companion(name, label)
            notes = partial(pass_notes, self.shot, label)
            tracks.append(
                Track(
                    beside,
                    output_of(beside, frame_count),
                    partial(_of_passes, pass_picture(self.shot, label)),
                    label,
                    notes,
                )
            )
        return tracks, Finish(is_float=self.bits == 16, passes=passes_for(labels), lens=self.lens)

    def _named(self, everything: tuple[str, ...]) -> list[str]:
        names = (each for name in self.passes for each in (everything if name == "all" else [name]))
        return [name for name in dict.fromkeys(names) if name != "clay"]

    def _picture(self, frame: Frame) -> Pixels:
        """Pixels stay as they are, since they may be a pass."""
        return frame.pixels(self.bits or 8) if frame.is_float else frame.colour

    def _check_fits(self, output: Output, is_transparent: bool) -> None:
        encoder = output.encoder if isinstance(output, VideoFile) else None
        if encoder and is_transparent and not encoder.transparent:
            cause = "that format has no alpha. End it in .webm, .mov, ####.png, ####.exr or /"
        elif encoder and self.bits == 16 and not encoder.is_deep:
            cause = "that format has 8 bits. Leave out --bit-depth, or end it in .mov, ####.png or /"
        elif self.audio and not (encoder and encoder.audio):
            cause = "that format has no sound. Leave out --audio, or end it in .mp4, .mov or .webm"
        else:
            return
        raise MeshreelError(f"Cannot write {output.path}: {cause}.")


def _of_passes(picture: Callable[[Mapping[str, Channel]], Pixels], frame: Frame) -> Pixels:
    return picture(frame.passes)
