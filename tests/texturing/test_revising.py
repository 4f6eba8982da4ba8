"""Client notes on a finished look, and finishing one that was made from keys."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from meshreel import MeshreelError, load_look, make_look, render
from meshreel.geometry.bake import find_texels
from meshreel.progress import silent
from meshreel.runtime.render import Render
from meshreel.scene.parts import label_faces
from meshreel.texturing.look import Trajectory
from meshreel.texturing.painting import Painter
from meshreel.texturing.revising import complete_texture
from tests.texturing.stage import hero, pixels_of, stage, static, the_set

SCENE = stage([hero()], the_set())
QUICK = {"steps": 2, "preset": "draft", "camera": "Wide"}


def painter_for(scene, model):
    run = Render.of(scene, "a", None, model, silent, QUICK)
    return Painter(model, run.config, silent), run.inputs.shot


def repainted(scene, look, model, part, **options):
    return make_look(scene, look=look, part=part, model=model, **QUICK | options)


def faces_at_texels(look):
    texels = find_texels(torch.tensor(look.atlas.uvs), look.atlas.size)
    return texels.to_image(texels.points.faces[:, None], -1)[0].numpy()


@pytest.fixture(scope="module")
def look(tiny):
    return make_look(SCENE, "a", model=tiny, **QUICK)


@pytest.fixture(scope="module")
def from_keys(look):
    return replace(look, trajectory=Trajectory.none())


def test_a_repainted_part_leaves_every_other_texel_and_layer_as_it_was(tiny, look, tmp_path):
    noted = load_look(repainted(SCENE, look, tiny, {"Jacket": "b"}).save(tmp_path / "noted.look"))
    faces = faces_at_texels(look)
    is_jacket = np.append(label_faces(SCENE.objects, {"Jacket": "b"})[1], 0)[faces] > 0
    is_changed = (noted.texture != look.texture).any(2)
    np.testing.assert_array_equal(noted.atlas.uvs, look.atlas.uvs)
    np.testing.assert_array_equal(noted.backdrop, look.backdrop)
    assert not is_changed[(faces >= 0) & ~is_jacket].any()
    assert is_changed[is_jacket].mean() > 0.9
    for view, source in enumerate(look.sources):
        is_same = np.array_equal(noted.trajectory.clean[:, view], look.trajectory.clean[:, view])
        assert is_same != source.pose.shown[0]
    again = repainted(SCENE, noted, tiny, {"Jacket": "c"})
    assert (again.full_prompt.texts, len(again.sources)) == (("a", "c"), len(noted.sources))


def test_keyframes_do_not_bring_a_repainted_parts_old_colour_back(pocket):
    scene, options = stage([hero()]), {"model": pocket, "preset": "draft", "camera": "Close"}
    red = make_look(scene, "red marble", **options)
    blue = repainted(scene, red, pocket, {"Jacket": "blue marble"}, steps=4, camera="Close")
    (frame,) = render(scene, look=blue, frames=0, size=(172, 96), light="none", background="black", **options)
    jacket, head = (frame[pixels_of(scene, name, (172, 96), "Close")].argmax(1) for name in ("Jacket", "Head"))
    assert (jacket == 2).mean() > 0.95
    assert (head == 0).mean() > 0.95


@pytest.mark.parametrize(("named", "other"), [("Hero", "Twin"), ("Twin", "Hero")])
def test_one_of_two_copies_is_repainted_alone(tiny, named, other):
    scene, size = stage([hero(), hero("Twin", (1.5, 0, 0))]), (960, 540)
    shared = make_look(scene, "a", model=tiny, **QUICK)
    apart = repainted(scene, shared, tiny, {named: "b"})
    change = np.abs(np.subtract(*(static(scene, own, tiny, camera="Wide", size=size) for own in (shared, apart))))
    assert change[pixels_of(scene, other, size, "Wide")].mean() < 0.5
    assert change[pixels_of(scene, named, size, "Wide")].mean() > 2
    shown = {
        (region, scene.objects[s.pose.shown.argmax()].name)
        for s, region in zip(apart.sources, apart.source_regions, strict=True)
    }
    assert shown == {(0, other), (1, named)}


def test_a_part_that_the_look_lacks_is_refused(tiny):
    with pytest.raises(MeshreelError, match="has nothing of 'Floor'"):
        repainted(SCENE, make_look(stage([hero()]), "a", model=tiny, **QUICK), tiny, {"Floor": "b"})


def test_extending_paints_an_actor_that_the_first_shot_never_showed(tiny):
    scene = stage([hero()], the_set(), entrance=0.6)
    early = make_look(scene, "a", model=tiny, duration=0.5, **QUICK)
    whole = make_look(scene, look=early, extend=True, model=tiny, **QUICK)
    assert [any(source.pose.shown[0] for source in own.sources) for own in (early, whole)] == [False, True]
    before, after = (static(scene, own, tiny, camera="Wide", size=(64, 36)) for own in (early, whole))
    assert np.abs(before - after).mean() < 0.5


def test_the_model_paints_only_what_the_keys_did_not_see(tiny, from_keys):
    faces = faces_at_texels(from_keys)
    known = (faces >= 0) & (faces < len(SCENE.objects[0].faces) // 4)
    grey = replace(from_keys, texture=np.where(known[..., None], from_keys.texture, np.uint8(7)))
    texture = complete_texture(*painter_for(SCENE, tiny), grey, known)
    np.testing.assert_array_equal(texture[known], grey.texture[known])
    assert (texture[(faces >= 0) & ~known] != 7).any(1).mean() > 0.99


def test_a_look_from_keys_takes_notes_but_no_further_views(tiny, from_keys):
    noted = repainted(SCENE, from_keys, tiny, {"Floor": "b"})
    assert noted.is_painted
    assert (noted.texture != from_keys.texture).any()
    with pytest.raises(MeshreelError, match="made from keys"):
        make_look(SCENE, look=from_keys, extend=True, model=tiny)
