"""`python -m benchmarks.truth.yard_keys` makes the demo's keys: example:yard by Cycles, with a painted finish."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from benchmarks.truth.reference import read_frames, resolve, run_in_blender, to_pixels
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.probes import read_cells
from meshreel.io.scenes.load import load_scene
from meshreel.scene.arrays import Floats
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shading import material_groups
from meshreel.scene.shot import Shot, make_shot

KEYS = Path(__file__).parents[2] / "src/meshreel/apps/demo_keys"
NUMBERS = (0, 36, 59)  # before the cut
SIZE = (1280, 720)
BRUSH = 2  # half the side of Kuwahara's squares, in pixels
INK = (0.2, 0.11, 0.08)
# A line is drawn where inverse depth, which is linear on a plane, bends by more than this share.
DEPTH_BEND = 0.012


def main() -> None:
    shot = make_shot(load_scene("example:yard"), size=SIZE)
    with TemporaryDirectory() as name:
        folder = Path(name)
        _save_poses(shot, folder / "yard.npz")
        run_in_blender("yard", "write_yard", folder)
        frames = read_frames(folder, NUMBERS)
    KEYS.mkdir(exist_ok=True)
    for number, pixels in frames.items():
        image = _kuwahara(pixels / 255)
        image += 0.85 * _outlines(shot.viewpoint(number))[..., None] * (INK - image)
        Image.fromarray(to_pixels(image)).save(KEYS / f"{number:05}.webp", quality=92, method=6)


def _save_poses(shot: Shot, path: Path) -> None:
    scene = shot.scene
    assert scene.lights
    (sun,) = scene.lights(0).direct
    viewpoints = [shot.viewpoint(number) for number in NUMBERS]
    materials, face_materials = material_groups(scene.objects)
    np.savez(
        path,
        size=SIZE,
        numbers=NUMBERS,
        faces=scene.faces,
        materials=materials,
        face_materials=face_materials,
        rest=scene.vertices(0),
        vertices=[viewpoint.pose.vertices for viewpoint in viewpoints],
        cameras=[np.linalg.inv(viewpoint.camera.world_to_camera) for viewpoint in viewpoints],
        focal=shot.camera(0).camera_to_clip[1, 1],
        sun_direction=sun.direction,
        sun_colour=sun.colour,
        sun_radius=sun.radius,
    )


def _kuwahara(image: Floats) -> Floats:  # [H, W, 3]
    """The means of the four squares that meet at a pixel, weighted towards the one that varies least."""
    total = np.zeros_like(image)
    weights = np.zeros_like(image[..., :1])
    side = 2 * BRUSH + 1
    for y in (-BRUSH, BRUSH):
        for x in (-BRUSH, BRUSH):
            mean, squares = (ndimage.uniform_filter(v, (side, side, 1), origin=(y, x, 0)) for v in (image, image**2))
            weight = (1e-4 + (squares - mean**2).sum(2, keepdims=True)) ** -3
            total += weight * mean
            weights += weight
    return total / weights


def _outlines(viewpoint: Viewpoint) -> NDArray[np.floating]:  # [H, W]
    faces, _, depth, _ = (array.numpy() for array in read_cells(rasterise(viewpoint, SIZE)))
    nearness = np.divide(1, depth, out=np.zeros_like(depth), where=faces >= 0)
    is_line = np.abs(ndimage.laplace(nearness)) > DEPTH_BEND * ndimage.maximum_filter(nearness, 3)
    return resolve(ndimage.gaussian_filter(is_line.astype(float), 0.8)).clip(0, 0.7) / 0.7


if __name__ == "__main__":
    main()
