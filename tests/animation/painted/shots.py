"""Small shots with a right answer for every frame."""

import numpy as np
from PIL import Image

import meshreel
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.probes import read_cells
from meshreel.scene.camera import perspective
from meshreel.scene.shapes import Shape, ellipsoid
from meshreel.scene.shot import make_shot
from tests.scenes import camera_at, quad, scene_of

SIZE = (160, 96)
FLOOR = Shape(quad(6).vertices[:, [0, 2, 1]], quad().faces)
BALL = ellipsoid([0.7] * 3)
SKY = (0.5, 0.7, 0.9)


def lens(azimuth, elevation=25, distance=6):
    return camera_at(azimuth, elevation, distance, (0, 0.6, 0), perspective(0.6, SIZE[0] / SIZE[1]))


def rolling_ball(camera=lambda time: lens(12 * time), travel=3.0, turn=0.8, floor=True):
    """13 frames."""

    def move(vertices, time):
        cos, sin = np.cos(turn * time), np.sin(turn * time)
        ball = BALL.vertices @ [[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]] + [travel * (time - 0.5), 0.9, 0]
        return np.concatenate([ball, vertices[len(ball) :]])

    shapes = [BALL, FLOOR] if floor else [BALL]
    return scene_of(*shapes, move=move, duration=1.0, cameras={"camera": camera}, fps=12, ends_on_frame=True)


def surface(scene, number):
    """At each sample: where its point is in the first frame, and its object or -1."""
    faces, weights = (a.numpy() for a in read_cells(rasterise(make_shot(scene).viewpoint(number), SIZE))[:2])
    places = np.einsum(
        "hwc,hwcx->hwx", np.where(faces[..., None] < 0, 0, weights), scene.vertices(0)[scene.faces[faces]]
    )
    return places, np.where(faces < 0, -1, faces >= len(BALL.faces))


def resolved(samples):
    return samples.reshape(SIZE[1], 2, SIZE[0], 2, -1).mean((1, 3))


def ball_mask(scene, number):
    return resolved(surface(scene, number)[1] == 0)[..., 0]


def picture(scene, number, light=None, plain=False):
    places, objects = surface(scene, number)
    pattern = 0 if plain else 0.15 * np.sin(5 * places + 3 * places[..., ::-1])
    colours = np.array([(0.8, 0.3, 0.25), (0.4, 0.65, 0.4), SKY])[objects] + pattern * (objects >= 0)[..., None]
    pixels = resolved(colours)
    if light:
        (clay,) = meshreel.preview(scene, light=light, size=SIZE, frames=number)
        pixels = (pixels + 0.055) * np.where(resolved(objects < 0) > 0, 1, clay[..., :1] / 204) - 0.055
    return (255 * pixels.clip(0, 1)).round().astype(np.uint8)


def save_keys(folder, pictures):
    folder.mkdir(exist_ok=True)
    for number, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


def video(scene, **options):
    return np.stack(list(meshreel.render(scene, **options))).astype(int)


def psnr(first, second):
    return 10 * np.log10(255**2 / np.mean((np.asarray(first, float) - second) ** 2))
