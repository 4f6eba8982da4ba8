from dataclasses import replace

import numpy as np
import pytest

import meshreel
from meshreel.io.project import read_project
from meshreel.scene.parts import label_faces
from tests.scenes import cube, scene_of

OPTIONS = {"size": (48, 24), "light": "none", "background": "transparent", "method": "static-texture"}
RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture(scope="module")
def twins():
    scene = scene_of(cube().moved((-2, 0, 0)), cube().moved((2, 0, 0)))
    left, right = scene.objects
    return replace(scene, objects=(replace(left, name="Box", groups=("Left",)), replace(right, name="Box.001")))


@pytest.fixture(scope="module")
def folder(twins, tiny, tmp_path_factory):
    """Each look holds both boxes."""
    folder = tmp_path_factory.mktemp("a=b")
    look = meshreel.make_look(twins, "a", model=tiny, steps=1, preset="draft", size=(48, 24))
    for name, colour in (("red", RED), ("blue", BLUE)):
        replace(look, texture=np.full_like(look.texture, colour)).save(folder / f"{name}.look")
    return folder


@pytest.mark.parametrize(
    ("looks", "colours"),
    [
        (["{}/blue.look", "Box={}/red.look"], [RED, BLUE]),
        (["Box.001={}/red.look", "{}/blue.look"], [BLUE, RED]),
        (["{}/blue.look", "Left={}/red.look", "Box.001={}/red.look"], [RED, RED]),
    ],
)
def test_a_named_look_dresses_only_what_it_names(twins, tiny, folder, looks, colours):
    (frame,) = meshreel.render(twins, look=[look.format(folder) for look in looks], model=tiny, frames=0, **OPTIONS)
    found = [np.median(half[half[..., 3] == 255][:, :3], axis=0) for half in np.split(frame, 2, axis=1)]
    np.testing.assert_allclose(found, colours, atol=30)


def test_a_wrong_name_or_a_look_of_something_else_is_refused(twins, tiny_look, folder):
    with pytest.raises(meshreel.MeshreelError, match="no object or group 'Ball'"):
        meshreel.render(twins, look=f"Ball={folder}/red.look")
    with pytest.raises(meshreel.MeshreelError, match="for 'Box', fits no object"):
        meshreel.render(twins, look=f"Box={tiny_look.save(folder / 'cloth.look')}")


def test_in_a_project_file_the_path_is_relative_to_its_folder(folder):
    (folder / "shot.toml").write_text('scene = "a.glb"\nlook = ["Box=red.look", "blue.look"]')
    assert read_project(str(folder / "shot.toml"))["look"] == [f"Box={folder}/red.look", f"{folder}/blue.look"]


def test_a_group_gives_words_to_its_own_objects_and_not_to_their_copies(twins):
    assert label_faces(twins.objects, {"Left": "red"})[1].tolist() == [1] * 12 + [0] * 12
