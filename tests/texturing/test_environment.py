"""What is painted of the ground and the distance, when, and from which words."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshreel.config.options import Settings
from meshreel.config.presets import PRESETS
from meshreel.config.resolve import resolve
from meshreel.diffusion.families import model_facts
from meshreel.errors import MeshreelError
from meshreel.geometry.panorama import coverage, pixel_rays, screen_to_ray
from meshreel.io.look_file import load_look
from meshreel.progress import silent
from meshreel.scene.camera import perspective
from meshreel.scene.environment import DistantView, Environment
from meshreel.scene.ground import Site
from meshreel.scene.shapes import box
from meshreel.scene.shot import make_shot
from meshreel.texturing.distant_views import MOST_VIEWS, missing_views, ray_to_screen
from meshreel.texturing.environment import paint_environment
from meshreel.texturing.place_words import NOWHERE, split_prompt
from tests.scenes import camera_at, scene_of

PROMPT = "a red fox in snow"
OLD_LOOK = Path(__file__).parents[1] / "data/version-2.look"


def shot_of(camera, duration=0.0, size=None):
    scene = scene_of(box([1, 1, 1]).moved([0, 0.5, 0]), duration=duration, cameras={"Own": camera})
    return make_shot(scene, size=size)


def facing(azimuth, size=None):
    return shot_of(lambda _: camera_at(azimuth, 3, target=(0, 0.5, 0)), size=size)


def painted(model, look, shot, prompt=PROMPT, **options):
    preset = PRESETS["standard"]
    config = resolve(Settings(steps=2, **options), prompt, preset, model_facts(model, preset))
    return paint_environment(model, look, shot, config, silent)


@pytest.fixture(scope="module")
def bare():
    look = load_look(OLD_LOOK)
    return replace(look, environment=None, full_prompt=replace(look.full_prompt, text=PROMPT))


@pytest.fixture(scope="module")
def look(tiny, bare):
    return replace(bare, environment=painted(tiny, bare, facing(0)))


@pytest.mark.parametrize(
    ("prompt", "place", "subject"),
    [
        (PROMPT, "in snow", "red fox"),
        ("a knight in shining armour, red cape, misty forest, oil painting", "misty forest, oil painting", "knight"),
        ("a man on a horse in Tokyo at night", "in Tokyo, at night", "man"),
        ("a (golden:1.3) teapot on a wooden table with a cat", "on a wooden table", "golden teapot"),
        ("a fox in the snow chasing a rabbit", "in the snow", "fox"),
        ("a watercolor of a snow leopard", "snow, watercolor", "leopard"),
        ("masterpiece, 1girl, in a red dress, beach", "beach, masterpiece", "1girl"),
        ("a castle with a flag in its tower", NOWHERE, "castle"),
        ("a forest troll, dark wood", "forest", "troll"),
        ("red fox illustration, in snow, fox art", "in snow, illustration", "red fox"),
        ("oil painting, a fox in snow", "in snow, oil painting", "fox"),
        ("in a desert", "in a desert", ""),
        ("", NOWHERE, ""),
    ],
)
def test_the_place_is_told_from_the_subject(prompt, place, subject):
    assert split_prompt(prompt) == (place, subject)


@given(st.text("in a,.()\u00a0\n:1"))
def test_any_prompt_has_a_place(prompt):
    assert split_prompt(prompt).place


@settings(max_examples=12)
@given(st.floats(0.05, 2), st.floats(-89, 89), st.sampled_from([0, 40, 360]), st.floats(1, 3), st.booleans())
def test_the_views_cover_all_that_a_shot_shows_and_then_none_is_missing(lens, elevation, turn, zoom, has_horizon):
    shot = shot_of(lambda t: camera_at(turn * t, elevation, projection=perspective(lens / zoom**t)), duration=1.0)
    site = Site(None, has_set=False)
    matrices = list(map(ray_to_screen, missing_views(shot, site, (), has_horizon=has_horizon)))
    assert len(matrices) <= MOST_VIEWS
    for viewpoint in shot.spread(9):
        assert coverage(matrices, pixel_rays(screen_to_ray(viewpoint.camera), (12, 12))).min() > 0.6
    views = [DistantView(None, matrix) for matrix in matrices]
    assert not missing_views(shot, site, views, has_horizon=has_horizon)


def test_the_model_reads_the_subject_only_as_unwanted(tiny, bare, monkeypatch):
    texts = []
    embed = tiny.embed
    monkeypatch.setattr(tiny, "embed", lambda prompts: texts.extend(prompts) or embed(prompts))
    painted(tiny, bare, facing(0), negative="blur")
    assert set(texts[::2]) == {"blur, red fox"}
    assert all("snow" in text and "fox" not in text for text in texts[1::2])


@pytest.mark.parametrize(
    ("prompt", "size"), [(PROMPT, None), (PROMPT, (1280, 720)), ("a blue bear in snow", (90, 160))]
)
def test_a_saved_look_paints_nothing_for_its_own_shot(tiny, look, tmp_path, prompt, size):
    saved = load_look(look.save(tmp_path / "a.look"))
    assert painted(tiny, saved, facing(0, size), prompt) is saved.environment
    assert np.array_equal(saved.environment.tile, look.environment.tile)
    for own, kept in zip(look.environment.views, saved.environment.views, strict=True):
        assert np.array_equal(own.pixels, kept.pixels)


def test_shots_that_look_elsewhere_keep_the_place_and_agree_on_the_rest(tiny, look):
    def by_direction(environment):
        return {view.ray_to_screen.round(6).tobytes(): view.pixels for view in environment.views}

    one, other = (painted(tiny, look, facing(azimuth)) for azimuth in (150, 200))
    assert one.views[:3] == look.environment.views
    assert one.tile is look.environment.tile
    shared = by_direction(one).keys() & by_direction(other).keys() - by_direction(look.environment).keys()
    assert shared
    assert all(np.array_equal(by_direction(one)[key], by_direction(other)[key]) for key in shared)
    assert len({view.pixels.tobytes() for view in one.views}) == len(one.views)


def test_other_words_paint_another_place_which_the_look_then_keeps(tiny, look):
    assert painted(tiny, look, facing(0), "a red fox on a beach").words == "on a beach"
    worded = replace(look, environment=painted(tiny, look, facing(0), environment="dunes"))
    assert worded.environment.words == "dunes"
    assert painted(tiny, worded, facing(0)) is worded.environment


def test_without_a_ground_there_is_no_tile_and_no_horizon(tiny, bare):
    environment = painted(tiny, bare, facing(0), ground="none")
    assert environment.tile is None
    assert not environment.has_horizon


def test_an_old_strip_gains_only_a_ground_and_a_painted_sphere_nothing(tiny):
    old = load_look(OLD_LOOK)
    environment = painted(tiny, old, facing(0), old.prompt)
    assert environment.sphere is old.environment.sphere
    assert environment.tile is not None
    assert not environment.views
    own = replace(old, environment=Environment(environment.sphere))
    assert painted(tiny, own, facing(0), old.prompt) is own.environment


def test_a_damaged_environment_is_refused(look, tmp_path):
    environment = look.environment
    for change in (
        {"views": (replace(environment.views[0], ray_to_screen=np.ones((3, 3))),)},
        {"tile": environment.tile[1:]},
        {"repeats": 0},
    ):
        with pytest.raises(MeshreelError, match="damaged"):
            load_look(replace(look, environment=replace(environment, **change)).save(tmp_path / "a.look"))
