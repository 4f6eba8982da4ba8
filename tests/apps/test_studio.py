"""The studio, in a real browser."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager

import av
import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from meshreel import MeshreelError, load_look, load_scene
from meshreel.apps.cli.main import main
from meshreel.apps.studio.actions import Actions, Choices
from meshreel.apps.studio.runner import Runner, Task
from meshreel.apps.studio.workspace import Workspace
from tests.fbx_builder import text_fbx
from tests.gltf_builder import Gltf, slide
from tests.io.scenes.test_plain_formats import POINTS, obj
from tests.scenes import cube

PROMPT = "red <img src=x onerror=document.title='run'> $(touch run)"
expect.set_options(timeout=40_000)


@contextmanager
def studio(folder, model, **environment):
    command = [sys.executable, "-m", "meshreel", "studio", "--model", model]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


def frames_of(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]).astype(int)


def test_from_an_upload_to_a_playing_video(browser, tiny_folder, tmp_path, monkeypatch):
    gltf, tab, requests = Gltf(), browser.new_page(), []
    gltf.clip("Go <b>", slide(gltf.node(mesh=gltf.mesh(*cube())), [1, 0, 0], 0.5))
    (tmp_path / "cut.glb").write_bytes(gltf.save(tmp_path / "my box.glb").read_bytes()[:-40])
    tab.on("request", lambda request: requests.append(request.url))
    status, upload = tab.get_by_label("Status"), tab.locator("input[type=file]").first
    plays = "where => [...document.querySelectorAll(where + ' video')].some(video => video.currentTime > 0)"
    with studio(tmp_path, tiny_folder) as address:
        tab.goto(address)
        tab.wait_for_function(plays, arg="#clay")
        upload.set_input_files(tmp_path / "cut.glb")
        expect(status).to_have_value(re.compile(r"^meshreel: cut\.glb: It is cut short"))
        upload.set_input_files(tmp_path / "my box.glb")
        expect(tab.get_by_label("Scene", exact=True)).to_have_value("my box.glb")
        tab.get_by_label("Clip", exact=True).click()
        tab.get_by_role("option", name="Go <b>").click()
        expect(tab.locator("canvas")).to_be_visible()

        tab.get_by_label("Prompt").fill(PROMPT)
        tab.get_by_label("Quality").click()
        tab.get_by_role("option", name="draft").click()
        tab.get_by_role("button", name="Make looks").click()
        expect(status).to_have_value(re.compile("Pick a look"))
        tab.locator("#looks img").nth(2).click()
        expect(status).to_have_value(re.compile("Look 3 is picked"))
        tab.get_by_role("button", name="Render").click()
        tab.wait_for_function(plays, arg="#takes")

        tab.get_by_role("button", name="Framing and length").click()
        tab.get_by_label("duration").fill("20")
        tab.get_by_label("size").fill("1920x1080")  # so that the job outlasts the reload
        tab.get_by_role("button", name="Render").click()
        expect(status).to_have_value(re.compile(r"Frames: \d+ of 480, \d+:\d\d left"))
        expect(tab.locator("#frame img")).to_be_visible()
        assert tab.evaluate("[...document.querySelectorAll('video')].map(video => video.paused)") == [True, True]
        tab.reload()
        expect(status).to_have_value(re.compile(r"Frames: \d+ of 480"))
        tab.get_by_role("button", name="Cancel").click()
        expect(status).to_have_value(re.compile("Cancelled"))

        secret = tmp_path / "secret.txt"
        secret.write_text("secret")
        assert httpx.get(f"{address}/gradio_api/file={secret}", trust_env=False).status_code == 403
        assert httpx.get(address, headers={"Host": "example.invalid"}, trust_env=False).status_code == 400
        assert [url for url in requests if not url.startswith((address, "blob:", "data:"))] == []
    tab.goto("about:blank")
    with studio(tmp_path, tiny_folder, MESHREEL_PASSWORD="sesame") as address:
        assert httpx.get(f"{address}/config", trust_env=False).status_code == 401
        tab.goto(address)
        tab.locator("input[type=text]").fill("me")
        tab.locator("input[type=password]").fill("sesame")
        tab.get_by_role("button", name="Login").click()
        tab.wait_for_function(plays, arg="#takes")
        assert tab.locator("#takes video").count() == 1
        assert tab.locator("#takes textarea").first.input_value().startswith(PROMPT)
        command, saved = tab.locator("#takes textarea").last.input_value(), {}
        for label in ("Video", "Look", "GLB"):
            with tab.expect_download() as download:
                tab.locator("#takes").get_by_role("button", name=label, exact=True).click()
            download.value.save_as(saved.setdefault(label, tmp_path / download.value.suggested_filename))
        tab.get_by_role("button", name="Use this look").click()
        expect(tab.get_by_label("Prompt")).to_have_value(PROMPT)
        tab.get_by_label("Camera", exact=True).click()
        tab.get_by_role("option", name="fixed").click()
        tab.get_by_role("button", name="Render").click()
        expect(tab.locator("#takes video")).to_have_count(2)
        assert len({take.look for take in Workspace(tmp_path / "meshreel-studio").takes()}) == 1
        assert tab.title() == "meshreel studio"
    assert (load_look(saved["Look"]).provenance.seed, load_scene(saved["GLB"]).duration) == (2, 0.5)
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command)[1:]) == 0
    assert np.abs(frames_of("take.mp4") - frames_of(saved["Video"])).mean() < 1


def test_the_3d_view_gets_a_still_of_the_first_pose(tmp_path):
    actions = Actions(Workspace(tmp_path), Runner({}))
    walk, still = load_scene("example:walk"), load_scene(actions.solid(Choices("example:walk", None, "", "", {})))
    assert not still.clips
    np.testing.assert_allclose(still.vertices(0)[still.faces], walk.vertices(0)[walk.faces], atol=1e-5)


def test_an_upload_cannot_make_the_studio_read_other_files(tmp_path):
    workspace, gltf = Workspace(tmp_path / "studio"), Gltf()
    gltf.node(mesh=gltf.mesh())
    (tmp_path / "private.bin").write_bytes(gltf.data)
    (tmp_path / "private.usda").write_text('#usda 1.0\ndef Cube "A" {\n}\n')
    (tmp_path / "a.blend").write_text("BLENDER")
    for name, target in (
        ("a.usda", tmp_path / "private.usda"),
        ("b.usda", "../../../private.usda"),
        ("c.usda", "./a.usda"),
    ):
        (tmp_path / name).write_text(f"#usda 1.0\n(\n subLayers = [@{target}@]\n)\n")
    (tmp_path / "c.usda").write_text((tmp_path / "c.usda").read_text() + "#" * 500)
    assert len(load_scene(tmp_path / "c.usda").faces) == 12
    for files, cause in [
        ([gltf.save(tmp_path / "a.gltf", str(tmp_path / "private.bin"))], "missing"),
        ([gltf.save(tmp_path / "b.gltf", "../../../private.bin")], "missing"),
        (["a.usda"], "did not come with it"),
        (["b.usda"], "did not come with it"),
        (["c.usda", "a.usda"], "did not come with it"),
        (["a.blend"], "any file on this machine"),
    ]:
        with pytest.raises(MeshreelError, match=cause):
            workspace.add_scene([tmp_path / file for file in files])
    assert not list((tmp_path / "studio/scenes").iterdir())
    assert workspace.add_scene([tmp_path / "b.gltf", tmp_path / "private.bin"]).endswith("/b.gltf")


def test_files_that_are_dropped_together_are_a_sequence_or_a_character_and_its_animations(tmp_path):
    workspace, keys = Workspace(tmp_path / "studio"), [(2, "Lcl Rotation", "Z", 0, 90)]
    files = {
        "f_1.obj": obj(),
        "f_2.obj": obj(POINTS + 1),
        "hero.fbx": text_fbx().encode(),
        "run.fbx": text_fbx(mesh=False, keys=keys).encode(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert workspace.open(workspace.add_scene(list(tmp_path.glob("*.obj"))), None).duration == 1 / 24
    hero = workspace.add_scene(list(tmp_path.glob("*.fbx")))
    assert (workspace.clips(hero), workspace.open(hero, "run.fbx").playing) == (["run.fbx"], ("run",))
    with pytest.raises(MeshreelError, match="no clip"):
        workspace.open(hero, str(tmp_path / "run.fbx"))


def test_a_take_by_a_method_without_a_look_renders_and_its_command_runs(tmp_path, tiny_folder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = Workspace(tmp_path / "studio")
    options = {"method": "per-frame", "steps": "1", "duration": "0.1", "preset": "draft"}
    choices = Choices("example:cloth", None, str(tiny_folder), "red flag", options)
    Actions(workspace, Runner({"device": "cpu"})).render(choices, None, Task())
    (take,) = workspace.takes()
    assert main([*shlex.split(workspace.command(take))[1:], "--device=cpu"]) == 0
    np.testing.assert_array_equal(frames_of(tmp_path / "take.mp4"), frames_of(workspace.folder / take.video))
