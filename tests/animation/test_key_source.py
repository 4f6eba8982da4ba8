"""Which keyframes the model is asked for, and under which words."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from meshreel import make_look, render
from meshreel.animation.feature_injection import FeatureInjection
from meshreel.diffusion.store import FeatureStore
from meshreel.evaluation.trial import Trial
from meshreel.runtime.estimate import count_passes
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shapes import box, ellipsoid
from meshreel.texturing.look import Trajectory
from tests.scenes import CPU, camera_at

BALL, CRATE, FLOOR = ellipsoid([0.5] * 3, sides=8), box([0.8] * 3), box([12, 0.1, 12])
OPTIONS = {"steps": 2, "preset": "draft", "light": "none", "background": "black", "size": (48, 48)}


def scene_with(shapes, places, camera=lambda _: camera_at(0, 15, 6)):
    objects = tuple(SceneObject(name, shape.faces, len(shape.vertices)) for name, shape in shapes.items())

    def motion(time):
        moved = [shape.vertices + place for shape, place in zip(shapes.values(), places(time), strict=True)]
        return np.concatenate(moved), np.ones(len(objects), bool)

    return Scene("test", objects, motion, 0.25, {"Camera": camera})


def yard(crate_at=1.2):
    shapes = {"Ball": BALL, "Crate": CRATE, "Floor": FLOOR}
    return scene_with(shapes, lambda time: [(-1.2, time, 0), (crate_at + time, 0, 0), (0, -0.6, 0)])


@pytest.fixture(scope="module")
def look(tiny):
    return make_look(yard(), "a", model=tiny, part={"Ball": "b", "Floor": "c"}, steps=2, preset="draft")


@pytest.fixture
def drawn(monkeypatch):
    """The first object and the texts of each keyframe that the model draws."""
    keys, draw = [], FeatureInjection.__call__

    def noting(injection, numbers, gbuffers, starts):
        keys.extend((g.pose.objects[0].name, injection._stage.conditioner.prompt.texts) for g in gbuffers)
        return draw(injection, numbers, gbuffers, starts)

    monkeypatch.setattr(FeatureInjection, "__call__", noting)
    return keys


@pytest.fixture
def film(tiny, look, drawn):
    def film(scene=None, **options):
        drawn.clear()
        return np.stack(list(render(scene or yard(), **{"look": look, "model": tiny} | OPTIONS | options)))

    return film


@pytest.fixture
def cached(monkeypatch, tmp_path):
    monkeypatch.setenv("MESHREEL_CACHE", str(tmp_path))
    monkeypatch.delenv("MESHREEL_KEYFRAME_CACHE")


def test_each_layer_is_drawn_under_its_own_words_and_a_still_set_once_at_most(film, drawn):
    film(preset="high")
    assert set(drawn) == {("Ball", ("b",)), ("Crate", ("a",)), ("Floor", ("c",))}
    assert Counter(drawn)["Floor", ("c",)] == 1
    film()
    assert {name for name, _ in drawn} == {"Ball", "Crate"}


def test_an_actor_among_others_is_the_same_as_alone(film):
    ball = scene_with({"Ball": BALL}, lambda time: [(-1.2, time, 0)])
    alone = film(ball, background="transparent")
    inside = alone[..., 3] == 255
    np.testing.assert_allclose(film()[inside].astype(int), alone[inside][:, :3], atol=1)
    assert np.abs(film(ball, method="static-texture")[inside].astype(int) - alone[inside][:, :3]).mean() > 2


def test_a_painted_look_gets_no_keyframes(film, look, drawn):
    painted = replace(look, trajectory=Trajectory.none())
    np.testing.assert_array_equal(film(look=painted), film(look=painted, method="static-texture"))
    assert not drawn


def test_a_crowd_costs_little_more_than_one(tiny):
    def crowd(side):
        places = [(1.3 * (n % side - side // 2), 1.3 * (n // side - side // 2), 0) for n in range(side**2)]
        shapes = {f"Ball.{n:03}" if n else "Ball": BALL for n in range(side**2)}
        return scene_with(shapes, lambda time: np.add(places, (0, 0, 8 * time)), lambda _: camera_at(distance=22))

    plan = render(crowd(10), "a", model=tiny, size=(512, 512)).resumable.plan
    assert all(len(blend.weights) == 100 for blend in plan.blends.values())
    assert len(plan.keyframes(range(6))) <= 3


def test_of_many_different_actors_only_the_largest_get_keyframes(tiny):
    shapes = {f"Piece {n}": ellipsoid([0.2 + n / 100] * 3, sides=6 + n) for n in range(12)}
    scene = scene_with(shapes, lambda time: [(n % 4 - 1.5, n // 4 - 1, 4 * time) for n in range(12)])
    plan = render(scene, "a", model=tiny, size=(512, 512)).resumable.plan
    assert len(plan.layers) == 12
    assert {key.layer for key in plan.keyframes(range(6))} == set(range(4, 12))


@pytest.mark.usefixtures("cached")
def test_only_the_layers_that_changed_are_drawn_again(film, look, drawn, tiny, monkeypatch):
    def layers_drawn(*arguments, **options):
        frames = film(*arguments, **options)
        names = {name for name, _ in drawn}
        with monkeypatch.context() as patch:
            patch.setenv("MESHREEL_KEYFRAME_CACHE", "0")
            np.testing.assert_allclose(frames.astype(int), film(*arguments, **options), atol=1)
        return names

    assert layers_drawn() == {"Ball", "Crate"}
    assert not layers_drawn(frames="2-3", batch_size=1, light="40,30", background="white")
    assert layers_drawn(yard(crate_at=0.8)) == {"Crate"}
    texture = look.texture.copy()
    u, v = (look.atlas.uvs[: len(BALL.faces)].mean(1) * look.atlas.size).astype(int).T
    texture[v, u] ^= 128
    assert layers_drawn(look=replace(look, texture=texture)) == {"Ball"}
    repainted = make_look(yard(), look=look, part={"Crate": "d"}, model=tiny, steps=2, preset="draft")
    assert layers_drawn(look=repainted) == {"Crate"}


@pytest.mark.usefixtures("cached")
def test_all_else_that_a_keyframe_depends_on_draws_it_again(film, look, drawn, tiny, monkeypatch):
    other_latents = replace(look, trajectory=replace(look.trajectory, clean=-look.trajectory.clean))
    ball = scene_with({"Ball": BALL}, lambda time: [(0, 0, 0)])
    changes = [{"seed": 1}, {"denoise": 0.3}, {"consistency": 0.2}, {"guidance": 3}, {"negative": "d"}, {"steps": 3}]
    for change in [{}, *changes, {"look": other_latents}]:
        film(ball, frames=0, **change)
        assert drawn, change
    monkeypatch.setattr(tiny, "stamp", "trained further")
    film(ball, frames=0)
    assert drawn


@pytest.mark.usefixtures("cached")
def test_a_comparison_draws_its_own_keyframes(film, look, tiny, drawn):
    trial = Trial(render(yard(), look=look, model=tiny, frames=0, **OPTIONS).resumable, None)
    list(trial.render({}).frames())
    first = len(drawn)
    list(trial.render({}).frames())
    assert len(drawn) == 2 * first > 0


def test_the_estimate_counts_the_passes_that_run(tiny, look, monkeypatch):
    video, passes = render(yard(), look=look, model=tiny, **OPTIONS | {"steps": 6}), []
    monkeypatch.setattr(tiny, "features", FeatureStore(CPU))
    hook = tiny.unet.conv_in.register_forward_hook(lambda _, __, out: passes.append(len(out)))
    list(video)
    hook.remove()
    run = video.resumable
    assert 0.9 < count_passes(tiny, run.config, run.inputs, run.plan, 0) / sum(passes) < 2  # the VAE counts too
