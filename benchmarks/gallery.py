"""What a model draws by itself: a picture for each of the pocket model's materials, and for each of its grounds."""

from pathlib import Path

import numpy as np

import meshreel
from benchmarks.peer import frame_by_frame, load_pipeline, load_unet_model
from benchmarks.report import labelled, save_sheet
from meshreel.config.prompt import Prompt
from meshreel.diffusion.families import THESIS_STEPS
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shapes import Shape, capsule, grid, join
from meshreel.scene.shot import make_shot
from meshreel.texturing.sheets import contact_sheet

PROMPTS = (
    *("wood", "blue marble", "lava at night", "gold", "chrome in the sky", "brick in the sky", "tiger in snow"),
    *("zebra in a desert", "leopard in a forest", "giraffe", "stone in a forest", "ice at night", "moss in snow"),
    *("rust", "camouflage", "fur in snow", "green lava", "pink fur", "purple brick", "red wood"),
)
GROUND_PROMPTS = ("red in snow", "gold in a forest", "zebra in a desert", "lava at night", "tiger under the sky")
SET_PROMPTS = ("brick", "marble", "wood", "stone in a desert", "brick in snow")


def run(name: str, device: str | None, sheet: Path) -> None:
    model = load_unet_model(name, device)
    pipeline = load_pipeline(name, model.device)
    subjects = [meshreel.load_scene(example) for example in ("example:turntable", "example:walk")]
    cases = [(prompt, subjects[index % 2]) for index, prompt in enumerate(PROMPTS)]
    cases += [(prompt, on_ground(subjects[1 - index % 2])) for index, prompt in enumerate(GROUND_PROMPTS)]
    cases += [(prompt, staged(courtyard())) for prompt in SET_PROMPTS]
    tiles = []
    for seed, (prompt, scene) in enumerate(cases):
        shot = make_shot(scene, size=(model.native_size, model.native_size))
        (pixels,) = frame_by_frame(pipeline, shot, [0], Prompt(prompt, "", model.guidance, 1.0), THESIS_STEPS, seed)
        tiles.append(labelled(pixels, prompt))
    save_sheet([contact_sheet(tiles, 5)], sheet)


def on_ground(scene: Scene) -> Scene:
    """The scene's first pose, standing at the origin and at most 2 units across."""
    pose = scene.pose(0)
    low = pose.vertices.min(0)
    high = pose.vertices.max(0)
    foot = np.where([False, True, False], low, (low + high) / 2)
    return staged([Shape(2 * (pose.vertices - foot) / (high - low).max(), pose.faces)])


def courtyard() -> list[Shape]:
    """A wall behind three pillars."""
    wall = grid(np.array([[[x, y, -3.0] for x in (-6, 6)] for y in (0, 2.2)]))
    return [wall, *(capsule([x, -1, z], [x, 4, z], 0.3, 0.3) for x, z in ((-1.5, 0.8), (-1.5, -1.5), (1.1, -0.8)))]


def staged(shapes: list[Shape]) -> Scene:
    """A still of these on a ground that reaches the horizon, which is the first object."""
    shapes = [grid(np.array([[[x, 0.0, z] for x in (-200, 200)] for z in (-200, 200)])), *shapes]
    objects = tuple(SceneObject(f"shape {i}", shape.faces, len(shape.vertices)) for i, shape in enumerate(shapes))
    camera = Camera(look_at(np.array([0, 0.9, 0]), 0.35, 0.14, 4.6), perspective(0.65), near=0.05)
    motion = join(shapes).vertices, np.ones(len(shapes), bool)
    return Scene("staged", objects, lambda _: motion, 0.0, cameras={"Camera": lambda _: camera})
