"""Where kernels run, and in how many threads."""

import importlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import warp as wp

import meshreel
from meshreel.geometry import threads
from meshreel.geometry.fragments import project, render_texture
from meshreel.geometry.tensors import alpha_of, bind_texture
from tests.scenes import cube, gbuffer_of, points_of, scene_of
from tests.stand_in_gpu import stand_in_gpu, warp_without_cuda

PACKAGE = Path(meshreel.__file__).parent
KERNEL_MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if "\n@kernel" in path.read_text("utf-8")
]


def test_the_modules_with_kernels_are_found():
    assert {"meshreel.geometry.rasteriser", "meshreel.animation.propagation"} < set(KERNEL_MODULES)


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNEL_MODULES)
def test_kernels_compile_for_cuda_without_a_gpu(name, tmp_path):
    if not wp.get_cuda_toolkit_version():
        pytest.skip("needs a build of Warp with CUDA, which macOS has not")
    module = importlib.import_module(name)
    wp.compile_aot_module(module, arch=90, module_dir=tmp_path, use_ptx=True)
    (ptx,) = tmp_path.rglob("*.ptx")
    assert ptx.read_text().count(".entry ") >= Path(module.__file__).read_text("utf-8").count("\n@kernel")


def test_where_warp_cannot_use_the_gpu_kernels_run_on_the_cpu_and_say_so_once(caplog):
    with warp_without_cuda():
        expected = gbuffer_of(scene_of(cube()), device="mps")
        assert not caplog.messages
        for device in ("cuda", "cuda:0", "cuda:0"):  # a model's device has no number, and its tensors' has
            gbuffer = gbuffer_of(scene_of(cube()), device=device)
            assert (gbuffer.device, gbuffer.tensor_device) == ("cpu", device)
            np.testing.assert_array_equal(gbuffer.alpha.numpy(), expected.alpha.numpy())
    (message,) = caplog.messages
    assert "the CPU does the geometry" in message


def test_what_kernels_give_to_torch_is_on_the_gpu_and_does_not_mix_with_the_host():
    with stand_in_gpu("cuda") as gpu:
        gbuffer = gbuffer_of(scene_of(cube()), device=gpu.device)
        points = points_of(gbuffer)
        textures = bind_texture(torch.ones(3, 2, 2, device=gpu.device), torch.zeros(12, 3, 2, device=gpu.device))
        for tensor in (
            alpha_of(gbuffer),
            points.weights,
            project(gbuffer, points).facing,
            render_texture(gbuffer, textures),
        ):
            assert tensor.is_cuda
            with pytest.raises(RuntimeError, match="same device"):
                tensor + torch.ones(tensor.shape)


def test_frames_are_made_side_by_side_and_come_in_order(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    third_is_done = threading.Event()

    def work(number):
        if number == 0:
            assert third_is_done.wait(60)
        if number == 2:
            third_is_done.set()
        return number

    assert list(threads.map_frames(work, range(20), (8, 8))) == list(range(20))


@pytest.mark.parametrize("kind", ["clay", "depth", "normal", "uv", "mask"])
def test_a_preview_does_not_depend_on_the_number_of_threads(monkeypatch, kind):
    videos = []
    for count in (1, 5):
        monkeypatch.setattr(threads, "_cores", lambda count=count: count)
        videos.append(np.stack(list(meshreel.preview("example:cloth", kind=kind, size=(48, 32), fps=6))))
    np.testing.assert_array_equal(*videos)


def test_a_preview_needs_no_folder_to_keep_kernels_in(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | dict.fromkeys(("XDG_CACHE_HOME", "WARP_CACHE_PATH"), str(tmp_path / "file/cache"))
    arguments = ["preview", "example:cloth", "--size=16x16", "--frames=0", "-o", f"{tmp_path}/frames/"]
    subprocess.run([sys.executable, "-m", "meshreel", *arguments], env=environment, check=True)
    assert (tmp_path / "frames/00000.png").exists()
