"""What keys give without meshreel: a cross-fade, and plain reprojection along the surface."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from benchmarks.truth.reference import resolve, to_pixels
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, rasterise
from meshreel.geometry.probes import Probes, project_probes, read_cells
from meshreel.io.video import Pixels
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.camera import Camera
from meshreel.scene.shot import Shot

# A pixel whose samples' depths differ by more than this share holds several surfaces.
DEPTH_EDGE = 0.02
# The weight of a key's pixels at and beside a depth edge, where another surface's colour is mixed in.
EDGE_WEIGHT = 0.1


def usable_keys(keys: Iterable[int], number: int, cuts: Collection[int]) -> list[int]:
    """Those on the frame's side of every cut, the nearest first."""
    usable = [key for key in keys if all((key < cut) == (number < cut) for cut in cuts)]
    return sorted(usable, key=lambda key: abs(key - number))


def time_weights(keys: Iterable[int], number: int, cuts: Collection[int]) -> dict[int, float]:
    """Of the usable key on either side of a frame that is no key. They sum to 1."""
    nearest = {key > number: key for key in reversed(usable_keys(keys, number, cuts))}.values()
    total = sum(1 / abs(key - number) for key in nearest)
    return {key: 1 / abs(key - number) / total for key in nearest}


def cross_fade(keys: Mapping[int, Pixels], number: int, cuts: Collection[int] = ()) -> Pixels:
    return to_pixels(np.sum([keys[key] * weight / 255 for key, weight in time_weights(keys, number, cuts).items()], 0))


def reproject(
    shot: Shot, keys: Mapping[int, Pixels], numbers: Sequence[int], cuts: Collection[int] = ()
) -> dict[int, Pixels]:
    """From the neighbouring keys that see a point, or else the nearest key that does, or else the nearest pixel."""
    height, width, _ = next(iter(keys.values())).shape
    sources = {key: _Key.of(rasterise(shot.viewpoint(key), (width, height)), keys[key]) for key in keys}
    frames = {}
    for number in numbers:
        samples = _Samples.of(rasterise(shot.viewpoint(number), (width, height)))
        neighbours = time_weights(keys, number, cuts)
        sums = np.zeros((len(samples.faces), 4))  # colour times weight, and weight
        for key in dict.fromkeys([*neighbours, *usable_keys(keys, number, cuts)]):
            wanted = np.arange(len(sums)) if key in neighbours else np.flatnonzero(sums[:, 3] == 0)
            seen, weighted = sources[key].sample(samples, wanted)
            sums[seen] += neighbours.get(key, 1) * weighted
        known = sums[:, 3:] > 0
        colours = np.divide(sums, sums[:, 3:], out=sums, where=known)
        image = resolve(colours[samples.layout])
        nearest = ndimage.distance_transform_edt(image[..., 3] == 0, return_distances=False, return_indices=True)
        image = image[tuple(nearest)]
        frames[number] = to_pixels(image[..., :3] / image[..., 3:])
    return frames


def view_directions(camera: Camera, coordinates: Floats) -> Floats:  # [P, 2] -> [P, 3], in world space
    """For a perspective camera without shift."""
    slopes = (2 * coordinates - 1) * (1, -1) / camera.camera_to_clip.diagonal()[:2]
    return np.c_[slopes, -np.ones(len(slopes))] @ camera.world_to_camera[:3, :3]


@dataclass(frozen=True, eq=False)
class _Samples:
    """One to a pixel, and all of a pixel's at a depth edge."""

    camera: Camera
    faces: NDArray[np.int32]  # [P], -1 for the background
    weights: NDArray[np.float32]  # [P, 3]
    coordinates: Floats  # [P, 2]
    to_centre: Floats  # [P, 2] in pixels
    layout: Ints  # [2H, 2W] into P

    @staticmethod
    def of(gbuffer: GBuffer) -> "_Samples":
        faces, weights, depth, _ = (array.numpy() for array in read_cells(gbuffer))
        rows, columns = np.indices(faces.shape)
        chosen = _enlarged(_depth_edges(faces, depth))
        chosen[::SUPERSAMPLING, ::SUPERSAMPLING] = True
        index = chosen.cumsum().reshape(chosen.shape) - 1
        layout = np.where(chosen, index, _enlarged(index[::SUPERSAMPLING, ::SUPERSAMPLING]))
        places = (np.c_[columns[chosen], rows[chosen]] + 0.5) / SUPERSAMPLING
        return _Samples(gbuffer.camera, faces[chosen], weights[chosen], places / gbuffer.size, 0.5 - places % 1, layout)


@dataclass(frozen=True, eq=False)
class _Key:
    gbuffer: GBuffer
    splines: list[Floats]  # [H, W] for each channel
    weights: Floats  # [H, W]
    is_background: Bools  # [2H, 2W]

    @staticmethod
    def of(gbuffer: GBuffer, pixels: Pixels) -> "_Key":
        splines = [ndimage.spline_filter(pixels[..., channel] / 255) for channel in range(3)]
        faces, _, depth, _ = (array.numpy() for array in read_cells(gbuffer))
        beside_edge = ndimage.binary_dilation(_depth_edges(faces, depth), np.ones((3, 3)))
        return _Key(gbuffer, splines, np.where(beside_edge, EDGE_WEIGHT, 1), faces < 0)

    def sample(self, samples: _Samples, wanted: Ints) -> tuple[Ints, Floats]:  # [Q], [Q, 4]
        """Those that it sees, and their weighted colours. A sample lends its motion to its pixel's centre."""
        surface = wanted[samples.faces[wanted] >= 0]
        projection = project_probes(self.gbuffer, Probes(samples.faces[surface], samples.weights[surface]))
        distant = wanted[samples.faces[wanted] < 0]
        coordinates, visible = self._project_directions(view_directions(samples.camera, samples.coordinates[distant]))
        seen = np.r_[surface[projection.visible], distant[visible]]
        coordinates = np.r_[projection.coordinates[projection.visible], coordinates[visible]]
        places = (coordinates * self.gbuffer.size + samples.to_centre[seen] - 0.5).T[::-1]
        channels = [ndimage.map_coordinates(spline, places, mode="mirror", prefilter=False) for spline in self.splines]
        weights = ndimage.map_coordinates(self.weights, places, order=0, mode="nearest")
        return seen, np.stack([*channels, np.ones(len(seen))], axis=1) * weights[:, None]

    def _project_directions(self, directions: Floats) -> tuple[Floats, Bools]:  # [P, 3] -> [P, 2], [P]
        camera = self.gbuffer.camera
        clip = directions @ (camera.camera_to_clip[:3, :3] @ camera.world_to_camera[:3, :3]).T
        coordinates = 0.5 + clip[:, :2] / clip[:, 2:] * (0.5, -0.5)
        visible = (clip[:, 2] > 0) & ((coordinates >= 0) & (coordinates < 1)).all(1)
        columns, rows = (coordinates[visible] * self.is_background.shape[::-1]).astype(int).T
        visible[visible] = self.is_background[rows, columns]
        return coordinates, visible


def _depth_edges(faces: NDArray[np.int32], depth: NDArray[np.float32]) -> Bools:  # [2H, 2W] twice -> [H, W]
    depth = np.where(faces >= 0, depth, 0)
    mean = resolve(depth)
    return resolve(np.abs(depth - _enlarged(mean))) > DEPTH_EDGE / 2 * mean


def _enlarged(image: NDArray[Any]) -> NDArray[Any]:
    return image.repeat(SUPERSAMPLING, 0).repeat(SUPERSAMPLING, 1)
