"""A character of three parts in a set, and what a static render shows of each."""

import numpy as np

from meshreel import render
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Material, Scene, SceneObject
from meshreel.scene.shapes import Shape, capsule, ellipsoid, join
from meshreel.scene.shot import make_shot
from tests.scenes import camera_at, cube, faces_of, quad

CAMERAS = {
    "Wide": lambda time: camera_at(15, 15, 9, (0, 0.9, 0)).with_aspect(16 / 9),
    "Close": lambda time: camera_at(10, 8, 2.2, (0, 1.35, 0)).with_aspect(16 / 9),
}
COLOURS = {"Jacket": "red", "Head": "yellow", "Staff": "purple", "Floor": "green", "Pillar": "blue"}
PARTS = {name: f"{colour} marble" for name, colour in COLOURS.items()}


def box(half, at):
    return Shape(cube().vertices * half, cube().faces).moved(at)


def floor(half=6.0):
    return Shape(quad(half).vertices[:, [0, 2, 1]], quad().faces)


def object_of(name, shapes):
    """`shapes` by their materials."""
    whole = join(list(shapes.values()))
    slots = np.repeat(np.arange(len(shapes)), [len(shape.faces) for shape in shapes.values()])
    return SceneObject(
        name, whole.faces, len(whole.vertices), None, tuple(map(Material, shapes)), slots
    ), whole.vertices


def hero(name="Hero", at=(0, 0, 0)):
    """Its staff is a fiftieth as thick as it is long."""
    shapes = {
        "Jacket": ellipsoid([0.35, 0.65, 0.25], sides=12).moved([0, 0.65, 0]),
        "Head": ellipsoid([0.2] * 3, sides=12).moved([0, 1.45, 0]),
        "Staff": capsule([0.3, 0.05, 0.2], [0.6, 1.8, 0.2], 0.018, 0.018, sides=8),
    }
    return object_of(name, {material: shape.moved(at) for material, shape in shapes.items()})


def the_set():
    pillars = [object_of(f"Pillar.00{i}", {"": box([0.3, 1.3, 0.3], [x, 1.3, -1])}) for i, x in enumerate((-1.3, 1))]
    return [object_of("Floor", {"": floor()}), *pillars]


def stage(actors, still=(), entrance=0.0, cameras=CAMERAS):
    """For a second, the actors bob."""
    objects, vertices = zip(*actors, *still, strict=True)
    acts = np.arange(len(objects)) < len(actors)
    moves = np.repeat(acts, [o.vertex_count for o in objects])[:, None] * np.array([0, 0.03, 0])

    def motion(time):
        return np.concatenate(vertices) + moves * np.sin(np.pi * time), ~acts | (time >= entrance)

    return Scene("stage", objects, motion, 1.0, cameras, fps=4)


def static(scene, look, model, frame=0, **options):
    options = {"method": "static-texture", "light": "none", "background": "black"} | options
    (picture,) = render(scene, look=look, model=model, frames=frame, **options)
    return picture.astype(int)


def pixels_of(scene, name, size, camera, frame=0):
    """Those that show nothing but this object or material."""
    faces = faces_of(rasterise(make_shot(scene, camera, size=size).viewpoint(frame), size)).numpy()
    is_own = np.append(label_faces(scene.objects, {name: "a"})[1], 0)[faces] > 0
    return is_own.reshape(size[1], 2, size[0], 2).all((1, 3))
