"""Long renders: memory, stops and farms."""

import errno
import gc
import itertools
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import numpy as np
import psutil
import pytest
import torch
import warp as wp
from PIL import Image

from benchmarks.delivery import read_exr
from meshreel import MeshreelError, load_scene, make_look, render
from meshreel.io.journal import Journal
from tests.gltf_builder import Gltf, turn
from tests.scenes import camera_at, cube, scene_of


def spinning(frames):
    """It also comes nearer, so that no keyframe serves twice."""
    return scene_of(
        cube(), duration=frames / 24, cameras={"Spin": lambda time: camera_at(130 * time, 20 + 2 * time, 7)}
    )


@pytest.fixture(scope="module")
def cube_look(tiny):
    return make_look(spinning(24), "a", model=tiny, steps=2)


@pytest.fixture
def video(tiny, cube_look):
    return lambda scene=None, **options: render(
        scene or spinning(12), **{"look": cube_look, "model": tiny, "steps": 2} | options
    )


def pngs(folder):
    return np.stack([Image.open(path) for path in sorted(Path(folder).glob("*.png"))]).astype(int)


def stop_after(count):
    seen = itertools.count(1)

    def watch(pixels):
        if next(seen) == count:
            raise KeyboardInterrupt

    return watch


def test_memory_does_not_grow_with_the_clip_and_batches_leave_no_jump(video):
    def live_bytes():
        gc.collect()
        things = gc.get_objects()
        tensors = {
            t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in things if type(t) is torch.Tensor
        }
        arrays = {array.ptr: array.capacity for array in things if type(array) is wp.array}
        return sum((arrays | tensors).values())

    short = np.stack(list(video(spinning(24), batch_size=1))).astype(int)
    assert np.abs(np.stack(list(video(spinning(24), batch_size=5))) - short).max() <= 2
    levels = [live_bytes() for number, _ in enumerate(video(spinning(450))) if number in (90, 440)]
    assert levels[1] - levels[0] < 500_000


def test_the_batch_shrinks_when_memory_runs_out(tiny, video, monkeypatch, caplog):
    expected, predict, most = np.stack(list(video(preset="high"))).astype(int), tiny.predict, 2

    def scarce(latents, *arguments):
        if len(latents) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return predict(latents, *arguments)

    monkeypatch.setattr(tiny, "predict", scarce)
    monkeypatch.setattr(tiny.features, "_budgets", {})
    assert np.abs(np.stack(list(video(preset="high", batch_size=8))) - expected).max() <= 2
    assert "batch size is now 2" in caplog.text
    most = 0
    with pytest.raises(MeshreelError, match="not enough memory"):
        list(video())


@pytest.mark.parametrize("output", ["a.mp4", "frames/"])
def test_a_stopped_run_goes_on_with_its_look_and_its_frames(video, tmp_path, monkeypatch, output):
    fresh, new = partial(video, look=None, prompt="a"), []
    fresh().save(f"{tmp_path}/whole/{output}")
    with pytest.raises(KeyboardInterrupt):
        fresh().save(f"{tmp_path}/parts/{output}", watch=stop_after(5))
    assert not list((tmp_path / "parts").glob(output.replace("/", "/*.png")))
    monkeypatch.setattr("meshreel.runtime.looks.paint_look", None)
    fresh(batch_size=1).save(f"{tmp_path}/parts/{output}", watch=new.append)
    assert len(new) == 7
    assert not list(tmp_path.rglob(".meshreel*"))
    if output == "frames/":
        assert np.abs(pngs(tmp_path / "parts/frames") - pngs(tmp_path / "whole/frames")).max() <= 2
    else:
        with av.open(tmp_path / "parts/a.mp4") as container:
            assert len(list(container.decode(video=0))) == 12


@pytest.mark.parametrize("change", ["seed", "prompt", "scene", "look", "model", "background"])
def test_work_from_other_inputs_is_never_reused(video, tiny, cube_look, tmp_path, monkeypatch, change):
    plate, new = tmp_path / "plate.png", []
    Image.new("RGB", (9, 9), "red").save(plate)
    options = {"background": plate, "method": "static-texture"}
    with pytest.raises(KeyboardInterrupt):
        video(**options).save(tmp_path / "a.mp4", watch=stop_after(5))
    if change == "background":
        Image.new("RGB", (9, 9), "blue").save(plate)
    if change == "model":
        monkeypatch.setattr(tiny, "stamp", "trained further")
    darker = replace(cube_look, texture=cube_look.texture // 2)
    late = replace(spinning(12), motion=lambda time: (cube().vertices * (1 + (time > 0.4)), np.ones(1, bool)))
    options |= {"seed": {"seed": 1}, "prompt": {"prompt": "b"}, "scene": {"scene": late}, "look": {"look": darker}}.get(
        change, {}
    )
    video(**options).save(tmp_path / "a.mp4", watch=new.append)
    assert len(new) == 12


def test_a_full_disk_and_a_damaged_frame_lose_only_themselves(video, tmp_path, monkeypatch):
    write, new = Journal.write, []

    def until_full(journal, name, data):
        if name == "00006.png":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(journal, name, data[:-30] if name == "00004.png" else data)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "write", until_full)
        with pytest.raises(MeshreelError, match="No space left"):
            video().save(tmp_path / "a.mp4")
    video().save(tmp_path / "a.mp4", watch=new.append)
    assert len(new) == 8


def test_two_runs_cannot_write_one_output(video, tmp_path):
    with pytest.raises(MeshreelError, match="another meshreel"):
        video().save(tmp_path / "a.mp4", watch=lambda _: video().save(tmp_path / "a.mp4"))


@pytest.fixture
def command(tiny_folder, cube_look, tmp_path):
    gltf = Gltf()
    gltf.clip("Spin", (gltf.node(mesh=gltf.mesh(*cube())), "rotation", [0, 2, 4], [turn(1, a) for a in (0, 170, 340)]))
    scene, look = gltf.save(tmp_path / "cube.glb"), cube_look.save(tmp_path / "a.look")
    line = [sys.executable, "-m", "meshreel", "render", scene, "--look", look, "--steps", "2", "-o", f"{tmp_path}/out/"]
    return line, np.stack(list(render(load_scene(scene), look=look, steps=2)))


def wait_for_frames(folder, process):
    while not list(folder.glob("out/.meshreel*/00003.png")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.mark.slow
def test_a_killed_command_goes_on(command, tmp_path):
    line, expected = command
    with subprocess.Popen(line, stderr=subprocess.PIPE) as process:
        wait_for_frames(tmp_path, process)
        process.kill()
    assert "Going on from an earlier run" in subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert np.abs(pngs(tmp_path / "out") - expected).max() <= 2


def worker_at_work(process):
    """Ray names a worker's process after the method that it is in."""
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                if "ray::Worker.frames" in " ".join(child.cmdline()):
                    return child
        time.sleep(0.02)
    pytest.fail(process.stderr.read())


@pytest.mark.slow
def test_a_local_cluster_listens_on_loopback_and_redoes_a_lost_workers_range(command, tmp_path):
    line, expected = command
    with subprocess.Popen([*line, "--workers", "2"], stderr=subprocess.PIPE, text=True) as process:
        worker = worker_at_work(process)
        worker.suspend()
        family = psutil.Process(process.pid).children(recursive=True)
        listening = {c.laddr.ip for child in family for c in child.net_connections("tcp") if c.status == "LISTEN"}
        worker.kill()
        assert "A worker was lost" in process.stderr.read()
    assert process.returncode == 0
    assert {address.removeprefix("::ffff:") for address in listening} <= {"127.0.0.1", "::1"}
    assert np.abs(pngs(tmp_path / "out") - expected).max() <= 2


JOIN = """
import ray, subprocess, sys
address = ray.init("local", num_cpus=2, include_dashboard=False).address_info["gcs_address"]
sys.exit(subprocess.run([*sys.argv[1:], "--ray", address]).returncode)
"""


@pytest.mark.slow
def test_a_cluster_of_the_users_makes_the_look_and_the_frames_and_passes_on_warnings(pocket, tmp_path):
    line = ["-m", "meshreel", "render", "example:cloth", "a", "--model=pocket", "--steps=2", "--duration=0.5"]
    loopback = os.environ | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "disabled",
    }
    command = [sys.executable, "-c", JOIN, sys.executable, *line, "--passes=all", "-o", f"{tmp_path}/##.exr"]
    run = subprocess.run(command, env=loopback, capture_output=True, text=True)
    assert (run.returncode, run.stderr.count("knows none of the prompt's words")) == (0, 1), run.stderr
    expected = render("example:cloth", "a", model=pocket, steps=2, duration=0.5, passes="all").frames()
    for path, frame in zip(sorted(tmp_path.iterdir()), expected, strict=True):
        channels = read_exr(path)
        assert channels.keys() == frame.channels.keys()
        for name, plane in frame.channels.items():
            np.testing.assert_allclose(channels[name], plane, atol=0.02 if name in "RGB" else 1e-3, err_msg=name)
