"""A take, rendered again in a format for compositing or grading. Several files come as one ZIP archive."""

import shutil
import zipfile
from pathlib import Path
from typing import Literal

from meshreel.errors import MeshreelError
from meshreel.io.files import replacing, writing

FormatName = Literal["EXR", "PNG", "ProRes"]
# How an output's name ends, by the format's name.
FORMATS: dict[FormatName, str] = {"EXR": ".####.exr", "PNG": ".####.png", "ProRes": ".mov"}


class Exports:
    """A take has one file for each format, which the next export in that format replaces."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, take: str, format_name: str, made: Path) -> None:
        """`made` is a folder of what the render wrote."""
        files = sorted(path for path in made.iterdir() if path.is_file() and not path.name.startswith("."))
        target = self._folder / take / f"{format_name}{files[0].suffix if len(files) == 1 else '.zip'}"
        with replacing(target) as partial:
            if len(files) == 1:
                files[0].replace(partial)
            else:
                with zipfile.ZipFile(partial, "w") as archive:
                    for file in files:
                        archive.write(file, file.name)
        with writing(target):
            for older in set(target.parent.glob(f"{format_name}.*")) - {target}:
                older.unlink()

    def of(self, take: str) -> dict[str, Path]:
        """By format."""
        return {path.stem: path for path in sorted((self._folder / take).glob("*.*")) if path.stem in FORMATS}

    def file(self, take: str, format_name: str) -> Path:
        if (path := self.of(take).get(format_name)) is None:
            raise MeshreelError("That take has no such export.")
        return path

    def remove(self, take: str) -> None:
        shutil.rmtree(self._folder / take, ignore_errors=True)
