"""One shot rebuilt from its keys by each method. The others' results are kept on disk, and meshreel's are made anew."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import meshreel
from benchmarks.truth import ebsynth
from benchmarks.truth.baselines import cross_fade, reproject
from benchmarks.truth.facts import FRAMES, RELIT_FRAMES, SIZE
from benchmarks.truth.metrics import Scores, averaged, score
from benchmarks.truth.reference import Reference, read_frames, write_frames
from meshreel.io.video import Pixels
from meshreel.scene.scene import Scene
from meshreel.texturing.look import Look

# EbSynth is slow, so it makes only two neighbours, which lie as far from a key as the average frame does.
EBSYNTH_FRAMES = (3, 4)

Made = tuple[dict[int, Pixels], float]  # frames, and the processor seconds that they took


@dataclass(frozen=True)
class Result:
    folder: Path  # of its frames
    scores: Scores
    seconds: float  # of processor time, for each frame between keys


@dataclass(frozen=True)
class Trial:
    reference: Reference
    spacing: int

    @property
    def between(self) -> list[int]:
        return [number for number in range(FRAMES) if number % self.spacing]

    @property
    def keys(self) -> dict[int, Pixels]:
        return {number: self.reference.frames[number] for number in range(0, FRAMES, self.spacing)}

    @property
    def folder(self) -> Path:
        return self.reference.folder / f"every-{self.spacing}"

    @cached_property
    def keys_folder(self) -> str:
        write_frames(self.folder / "keys", self.keys)
        return str(self.folder / "keys")

    def cross_fade(self) -> Result:
        cuts = self.reference.facts.cuts
        return self._kept(
            "cross-fade", lambda: _timed(lambda: {n: cross_fade(self.keys, n, cuts) for n in self.between})
        )

    def reprojection(self) -> Result:
        cuts = self.reference.facts.cuts
        return self._kept(
            "reprojection", lambda: _timed(lambda: reproject(self.reference.shot, self.keys, self.between, cuts))
        )

    def ebsynth(self, program: Path | None) -> Result | None:
        """Without the program, what an earlier run kept."""
        if program is None:
            return self._read("ebsynth")
        return self._kept("ebsynth", lambda: ebsynth.synthesise(program, self.reference, self.keys, EBSYNTH_FRAMES))

    def meshreel(self, scene: Scene) -> Result:
        """Its time is that of the whole render, with reading the keys and fitting the light."""
        keys = self.keys_folder
        frames, seconds = _timed(lambda: dict(enumerate(meshreel.render(scene, keys=keys, size=SIZE))))
        name = f"meshreel-{scene.name.rpartition('.')[2]}"
        return self._scored(name, ({number: frames[number][..., :3] for number in self.between}, seconds))

    @cached_property
    def look(self) -> Look:
        return meshreel.make_look(self.reference.shot.scene, keys=self.keys_folder, size=SIZE)

    def sun_error(self) -> float | None:
        """In degrees, of the look's brightest sun. None if the shot has no sun, and 180 if the look has none."""
        if (truth := self.reference.facts.sun) is None:
            return None
        lights = self.look.lights
        suns = [light for light in lights.direct if light.kind == "sun"] if lights else []
        if not suns:
            return 180
        angle, height = np.radians([truth.angle, truth.height])
        towards = math.sin(angle) * math.cos(height), math.sin(height), math.cos(angle) * math.cos(height)
        brightest = max(suns, key=lambda light: sum(light.colour))
        return math.degrees(math.acos(np.clip(-np.dot(brightest.direction, towards), -1, 1)))

    def relighting(self) -> tuple[float, float] | None:
        """PSNR of the look's frames against Cycles' under another sun: as it is, and given that sun."""
        if (sun := self.reference.facts.relit) is None:
            return None
        return self._against_relit("auto"), self._against_relit(f"{sun.angle},{sun.height}")

    def _against_relit(self, light: str) -> float:
        reference = self.reference
        video = meshreel.render(reference.shot.scene, look=self.look, light=light, size=SIZE, frames=RELIT_FRAMES)
        frames = {number: pixels[..., :3] for number, pixels in zip(RELIT_FRAMES, video, strict=True)}
        write_frames(self.folder / f"look-{light}", frames)
        truth = read_frames(reference.folder / "relit", RELIT_FRAMES)
        return averaged(score(frames, truth, reference.subject), RELIT_FRAMES)["PSNR"]

    def _kept(self, name: str, make: Callable[[], Made]) -> Result:
        return self._read(name) or self._scored(name, make())

    def _read(self, name: str) -> Result | None:
        if not (path := self.folder / name / "scores.json").exists():
            return None
        scores, seconds = json.loads(path.read_text())
        return Result(path.parent, {int(number): values for number, values in scores.items()}, seconds)

    def _scored(self, name: str, made: Made) -> Result:
        frames, seconds = made
        scores = score(frames, self.reference.frames, self.reference.subject, self.reference.facts.cuts)
        result = Result(self.folder / name, scores, seconds / len(frames))
        write_frames(result.folder, frames)
        (result.folder / "scores.json").write_text(json.dumps([scores, result.seconds]))
        return result


def _timed(make: Callable[[], dict[int, Pixels]]) -> Made:
    start = time.process_time()
    return make(), time.process_time() - start
