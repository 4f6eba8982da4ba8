"""Both stages through `generate(request)`."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from meshreel import MeshreelError, load_look, make_look, render
from meshreel.runtime.object_identity import Watch
from tests.closed_models import CARELESS, Sketcher
from tests.scenes import camera_at
from tests.texturing.stage import hero, pixels_of, stage, static, the_set

SIZE = (64, 36)
SCENE = stage([hero()], the_set())
ALONE = stage([hero()], cameras={"Camera": lambda time: camera_at(90 * time, 10, 4, (0, 0.9, 0))})
QUICK = {"preset": "draft", "size": SIZE}
UNLIT = {"light": "none", "background": "black", **QUICK}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The look of a character in a set, from its file, and what was asked for it."""
    model, folder = Sketcher(), tmp_path_factory.mktemp("closed")
    Image.new("RGB", (20, 10), "teal").save(folder / "art.png")
    options = {"part": {"Jacket": "red", "Floor": "green"}, "reference": folder / "art.png", "camera": "Close"}
    look = make_look(SCENE, "blue", model=model, **options, **QUICK)
    return load_look(look.save(folder / "drawn.look")), model.requests


@pytest.fixture(scope="module")
def alone():
    return make_look(ALONE, "red", model=Sketcher(), **QUICK)


def frames(scene, prompt=None, **options):
    return np.stack(list(render(scene, prompt, **UNLIT | options))).astype(int)


def channel_of(look, name, model=None):
    picture = static(SCENE, look, model, camera="Close", size=SIZE)
    return "rgb"[picture[pixels_of(SCENE, name, SIZE, "Close")].mean(0).argmax()]


def test_each_surface_is_drawn_in_its_own_words_and_renders_with_no_model(drawn):
    look, _ = drawn
    assert [channel_of(look, name) for name in ("Jacket", "Floor", "Head")] == ["r", "g", "b"]
    assert not look.has_latents
    assert not look.is_painted
    assert look.full_prompt.reference.pixels.shape == (10, 20, 3)


def test_an_actor_starts_with_a_sheet_which_later_views_are_given_after_the_users_reference(drawn):
    sheet, *later = [request for request in drawn[1] if request.prompt.startswith("red")]
    assert "4 views" in sheet.prompt
    assert sheet.strength == 1
    assert (sheet.mask == 255).all()
    assert later
    for request in later:
        assert [picture.shape for picture in request.references] == [(10, 20, 3), sheet.image.shape]
        assert request.strength < 1
        assert request.image[32, 32].argmax() == 0
    for request in drawn[1]:
        assert request.depth.shape == request.normal.shape == request.image.shape == (*request.mask.shape, 3)
    assert all("face" in request.negative for request in later if request.prompt.endswith("back view"))


def test_a_part_is_repainted_and_a_look_extended(drawn):
    look = make_look(SCENE, look=drawn[0], part={"Jacket": "green"}, model=Sketcher(), camera="Close", **QUICK)
    assert [channel_of(look, name) for name in ("Jacket", "Head")] == ["g", "b"]
    longer = make_look(SCENE, look=look, extend=True, model=Sketcher(), camera="Wide", **QUICK)
    assert len(longer.sources) > len(look.sources)
    assert [channel_of(longer, name) for name in ("Jacket", "Floor", "Head")] == ["g", "g", "b"]
    with pytest.raises(MeshreelError, match=r"(?s)need a model.*Sketcher.*--model"):
        make_look(SCENE, look=look, extend=True, camera="Wide", **QUICK)


def test_keyframes_of_a_careless_model_change_little(alone):
    """The model returns what it is given, so the right answer is the static render."""
    model = Sketcher(faults=CARELESS)
    right, video = frames(ALONE, look=alone), frames(ALONE, look=alone, model=model)
    assert model.requests
    assert all(request.strength < 0.5 and not request.mask.any() for request in model.requests)
    assert np.abs(video - right)[right.any(3)].mean() < 4


def test_the_ground_and_the_distance_are_drawn_without_the_subjects_words():
    model = Sketcher()
    look = make_look(ALONE, "red", model=model, environment="green", **QUICK)
    assert look.environment.views
    assert look.environment.tile.mean((0, 1)).argmax() == 1
    assert {request.prompt.split(",")[0] for request in model.requests} == {"red", "green"}


def test_a_plate_is_redrawn_towards_the_look(alone, tmp_path):
    for number in range(4):
        Image.new("RGB", SIZE, (90, 90, 90)).save(tmp_path / f"{number}.png")
    model = Sketcher()
    video = frames(ALONE, look=alone, model=model, plate=tmp_path, background="generated")
    assert (model.requests[0].image[32, 32] == 90).all()
    assert model.requests[0].references[0][32, 32].argmax() == 0
    red, green, _ = video[0, 20, 32]
    assert red > green + 50


def test_keys_are_completed_from_a_prompt(tmp_path):
    Image.new("RGB", SIZE, (0, 0, 200)).save(tmp_path / "0.png")
    model = Sketcher()
    look = make_look(ALONE, "red", keys=tmp_path, model=model, light="none", **QUICK)
    assert look.is_painted
    assert any(0 < request.mask.mean() < 255 for request in model.requests)
    assert tuple(frames(ALONE, look=look)[0, 20, 32]) == (0, 0, 200)
    assert (look.texture[..., 0] > 100).any()


def test_no_picture_is_asked_for_twice_until_the_model_changes(monkeypatch):
    monkeypatch.delenv("MESHREEL_KEYFRAME_CACHE")
    model = Sketcher()
    last = frames(ALONE, "red", model=model, frames=3)
    whole = frames(ALONE, "red", model=model)
    assert np.array_equal(last[0], whole[3])
    assert len({request.digest() for request in model.requests}) == len(model.requests)
    model.requests.clear()
    assert np.array_equal(frames(ALONE, "red", model=model), whole)
    assert not model.requests
    model.faults = (lambda image, rng: image.point(lambda value: value // 2),)
    assert frames(ALONE, "red", model=model).mean() < 0.7 * whole.mean()


def test_only_a_declared_identity_passes_pictures_to_another_object(alone, monkeypatch):
    monkeypatch.delenv("MESHREEL_KEYFRAME_CACHE")
    counts = []
    for identity in (None, None, "one", "one", "two"):
        model = Sketcher()
        model.identity = identity
        frames(ALONE, look=alone, model=model, frames=0)
        counts.append(bool(model.requests))
    assert counts == [True, True, True, False, True]


SCALE = {"value": 1}


class Wrapper:
    def __init__(self):
        self.network = torch.nn.Linear(2, 2)
        self.calls = 0

    def generate(self, request):
        self.calls += SCALE["value"]


@pytest.mark.parametrize(
    "change",
    [
        lambda model, patch: model.network.weight.data.add_(1),
        lambda model, patch: setattr(model, "style", "ink"),
        lambda model, patch: patch.setitem(SCALE, "value", 2),
        lambda model, patch: patch.setattr(Wrapper, "generate", lambda self, request: None),
    ],
)
def test_any_change_from_outside_makes_an_object_another_model(change, monkeypatch):
    model = Wrapper()
    watch = Watch.of(model)
    first = watch.identity(model)
    model.generate(None)
    watch.after_drawing(model)
    assert Watch.of(model).identity(model) == first
    change(model, monkeypatch)
    assert watch.identity(model) != first


def test_a_look_serves_a_model_of_any_other_family(alone, tiny, tiny_look, pocket):
    right = frames(ALONE, look=alone, frames=0)
    video = frames(ALONE, look=alone, model=pocket, frames=0, steps=2)
    assert not np.array_equal(video, right)
    assert video[right.any(3)].mean(0) == pytest.approx(right[right.any(3)].mean(0), abs=15)
    right = frames("example:cloth", look=tiny_look, model="none", frames=0)
    assert np.array_equal(right, frames("example:cloth", look=tiny_look, model=tiny, frames=0, method="static-texture"))
    for model in (Sketcher(), pocket):
        assert np.abs(frames("example:cloth", look=tiny_look, model=model, frames=0, steps=2) - right).mean() < 5


@pytest.mark.parametrize("family", ["closed", "4 latent channels at 1/8, text width 768"])
@pytest.mark.parametrize("name", ["workflow.json", "comfy:z-image"])
def test_a_look_never_has_a_workflow_opened(tiny_look, family, name, monkeypatch):
    monkeypatch.setattr("meshreel.diffusion.closed.load.open_closed", lambda _: pytest.fail("It was opened."))
    look = replace(tiny_look, provenance=replace(tiny_look.provenance, model=name, family=family))
    assert frames("example:cloth", look=look, frames=0).any()
    with pytest.raises(MeshreelError, match=r"(?s)A prompt needs a model.*never runs a workflow"):
        frames("example:cloth", "blue", look=look, frames=0)


def returning(answer):
    return SimpleNamespace(size=32, generate=lambda request: answer)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (object(), {}, "an object with `size` and `generate"),
        (SimpleNamespace(size=(64, 64), generate=print), {}, "one side in pixels"),
        (returning(None), {}, "returned None"),
        (returning(np.ones((8, 8, 3))), {}, r"returned float64 \[8, 8, 3\]"),
        (Sketcher(), {"preset": "thesis"}, "gives only pictures"),
        (Sketcher(), {"method": "generative-rendering"}, "gives only pictures"),
        (Sketcher(), {"workers": 2}, "Python object has none"),
        ("none", {}, "A prompt needs a model"),
    ],
)
def test_what_cannot_work_is_refused(model, options, message):
    with pytest.raises(MeshreelError, match=message):
        list(render(ALONE, "red", model=model, **options))


def test_frame_by_frame_asks_for_each_frame():
    model = Sketcher()
    video = list(render(ALONE, "blue", model=model, method="per-frame"))
    assert len(video) == len(model.requests) == 4
    assert video[0][len(video[0]) // 2, video[0].shape[1] // 2].argmax() == 2
