"""Stage 1 by layer and by part: colours, independence, crowds, sets and close-ups."""

import itertools
import logging

import numpy as np
import pytest
from PIL import Image

from meshreel import load_look, make_look, render
from meshreel.io.look_file import look_bytes
from meshreel.scene.shot import make_shot
from meshreel.texturing import surfaces
from meshreel.texturing.patches import texel_areas
from meshreel.texturing.report import report_coverage
from tests.scenes import camera_at
from tests.texturing.stage import (
    CAMERAS,
    COLOURS,
    PARTS,
    box,
    floor,
    hero,
    object_of,
    pixels_of,
    stage,
    static,
    the_set,
)

HUES = {"red": 0, "yellow": 55, "green": 120, "blue": 220, "purple": 280}
CUT = {"Cut": lambda time: CAMERAS["Wide" if time < 0.6 else "Close"](time)}


def colours_of(pixels):
    """The nearest hue's name, or none for a grey."""
    hue, saturation, _ = np.asarray(Image.fromarray(pixels[None].astype(np.uint8)).convert("HSV"), float)[0].T
    turns = np.abs((hue[:, None] * 360 / 255 - list(HUES.values()) + 180) % 360 - 180)
    return np.where(saturation > 25, np.array(list(HUES))[turns.argmin(1)], "")


def test_each_part_has_its_own_colour_wide_and_close_after_a_late_entrance(pocket):
    scene, size = stage([hero()], the_set(), entrance=0.4, cameras=CUT), (480, 270)
    look = make_look(scene, "in snow", part=PARTS, model=pocket, preset="draft")
    for frame, method in itertools.product((2, 3), ("static-texture", "feature-texture")):
        picture = static(scene, look, pocket, frame, size=size, method=method)
        for name, colour in COLOURS.items():
            assert (colours_of(picture[pixels_of(scene, name, size, "Cut", frame)]) == colour).mean() > 0.95, name


def test_a_character_in_a_set_is_the_same_as_alone(tiny):
    options = {"part": {"Head": "b"}, "model": tiny, "steps": 2, "camera": "Close", "preset": "draft"}
    scenes = stage([hero()]), stage([object_of("Other", {"": box([0.2] * 3, [3, 0.2, 0])}), hero()], the_set())
    looks = [make_look(scene, "a", **options) for scene in scenes]
    own_views = [view for view, source in enumerate(looks[1].sources) if source.pose.shown[1]]
    np.testing.assert_allclose(looks[0].trajectory.noise, looks[1].trajectory.noise[:, own_views], atol=0.02)
    alone, among = (static(*pair, tiny, camera="Close", size=(480, 270)) for pair in zip(scenes, looks, strict=True))
    own = pixels_of(scenes[0], "Hero", (480, 270), "Close")
    assert np.abs(alone - among)[own].mean() < 0.5 < alone[own].std(0).min()


def passes_for(model, scene, **options):
    calls = []
    hook = model.unet.conv_in.register_forward_hook(lambda _, __, output: calls.append(len(output)))
    try:
        return make_look(scene, "a", model=model, steps=1, preset="draft", **options), sum(calls)
    finally:
        hook.remove()


def test_a_crowd_costs_what_one_does_unless_it_is_worded_apart(tiny, tmp_path):
    far = {"Far": lambda time: camera_at(0, 20, 40, (9, 0, 9))}
    crowd = stage([hero(f"Extra {i}", (2 * (i % 10), 0, 2 * (i // 10))) for i in range(100)], cameras=far)
    one, least = passes_for(tiny, stage([hero()], cameras=far))
    look, passes = passes_for(tiny, crowd)
    assert passes <= 1.2 * least
    assert look.texture.size <= 1.2 * one.texture.size
    assert len(look_bytes(look)) < len(look_bytes(one)) + 100 * 40 * len(one.atlas.uvs)
    count = len(one.atlas.uvs)
    loaded = load_look(look.save(tmp_path / "crowd.look"))
    has_texels = loaded.atlas.uvs.any((1, 2))
    np.testing.assert_array_equal(loaded.source_faces[has_texels], np.flatnonzero(has_texels) % count)
    assert len(surfaces.surfaces_of(loaded, make_shot(crowd))) == 1
    apart, _ = passes_for(tiny, crowd, part={"Extra 7": "b"})
    assert set(apart.source_faces[has_texels] // count) == {0, 7}


def test_past_the_limit_the_smallest_actors_are_painted_together(tiny, monkeypatch):
    monkeypatch.setattr(surfaces, "MOST_ACTORS", 1)
    boxes = [object_of(f"box {i}", {"": box([0.3, 0.3 + 0.2 * i, 0.3], [i - 1, 1, 0])}) for i in range(3)]
    look, _ = passes_for(tiny, stage(boxes))
    assert {tuple(source.pose.shown) for source in look.sources} == {(False, False, True), (True, True, False)}


def sharpness(picture):
    """The root mean square of the gradient."""
    grey = picture.mean(2)
    return np.sqrt(np.square(np.diff(grey, axis=0)).mean() + np.square(np.diff(grey, axis=1)).mean())


def test_a_set_is_nearly_as_sharp_as_a_single_picture_of_it_along_a_track_and_across_a_cut(pocket):
    track = {"Track": lambda time: camera_at(0, 10, 6 if time < 0.6 else 2, (8 * min(time, 0.5), 1, 0))}
    scene = stage([], [object_of("Wall", {"": box([14, 5, 0.1], [4, 2, 0])})], cameras=track)
    options = {"model": pocket, "preset": "draft"}
    look = make_look(scene, "red brick", **options)
    singles = list(render(scene, "red brick", method="per-frame", **options))
    single = np.mean([sharpness(picture) for picture in singles])
    assert min(sharpness(static(scene, look, pocket, frame)) for frame in range(4)) > 0.8 * single


def test_a_set_is_seen_without_actors_from_the_shots_cameras_and_its_texels_go_where_they_look(tiny):
    tiles = [object_of(f"Floor.{i:03}", {"": floor(2.0).moved([4 * i, 0, 0])}) for i in range(12)]
    scene = stage([hero()], tiles, cameras=CUT)
    look, _ = passes_for(tiny, scene)
    eyes = [CAMERAS[name](0).position for name in ("Wide", "Close")]
    own = [source for source in look.sources if source.pose.shown[1]]
    assert not any(source.pose.shown[0] for source in own)
    assert all(any(np.allclose(source.camera.position, eye) for eye in eyes) for source in own)
    texels = texel_areas(look.atlas, np.arange(-24, 0)).reshape(12, 2).sum(1)
    assert texels[0] > 10 * texels[-1] > 0


def test_a_larger_frame_gets_tiles_and_coverage_names_the_object_that_lacks_them(tiny, caplog):
    scene, size = stage([hero()], the_set()[1:]), (96, 54)
    options = {"model": tiny, "steps": 2, "camera": "Close"}
    small, large = make_look(scene, "a", **options), make_look(scene, "a", size=size, **options)
    np.testing.assert_array_equal(small.trajectory.clean[:, :8], large.trajectory.clean[:, :8])
    soft, sharp = (report_coverage(make_shot(scene, "Close", size=size), look) for look in (small, large))
    assert soft.seen > 0.95 > 0.3 > soft.covered
    assert sharp.covered > 0.9
    with caplog.at_level(logging.WARNING):
        static(scene, large, tiny, camera="Close", size=size)
        assert not caplog.text
        static(scene, small, tiny, camera="Close", size=size)
    assert f"of {soft.worst_name!r} at half this shot's resolution" in caplog.text


@pytest.mark.parametrize("radius", [0.002, 0.05])
def test_a_part_that_is_tiny_or_enclosed_still_gets_views_and_texels(tiny, radius):
    shapes = {"Body": box([0.5] * 3, [0, 1, 0]), "Speck": box([radius] * 3, [0, 1, 0.5 if radius < 0.01 else 0])}
    look, _ = passes_for(tiny, stage([object_of("Thing", shapes)]), part={"Speck": "b"})
    assert 1 in look.source_regions
    assert texel_areas(look.atlas, np.flatnonzero(look.face_regions)).sum() > 100
