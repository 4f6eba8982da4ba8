import errno
import os
import stat
import subprocess
import sys
from hashlib import sha256

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from meshreel.geometry import atlas, conformal, disk_cache
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.bake import find_texels
from meshreel.scene.shapes import Shape, torus
from tests.scenes import cube, scene_of


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MESHREEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/charts"


def ring(bumps=0.03, waves=9):
    smooth = torus(1, 0.5, 72)
    assert len(smooth.faces) > atlas.LARGEST_PIECE
    return Shape(smooth.vertices + bumps * np.sin(waves * smooth.vertices[:, [1, 2, 0]]), smooth.faces)


def sheet(place, rows=16, columns=160):
    u, v = np.meshgrid(np.linspace(0, 1, columns + 1), np.linspace(0, 1, rows + 1))
    first = (np.arange(rows)[:, None] * (columns + 1) + np.arange(columns)).reshape(-1, 1)
    faces = np.vstack([first + np.array(steps) for steps in ([0, 1, columns + 2], [0, columns + 2, columns + 1])])
    return Shape(np.stack(place(u, v), -1).reshape(-1, 3), faces)


def ramp():
    """Nearly flat, so each of its two pieces flattens evenly, but onto itself: each is over two turns long."""
    return sheet(lambda u, v: ((1 + v + u) * np.cos(30 * u), (1 + v + u) * np.sin(30 * u), 6 * u), 6, 600)


def untidy():
    """Faces that are doubled, back to back, wound against their neighbours, or without area."""
    shape = ring()
    faces = shape.faces.copy()
    faces[::97] = faces[::97, ::-1]
    return Shape(shape.vertices, np.vstack([faces, faces[100:130], faces[900:990, ::-1], faces[::50][:, [0, 0, 1]]]))


def with_lines():
    shape = ring()
    return Shape(shape.vertices, np.vstack([shape.faces, shape.faces[::500][:, [0, 0, 1]]]))


def in_a_new_run(shape, density=40):
    atlas._charts.cache_clear()
    return unwrap([scene_of(shape).pose(0)], density)


def assert_even_and_apart(shape):
    made = in_a_new_run(shape, 100)
    corners = shape.vertices[shape.faces]
    areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1)
    texels = np.abs(np.linalg.det((made.uvs[:, 1:] - made.uvs[:, :1]) * made.size))
    assert 0 <= made.uvs.min() <= made.uvs.max() <= 1
    assert not made.uvs[areas == 0].any()
    stretch = np.log(texels[areas > 0] / areas[areas > 0] / 100**2) / 2
    assert np.average(stretch**2, weights=areas[areas > 0]) < 0.13**2
    uvs = torch.tensor(made.uvs)
    first = find_texels(uvs, made.size).points.faces
    last = len(uvs) - 1 - find_texels(uvs.flip(0), made.size).points.faces
    assert (first != last).float().mean() < 1e-3
    assert len(first) > 0.25 * np.prod(made.size)


@pytest.mark.parametrize("make", [ramp, untidy, with_lines, lambda: sheet(lambda u, v: (10 * u, v, 0 * u))])
def test_a_dense_mesh_has_even_texels_and_no_face_on_another(make):
    assert_even_and_apart(make())


@settings(max_examples=4)
@given(st.floats(0, 0.06), st.integers(1, 12))
def test_so_has_a_bumpy_one(bumps, waves):
    assert_even_and_apart(ring(bumps, waves))


def test_a_bent_sheet_unrolls_into_one_chart_with_its_true_lengths():
    bent = sheet(lambda u, v: (np.cos(5 * u), np.sin(5 * u), v))
    ((rows, faces, flat),) = conformal.conformal_charts(100 * bent.vertices, bent.faces)
    assert len(rows) == len(bent.faces)
    np.testing.assert_allclose(atlas._edges(flat[faces]), atlas._edges(100 * bent.vertices[bent.faces]), rtol=1e-3)


def test_the_atlas_is_the_same_with_other_threads_and_maths_kernels(tmp_path):
    shape = ring()
    corners = atlas._normalised(shape.vertices[shape.faces]).astype(np.float32)
    (tmp_path / "corners").write_bytes(corners.tobytes())
    script = (
        "import hashlib, sys; from meshreel.geometry.atlas import _charts;"
        "print(hashlib.sha256(_charts(open(sys.argv[1], 'rb').read(), True)[1]).hexdigest())"
    )
    other = {**os.environ, "OPENBLAS_NUM_THREADS": "3", "OPENBLAS_CORETYPE": "Nehalem"}
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "corners"], env=other, text=True)
    assert printed.strip() == sha256(atlas._charts(corners.tobytes(), True)[1]).hexdigest()


def test_a_later_run_at_any_density_cuts_nothing_and_gives_the_same_atlas(monkeypatch, tmp_path):
    cold = in_a_new_run(ring(), 30)
    monkeypatch.setenv("MESHREEL_CACHE", str(tmp_path / "other"))
    in_a_new_run(ring(), 50)
    warm = in_a_new_run(ring(), 30)
    assert atlas._charts.cache_info().misses == 0
    assert warm.size == cold.size
    np.testing.assert_array_equal(warm.uvs, cold.uvs)


def test_another_shape_or_release_is_cut_anew(monkeypatch):
    in_a_new_run(cube())
    in_a_new_run(Shape(cube().vertices * [1, 1, 2], cube().faces))
    assert atlas._charts.cache_info().misses == 1
    monkeypatch.setattr(atlas, "recipe", lambda: b"another release")
    in_a_new_run(cube())
    assert atlas._charts.cache_info().misses == 1


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:-9] + b"\x41" * 9])
def test_a_damaged_file_is_made_again(folder, damage):
    cold = in_a_new_run(cube())
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    np.testing.assert_array_equal(in_a_new_run(cube()).uvs, cold.uvs)
    assert path.read_bytes() == whole


@pytest.mark.parametrize(("call", "code"), [("tempfile.mkstemp", errno.EROFS), ("pathlib.Path.replace", errno.ENOSPC)])
def test_a_read_only_or_full_disk_changes_nothing_and_keeps_nothing(folder, monkeypatch, call, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(call, fail)
        without = in_a_new_run(cube())
    assert not list(folder.iterdir())
    np.testing.assert_array_equal(without.uvs, in_a_new_run(cube()).uvs)


def test_a_file_in_the_folders_place_is_left_alone(folder):
    folder.parent.write_text("mine")
    assert in_a_new_run(cube()).uvs.any()
    assert folder.parent.read_text() == "mine"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_only_the_user_can_read_the_cache(folder):
    in_a_new_run(cube())
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 3500), ("MOST_FILES", 3)])
def test_the_files_unused_for_longest_make_room(folder, monkeypatch, limit, value):
    monkeypatch.setattr(disk_cache, limit, value)
    arrays = {"a": np.zeros(1000, np.uint8)}
    for age, key in enumerate("abc"):
        disk_cache.save(key, arrays)
        os.utime(folder / f"{key}.charts", (age, age))
    (folder / "notes.txt").write_text("mine")
    assert disk_cache.load("a")
    disk_cache.save("d", arrays)
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d", "notes"]


def test_what_is_larger_than_the_whole_cache_is_not_kept(monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 500)
    disk_cache.save("a", {"a": np.zeros(1000, np.uint8)})
    assert disk_cache.load("a") is None
