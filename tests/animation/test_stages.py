"""The laws of both stages. They hold for any model, so a tiny random one shows them."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import meshreel
from meshreel import MeshreelError, load_scene, make_look, render
from meshreel.animation.feature_injection import FeatureInjection
from meshreel.animation.selection import Content, pick_sources
from meshreel.config.presets import InjectionConfig, TexGenConfig
from meshreel.diffusion import store
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.tensors import alpha_of
from meshreel.io.look_file import look_bytes
from meshreel.scene.matching import match_objects
from meshreel.scene.scene import SceneObject, Viewpoint
from meshreel.scene.shapes import ellipsoid
from meshreel.scene.shot import make_shot
from meshreel.texturing.texgen_texture import TexGenTexture, unseen_cells
from meshreel.texturing.viewpoints import automatic_sources, frame_heights_per_unit
from tests.gltf_builder import Gltf, turn
from tests.scenes import CPU, camera_at, cube, quad, scene_of


@pytest.fixture(scope="module", params=["thesis", "standard"])
def film(tiny, tiny_look, request):
    def film(scene="example:cloth", **options):
        defaults = {"look": tiny_look, "model": tiny, "steps": 3, "fps": 3, "camera": "orbit", "preset": request.param}
        return np.stack(list(render(scene, **defaults | options))).astype(int)

    return film


@pytest.fixture(scope="module")
def whole(film):
    return film(batch_size=4)


def test_batch_size_does_not_change_the_video(film, whole):
    assert np.abs(film(batch_size=1) - whole).max() <= 1


def test_a_range_gives_the_same_frames_as_the_whole(film, whole):
    assert np.abs(film(frames="3-4") - whole[3:5]).max() <= 1


def test_features_that_do_not_fit_in_memory_are_extracted_again(film, whole, tiny, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_SHARE", 0)
    monkeypatch.setattr(tiny, "features", store.FeatureStore(CPU))
    np.testing.assert_array_equal(film(batch_size=4), whole)


@pytest.mark.parametrize("preset", ["thesis", "standard"])
def test_both_stages_at_once_equal_a_saved_look_and_leave_it_unchanged(tiny, tmp_path, preset):
    options = {"steps": 3, "preset": preset, "duration": 0.25}
    look = make_look("example:cloth", "red", model=tiny, negative="blur", **options)
    before = look_bytes(look)
    saved = list(render("example:cloth", look=look.save(tmp_path / "a.look"), **options))
    np.testing.assert_array_equal(saved, list(render("example:cloth", "red", model=tiny, negative="blur", **options)))
    list(render("example:cloth", look=look, model=tiny, camera="orbit", **options))
    assert look_bytes(look) == before


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"consistency": 0},
        {"denoise": 0.2},
        {"guidance": 1},
        {"depth_strength": 0},
        {"negative": ""},
        {"prompt": "ice"},
        {"steps": 5},
    ],
    ids=str,
)
def test_each_setting_matters(film, whole, change):
    assert np.abs(film(frames=0, **change) - whole[:1]).max() > 1


@pytest.mark.parametrize("size", [(35, 21), (21, 35), (8, 8)])
def test_any_size_comes_out_as_asked(film, size):
    assert film(size=size, frames=0).shape == (1, size[1], size[0], 3)


def test_a_frame_with_nothing_in_view_does_not_stop_the_clip(film):
    away = replace(load_scene("example:cloth"), cameras={"Pan": lambda time: camera_at(target=(40 * time, 1, 0))})
    frames = film(away, camera="Pan", fps=1)
    assert len(frames) == 2
    assert frames[1].std() > 0


def test_a_look_follows_its_objects_to_another_scale_and_order(film):
    scene = load_scene("example:cloth")
    split = scene.objects[0].vertex_count

    def motion(time):
        return 100 * np.roll(scene.vertices(time), -split, axis=0) + 5000, np.ones(2, bool)

    objects = tuple(replace(o, name="renamed") for o in scene.objects[::-1])
    moved = replace(scene, objects=objects, motion=motion)
    assert np.abs(film(moved, ground="none") - film(ground="none")).mean() < 0.5


def test_objects_of_one_topology_are_told_apart_by_name_and_then_by_order():
    left, right, third, other = (SceneObject(name, cube().faces, 8) for name in ("left", "right", "third", "other"))
    sheet = SceneObject("left", quad().faces, 4)
    assert match_objects([third, left, sheet, other], [left, right]) == [1, 0, None, 0]


def test_a_look_for_other_objects_is_refused(film):
    with pytest.raises(MeshreelError, match=r"fits no object in example:walk.*'Flag', 'Pole'"):
        film("example:walk")


def injection_of(model, look):
    run = render("example:cloth", look=look, model=model, preset="thesis").resumable
    return FeatureInjection(run.stage())


def test_no_network_runs_more_often_than_it_must(tiny, tiny_look, monkeypatch):
    counts = Counter()
    watched = {
        "unet": tiny.unet.conv_in,
        "hint": tiny._embed_hint,
        "encode": tiny.vae.encoder,
        "decode": tiny.vae.decoder,
    }
    hooks = [m.register_forward_hook(lambda _, __, out, n=n: counts.update({n: len(out)})) for n, m in watched.items()]
    shot, views = make_shot(load_scene("example:cloth"), duration=0.25), len(tiny_look.sources)
    monkeypatch.setattr(tiny, "features", store.FeatureStore(CPU))
    try:
        for _ in range(2):  # the second shot finds its source features kept
            list(render(shot.scene, look=tiny_look, model=tiny, duration=0.25, batch_size=2, preset="thesis"))
    finally:
        for hook in hooks:
            hook.remove()
    select = injection_of(tiny, tiny_look).select
    picked = len({pick for frame in range(6) for pick in select(rasterise(shot.viewpoint(frame), (24, 24)))[0]})
    assert 0 < picked < views
    assert counts == {"unet": 2 * 10 * (12 + picked), "hint": 12 + picked, "encode": 12, "decode": 12}


def test_a_frame_at_a_source_view_takes_its_features_token_for_token(tiny, tiny_look):
    source = tiny_look.sources[2]
    view = rasterise(source, (24, 24))
    picks, correspondences = injection_of(tiny, tiny_look).select(view)
    assert picks == (2,)
    for side in (12, 6, 3):
        index, weights = correspondences[side**2]
        covered = fragments_of(view, (side, side)).cells
        assert torch.equal(index.gather(1, weights.argmax(1, keepdim=True))[covered, 0].long(), covered)
        torch.testing.assert_close(weights.sum(1), torch.zeros(side**2).index_fill(0, covered, 1))


def test_the_trajectory_is_continuous_between_steps(tiny_look):
    trajectory = tiny_look.trajectory
    np.testing.assert_array_equal(trajectory.split_at(1, trajectory.alphas[1])[0, 0], trajectory.clean[1, 1])
    # The first view is never overwritten, so each step of it starts where the last one ended.
    alpha = trajectory.alphas[1]
    before, after = (
        np.tensordot(np.sqrt([alpha, 1 - alpha]), trajectory.split_at(0, a), 1) for a in (0.99 * alpha, alpha)
    )
    np.testing.assert_allclose(before, after, atol=2e-3 * np.abs(after).max())


def test_sources_are_picked_for_overlap_and_scale_until_the_frame_is_covered():
    frame, left = Content(np.ones(100, np.float32), 10), np.arange(100) < 60
    everything, nothing = np.ones(100, bool), np.zeros(100, bool)

    def pick(*sources):
        contents = [Content(np.ones(seen.sum(), np.float32), scale) for seen, scale in sources]
        return pick_sources(frame, contents, np.stack([seen for seen, _ in sources]), InjectionConfig().most_sources)

    assert pick((left, 10), (everything, 10)) == (1,)
    assert pick((everything, 40), (everything, 11)) == (1,)
    assert pick((left, 10), (left, 10), (~left, 10)) == (0, 2)
    assert pick((nothing, 10)) == ()
    assert len(pick(*[(np.arange(100) // 20 == k, 10) for k in range(5)])) == 3


def test_a_view_writes_what_it_sees_clearly_better_and_is_free_where_others_saw_a_slant():
    pose = scene_of(quad(0.6)).pose(0)
    cameras = [camera_at(65), camera_at(0), camera_at(0, distance=4.5), camera_at(0, distance=3)]
    sources = [Viewpoint(pose, camera) for camera in cameras]
    views = [rasterise(source, (48, 48)) for source in sources]
    better = TexGenConfig().better
    writes = TexGenTexture(views, unwrap([pose], 60), better)._writes
    written = [len(write.texels) / len(writes[1].texels) for write in writes]
    assert written[0] > 0.7
    assert written[2] < 0.1
    assert written[3] > 0.9
    unseen = [unseen_cells(view, views[:index], (12, 12), better) for index, view in enumerate(views)]
    assert [bool(cells.any()) for cells in unseen] == [True, True, False, False]


def test_unseen_surface_and_backgrounds_are_not_black():
    pose = scene_of(ellipsoid([1, 1, 1])).pose(0)
    sources = [Viewpoint(pose, camera_at(azimuth, distance=8)) for azimuth in (0, 120)]
    views = [rasterise(source, (48, 48)) for source in sources]
    texgen = TexGenTexture(views, unwrap([pose], 20), TexGenConfig().better)
    red, blue = torch.eye(3)[[0, 2], :, None, None]
    picture = red * alpha_of(views[0]) + blue * (1 - alpha_of(views[0]))
    texgen.write(0, picture)
    torch.testing.assert_close(texgen.texture, red.expand_as(texgen.texture))
    torch.testing.assert_close(
        texgen.render(1), red * alpha_of(views[1]) + blue * (1 - alpha_of(views[1])), atol=1e-3, rtol=0
    )


def test_automatic_sources_go_all_round_at_several_scales_and_add_the_shots_own():
    scene = scene_of(ellipsoid([1, 1, 1]))
    usual = automatic_sources(make_shot(scene))
    scales = [frame_heights_per_unit(source) for source in usual]
    assert len(usual) == 10
    assert max(scales) > 1.6 * min(scales)
    assert np.linalg.norm(np.mean([source.camera.forward[[0, 2]] for source in usual], axis=0)) < 0.05
    close = automatic_sources(make_shot(replace(scene, cameras={"Macro": lambda time: camera_at(distance=1.3)})))
    assert frame_heights_per_unit(close[10]) > 2 * max(scales)


@pytest.mark.parametrize("with_mesh", [True, False])
def test_the_user_can_give_the_source_views(tiny, tmp_path, with_mesh):
    gltf = Gltf()
    if with_mesh:
        gltf.node(mesh=gltf.mesh(*cube()))
    gltf.camera(translation=[0, 0, 6])
    gltf.clip(
        "Round",
        (gltf.node(children=[gltf.camera(translation=[0, 0, 9])]), "rotation", [0, 2 / 24], [turn(1, 0), turn(1, 180)]),
    )
    look = make_look(scene_of(cube()), "a", model=tiny, steps=1, sources=gltf.save(tmp_path / "views.glb"))
    positions = [source.camera.position for source in look.sources]
    np.testing.assert_allclose(positions, [[0, 0, 6], [0, 0, 9], [9, 0, 0], [0, 0, -9]], atol=1e-4)


def test_progress_counts_every_task_to_its_end(tiny):
    calls = []
    list(
        meshreel.render(
            "example:cloth", "a", model=tiny, steps=2, frames="0-2", progress=lambda *call: calls.append(call)
        )
    )
    assert [task for task, done, total in calls if done == total] == [
        "Unwrapping",
        "Look",
        "Background",
        "Planning",
        "Frames",
    ]
