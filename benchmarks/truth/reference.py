"""A shot's folder: its scene files, its true frames and its subject masks, made by Blender on first use."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.truth.facts import FRAMES, SHOTS, SIZE, SUBJECT, Facts
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, rasterise
from meshreel.geometry.probes import read_cells
from meshreel.io.scenes.load import load_scene
from meshreel.io.scenes.subprocesses import find_blender
from meshreel.io.video import Pixels
from meshreel.scene.shot import Shot, make_shot

# Outside Blender itself, bmesh and mathutils exist only once bpy is imported.
_SCRIPT = (
    "import bpy, pathlib, sys; sys.path.append(sys.argv[-2]); "
    "from benchmarks.truth.blender.{} import {} as write; write(pathlib.Path(sys.argv[-1]))"
)


@dataclass(frozen=True)
class Reference:
    folder: Path

    @property
    def facts(self) -> Facts:
        return SHOTS[self.folder.name]

    @property
    def is_rendered(self) -> bool:
        return (self.folder / "facts.json").exists()

    @cached_property
    def shot(self) -> Shot:
        return make_shot(load_scene(self.folder / "scene.glb"), size=SIZE)

    @cached_property
    def frames(self) -> dict[int, Pixels]:
        return read_frames(self.folder / "frames", range(FRAMES))

    @cached_property
    def subject(self) -> dict[int, NDArray[np.bool_]]:  # [H, W] each: the pixels that it touches
        return {number: mask > 0 for number, mask in read_frames(self.folder / "subject", range(FRAMES)).items()}

    def gbuffer(self, number: int) -> GBuffer:
        return rasterise(self.shot.viewpoint(number), SIZE)

    def render(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        run_in_blender("render", "write_shot", self.folder)
        write_frames(self.folder / "subject", {number: self._subject_mask(number) for number in range(FRAMES)})
        (self.folder / "facts.json").write_text(json.dumps(asdict(self.facts), indent=2))

    def _subject_mask(self, number: int) -> Pixels:  # [H, W]
        objects = self.shot.scene.objects
        is_subject = np.repeat([o.name.startswith(SUBJECT) for o in objects], [len(o.faces) for o in objects])
        faces = read_cells(self.gbuffer(number))[0].numpy()
        return to_pixels(resolve(is_subject[faces] & (faces >= 0)))


def run_in_blender(module: str, function: str, folder: Path) -> None:
    """Calls a function of the `blender` package with the folder."""
    program = find_blender()
    script = _SCRIPT.format(module, function)
    is_python = Path(program).name.lower().startswith("python")
    flags = ["-c", script] if is_python else ["-b", "--python-exit-code", "1", "--python-expr", script, "--"]
    subprocess.run(
        [program, *flags, Path(__file__).parents[2], folder.absolute()], check=True, stdout=subprocess.DEVNULL
    )


def resolve(samples: NDArray[Any]) -> NDArray[np.float32]:  # [2H, 2W, ...] -> [H, W, ...]
    parts = [samples[y::SUPERSAMPLING, x::SUPERSAMPLING] for y, x in np.ndindex(SUPERSAMPLING, SUPERSAMPLING)]
    return np.mean(parts, axis=0, dtype=np.float32)


def to_pixels(image: NDArray[np.floating]) -> Pixels:
    return (image.clip(0, 1) * 255).round().astype(np.uint8)


def read_frames(folder: Path, numbers: Iterable[int]) -> dict[int, Pixels]:
    return {number: np.asarray(Image.open(folder / f"{number:05}.png")) for number in numbers}


def write_frames(folder: Path, frames: dict[int, Pixels]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in frames.items():
        Image.fromarray(pixels).save(folder / f"{number:05}.png", compress_level=1)
