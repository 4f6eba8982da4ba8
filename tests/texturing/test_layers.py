"""Which objects are painted together."""

from dataclasses import replace

import numpy as np
import pytest

from meshreel import load_scene
from meshreel.scene.layers import find_layers, only
from meshreel.scene.scene import Material
from meshreel.scene.shapes import ellipsoid
from meshreel.scene.shot import make_shot
from tests.conftest import SHARED, needs_shared
from tests.scenes import camera_at, cube, scene_of
from tests.texturing.stage import box, floor, hero, object_of, stage, the_set


def names_of(scene):
    layers = find_layers(make_shot(scene))
    assert sorted(index for layer in layers for index in layer.objects) == list(range(len(scene.objects)))
    actors = [{scene.objects[index].name for index in layer.objects} for layer in layers if not layer.is_set]
    return actors, any(layer.is_set for layer in layers)


def figure(name, x):
    """Of separate meshes, with no rig to tell whose they are."""
    shapes = {
        "body": box([0.3, 0.35, 0.15], [x, 1.1, 0]),
        "head": box([0.15] * 3, [x, 1.55, 0]),
        "left": box([0.1, 0.45, 0.1], [x - 0.15, 0.45, 0]),
        "right": box([0.1, 0.45, 0.1], [x + 0.15, 0.45, 0]),
    }
    return [object_of(f"{name} {part}", {"": shape}) for part, shape in shapes.items()]


def test_the_examples_have_their_actors_with_props_and_a_set_only_in_the_yard():
    assert names_of(load_scene("example:yard")) == ([{"Gnome", "Lantern"}, {"Robot"}], True)
    assert names_of(load_scene("example:cloth")) == ([{"Flag", "Pole"}], False)


@needs_shared
@pytest.mark.parametrize("name", ["Knight", "RobotExpressive", "CesiumMilkTruck"])
def test_a_real_character_or_truck_is_one_actor(name):
    assert len(find_layers(make_shot(load_scene(SHARED / f"scenes/gltf/{name}.glb")))) == 1


def test_two_figures_that_touch_are_two_and_what_they_lean_on_is_the_set():
    crate = object_of("Crate", {"": box([0.3] * 3, [-0.5, 0.3, 0])})
    scene = stage([*figure("a", 0), *figure("b", 0.58)], [crate, object_of("Platform", {"": floor(1.0)})])
    actors, has_set = names_of(scene)
    assert [sorted(name[0] for name in actor) for actor in actors] == [["a"] * 4, ["b"] * 4]
    assert has_set
    shot = make_shot(scene)
    assert only(shot.viewpoint(0), find_layers(shot)[1]).pose.shown.nonzero()[0].tolist() == [4, 5, 6, 7]


def test_a_still_scene_has_a_subject_and_perhaps_a_set():
    scene = replace(stage([], [hero(), *the_set()]), duration=0)
    assert names_of(scene) == ([{"Hero"}], True)
    assert names_of(scene_of(cube(), cube().moved([3, 0, 0]))) == ([{"shape 0", "shape 1"}], False)
    assert names_of(scene_of(cube(), cameras={"Inside": lambda time: camera_at(distance=0.2)})) == ([], True)
    assert names_of(scene_of(box([30, 3, 0.1], [0, 0, 0]), cameras={"Near": lambda time: camera_at()})) == ([], True)


def test_copies_have_the_same_meshes_materials_and_proportions_at_any_scale():
    radii = [1, 1, 1], [0.5, 0.5, 0.5], [1, 2, 1], [1, 1, 1], [0.5, 1, 0.5]
    balls = [object_of(f"ball {i}", {"": ellipsoid(own).moved([5 * i, 0, 0])}) for i, own in enumerate(radii)]
    balls[3] = replace(balls[3][0], materials=(Material("Gold"),)), balls[3][1]
    assert [layer.copy_of for layer in find_layers(make_shot(stage(balls)))] == [None, 0, None, None, 2]


def test_a_thousand_objects_in_a_crowd_are_copies_of_one_actor():
    crowd = [mesh for index in range(250) for mesh in figure(str(index), 2 * index)]
    layers = find_layers(make_shot(stage(crowd)))
    np.testing.assert_array_equal([layer.objects for layer in layers], np.arange(1000).reshape(250, 4))
    assert {layer.copy_of for layer in layers[1:]} == {0}
