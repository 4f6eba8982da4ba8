import gc
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.mock_hub import SERVER

# No test may reach the real hub, whose client reads these when it is imported.
os.environ.update(
    HF_HUB_OFFLINE="1", HF_ENDPOINT=f"http://127.0.0.1:{SERVER.server_port}", HF_HUB_DISABLE_IMPLICIT_TOKEN="1"
)
os.environ["HF_HUB_ETAG_TIMEOUT"] = "10"  # the mock answers at once, whatever this machine allows its own hub
os.environ["MESHREEL_CACHE"] = (_CACHE := tempfile.TemporaryDirectory()).name  # nor the user's cache
os.environ["MESHREEL_KEYFRAME_CACHE"] = "0"  # or one render would stand in for the next

import pytest
from hypothesis import settings

import meshreel
from benchmarks.random_models import Architecture, save_random_model

gc.set_threshold(100_000)  # the libraries' objects are many, and tiny networks make garbage quickly
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Unlike both SD 1.5 and the pocket model in every size, so that a constant in place of a config value shows.
TINY = Architecture(
    channels=(8, 16, 16),
    layers=1,
    heads=2,
    groups=4,
    latent_side=12,
    latent_channels=3,
    vae_channels=(4, 8),
    vae_scale=0.4,
    hint_channels=(4, 8),
    texts=((12, 2, 2),),
    depths=(1, 1, 0),
    window=20,
)
SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs the ../shared folder of third-party scenes and configs"
)
# `.ci/test` sets this to a Python that has bpy. The tests run their own scripts in it, so Blender itself will not do.
BPY = os.environ.get("MESHREEL_BLENDER", "")
needs_blender = pytest.mark.skipif("python" not in Path(BPY).name, reason="needs MESHREEL_BLENDER: a Python with bpy")


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("tiny"), TINY)


@pytest.fixture(scope="session")
def tiny_v_folder(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("tiny-v"), replace(TINY, prediction="v_prediction"))


@pytest.fixture(scope="session")
def tiny(tiny_folder):
    return meshreel.load_model(str(tiny_folder), device="cpu")


@pytest.fixture(scope="session")
def tiny_look(tiny):
    return meshreel.make_look("example:cloth", "red stripes", model=tiny, steps=3, negative="blur", preset="thesis")


@pytest.fixture(scope="session")
def pocket():
    return meshreel.load_model("pocket", device="cpu")


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    # No name resolves, so the browser can reach loopback and nothing else.
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-3d-apis",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)
