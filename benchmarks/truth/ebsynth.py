"""Runs EbSynth (github.com/jamriska/ebsynth) with guides from the geometry, from the key on either side of a frame."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image

from benchmarks.truth.baselines import cross_fade, time_weights, view_directions
from benchmarks.truth.reference import Reference, resolve, to_pixels
from meshreel.geometry.passes import pass_frames
from meshreel.geometry.probes import read_cells
from meshreel.io.video import Pixels

# The best of those tried. Clay is left out: with no lights in the file it says what the normals do.
WEIGHTS = {"position": 600, "ripples": 100, "normal": 10, "masks": 100}
OPTIONS = ("-patchsize", "3", "-uniformity", "0")
# Eight bits of position do not tell neighbouring pixels apart, so a second guide repeats every so many metres.
RIPPLE = 0.8
# The background counts as a sphere of this radius.
SKY = 6.0


def synthesise(
    program: Path,
    reference: Reference,
    keys: Mapping[int, Pixels],
    numbers: Sequence[int],
) -> tuple[dict[int, Pixels], float]:
    """Also gives the processor seconds of the program alone, without the making of its guides."""
    cuts = reference.facts.cuts
    neighbours = {number: time_weights(keys, number, cuts) for number in numbers}
    frames = {}
    with TemporaryDirectory() as name:
        folder = Path(name)
        for number in set(numbers).union(*neighbours.values()):
            for guide, pixels in _guides(reference, number).items():
                Image.fromarray(pixels).save(folder / f"{guide}{number}.png")
        start = _children_seconds()
        for number in numbers:
            results = {}
            for key in neighbours[number]:
                Image.fromarray(keys[key]).save(folder / "style.png")
                command = [str(program.absolute()), "-style", "style.png", "-output", "output.png", "-backend", "cpu"]
                for guide, weight in WEIGHTS.items():
                    command += ["-guide", f"{guide}{key}.png", f"{guide}{number}.png", "-weight", str(weight)]
                subprocess.run([*command, *OPTIONS], cwd=folder, check=True, stdout=subprocess.DEVNULL)
                results[key] = np.asarray(Image.open(folder / "output.png").convert("RGB"))
            frames[number] = cross_fade(results, number, cuts)
    return frames, _children_seconds() - start


def _guides(reference: Reference, number: int) -> dict[str, Pixels]:
    """A point's position is where it lies in the first frame."""
    gbuffer = reference.gbuffer(number)
    faces, weights = (array.numpy() for array in read_cells(gbuffer)[:2])
    scene = reference.shot.scene
    positions = np.einsum("hwc,hwcx->hwx", weights, scene.vertices(0).astype(np.float32)[scene.faces][faces])
    directions = view_directions(gbuffer.camera, ((np.argwhere(faces < 0) + 0.5) / faces.shape)[:, ::-1])
    positions[faces < 0] = SKY * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    normal = next(pass_frames(reference.shot, [number], gbuffer.size, "normal"))
    return {
        "position": to_pixels(resolve(0.5 + np.arctan(positions / 2) / np.pi)),
        "ripples": to_pixels(resolve(np.abs(2 * (positions / RIPPLE % 1) - 1))),
        "normal": to_pixels(normal / 65535),
        "masks": to_pixels(resolve(faces >= 0) / 2 + reference.subject[number] / 2),
    }


def _children_seconds() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system
