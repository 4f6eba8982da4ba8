"""Sequences whose polygons and objects change from file to file."""

import gc
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from meshreel import MeshreelError, load_scene
from meshreel.io.scenes.recorders import recording
from meshreel.scene.shot import make_shot
from tests.remeshed import NOTHING, ball


def write(folder, frames, first=1001):
    """Each frame has meshes by their names, which are also those of their materials."""
    folder.mkdir(exist_ok=True)
    for number, meshes in enumerate(frames, first):
        lines, start = ["# a frame"], 1
        for name, mesh in meshes.items():
            lines += [f"o {name}", f"usemtl {name}", *(f"v {x} {y} {z}" for x, y, z in mesh.positions)]
            lines += [f"f {a} {b} {c}" for a, b, c in mesh.faces + start]
            start += len(mesh.positions)
        (folder / f"water_{number}.obj").write_text("\n".join(lines))
    return folder


def test_every_frame_shows_its_own_file_at_any_rate(tmp_path):
    water = [NOTHING, ball(1), ball(1, (0.1, 0, 0)), ball(2, (0.2, 0, 0)), NOTHING, ball(3, (0.3, 0, 0))]
    rock = ball(0, (5, 0, 0))
    scene = pickle.loads(pickle.dumps(load_scene(write(tmp_path, [{"Rock": rock, "Water": own} for own in water]))))
    assert [(o.name, o.materials[0].name) for o in scene.objects] == [("Rock", "Rock"), ("Water", "Water")]
    shot = make_shot(scene, fps=Fraction(10))
    assert (shot.frame_count, scene.first_frame) == (6, 1001)
    for number, own in enumerate(water):
        pose = shot.viewpoint(number).pose
        assert pose.shown.tolist() == [True, own is not NOTHING]
        assert list(pose.remeshed) == [1]
        drawn = pose.remeshed[1]
        assert_allclose(drawn.vertices[drawn.faces], own.positions[own.faces], atol=1e-6)


def test_a_damaged_frame_and_one_past_the_limit_are_named(tmp_path, monkeypatch):
    write(tmp_path, [{"Water": ball(0)}, {"Water": ball(1)}, {"Water": ball(2, (np.nan, 0, 0))}])
    with pytest.raises(MeshreelError, match=r"'Water' holds NaN or infinity at 0\.083"):
        load_scene(tmp_path)
    monkeypatch.setattr(recording, "MOST_IN_A_REMESH", 100)
    with pytest.raises(MeshreelError, match=r"'Water' change, and are over the limit of 100 .*\n.*--hide 'Water'"):
        load_scene(tmp_path)


def test_a_longer_sequence_holds_no_more_meshes_in_memory(tmp_path):
    def peak(frames):
        folder = write(tmp_path / str(frames), [{"Water": ball(seed, count=1000)} for seed in range(frames)])
        gc.collect()
        tracemalloc.start()
        load_scene(folder)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)  # imports
    one_mesh = 1000 * 3 * 8 + 2000 * 3 * 8
    assert peak(12) - peak(4) < 2 * one_mesh
