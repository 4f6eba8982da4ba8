"""One output of a render, its picture or a pass: made in the journal, and moved into place when all is done."""

import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

from meshreel.errors import MeshreelError
from meshreel.io.audio import Audio
from meshreel.io.encoders import png_bytes
from meshreel.io.exr import exr_bytes
from meshreel.io.files import check_name, check_not_input, file_identity, writing
from meshreel.io.journal import Journal
from meshreel.io.outputs import EXR, FOLDER_DIGITS, PNG, Output, Pictures, VideoFile
from meshreel.io.records import check_keeps_frames, read_record
from meshreel.scene.frame import Frame, Pixels

log = logging.getLogger(__name__)

Record = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Track:
    name: str
    output: Output
    picture: Callable[[Frame], Pixels] | None  # None for an EXR, which takes all channels
    label: str = ""  # the name of a pass
    notes: Callable[[], Record] = dict  # what a pass adds to the record
    attributes: Record = field(default_factory=dict)  # of an EXR
    audio: Audio | None = None

    def kept_name(self, number: int) -> str:
        """In the journal."""
        return f"{self.label}{number:0{FOLDER_DIGITS}}{PNG if self.picture else EXR}"

    def check(self, numbers: Sequence[int], inputs: Sequence[Path]) -> None:
        output = self.output
        with writing(output.path):
            check_name(output.path)
            if isinstance(output, VideoFile) or output.digits is None:
                replaced = [output.path]
            else:
                replaced = [path for number, path in output.existing().items() if number in numbers]
            if folder := next((path for path in replaced if path.is_dir()), None):
                raise MeshreelError(f"Cannot write {folder}: it is a folder.")
            if output.folder.exists() and not output.folder.is_dir():
                raise NotADirectoryError
        read = set(map(file_identity, inputs))
        for path in replaced:
            if file_identity(path) in read:
                check_not_input(path, inputs)

    def check_keeps_frames(self, record: Record, numbers: Sequence[int]) -> None:
        if isinstance(self.output, VideoFile):
            check_keeps_frames(self.output.path, json.loads(self._comment(record)), numbers)

    def write(
        self,
        frames: Iterable[Frame],
        journal: Journal,
        numbers: Sequence[int],
        done: int,  # the journal has this many of them, and `frames` are the rest
        fps: Fraction,
        record: Record,
        *,
        keeps_frames: bool,
    ) -> None:
        comment = self._comment(record)
        fresh = zip(map(self.kept_name, numbers[done:]), frames, strict=True)
        if self.picture is None:
            for name, frame in fresh:
                journal.write(name, exr_bytes(frame, {"comments": comment, "framesPerSecond": fps, **self.attributes}))
            return

        def pictures(picture: Callable[[Frame], Pixels]) -> Iterator[Pixels]:
            for name, frame in fresh:
                pixels = picture(frame)
                if keeps_frames or isinstance(self.output, Pictures):
                    journal.write(name, png_bytes(pixels, comment))
                yield pixels

        if isinstance(self.output, VideoFile):
            kept = (journal.pixels(self.kept_name(number)) for number in numbers[:done])
            whole = itertools.chain(kept, pictures(self.picture))
            self.output.encoder.write(self._video_in(journal), whole, fps, comment, self.audio)
        else:
            sum(1 for _ in pictures(self.picture))

    def place(self, journal: Journal, numbers: Sequence[int], inputs: Sequence[Path], whole: Record | None) -> None:
        """`whole` is the record of a render of all frames. Its older frames past the end would play on, so they go."""
        output = self.output
        if isinstance(output, VideoFile):
            self._video_in(journal).replace(output.path.resolve())
            return
        output.folder.mkdir(exist_ok=True)
        for number in numbers:
            (journal.folder / self.kept_name(number)).replace(output.file(number))
        read = set(map(file_identity, inputs))
        left = 0
        for path in (path for number, path in output.existing().items() if number not in numbers):
            old = whole and read_record(path)
            if whole and old and _first_frame(old) == _first_frame(whole) and file_identity(path) not in read:
                path.unlink()
            else:
                left += 1
        if left:
            log.warning("%s also holds %d other numbered frames, which were left as they are.", output.folder, left)

    def _comment(self, record: Record) -> str:
        return json.dumps({**record, **self.notes()})

    def _video_in(self, journal: Journal) -> Path:
        return journal.folder / f"{self.label}video"


def _first_frame(record: Record) -> object:
    return record.get("settings", {}).get("first_frame")
