"""Shots, jobs and messages, through the routes that the page calls."""

import shutil
import time
from pathlib import Path

import pytest
from PIL import Image

from meshreel import load_look
from meshreel.apps.studio.wording import cause_of, in_page_words
from tests.apps.studio.driver import Server, box, tetrahedron
from tests.apps.studio.test_ordinary_jobs import rigged


def test_shots_and_their_history_outlast_a_restart(tmp_path):
    with Server(tmp_path, "pocket") as server:
        first = server.set(prompt="red")["shot"]
        server.post(f"shots/{first}/rename", name="Opening")
        second = server.post(f"shots/{first}/duplicate")["shot"]
        server.set(angle="10")
        server.set(angle="20")
        server.set(prompt="blue")
        server.post(f"shots/{first}/delete")
    (tmp_path / "shots/damaged.json").write_text("{")
    with server:
        assert server.state["shots"] == [[second, "walk"]]
        assert server.post(f"shots/{second}/undo")["values"] == {
            "scene": "example:walk",
            "prompt": "red",
            "angle": "20",
        }
        assert "angle" not in server.post(f"shots/{second}/undo")["values"]
        assert server.post(f"shots/{second}/redo")["values"]["angle"] == "20"
        assert server.post(f"shots/{first}/restore")["shots"] == [[first, "Opening"], [second, "walk"]]


def test_a_job_that_fails_says_why_and_can_be_tried_again(tiny_folder, tmp_path):
    (tmp_path / "model").mkdir()
    with Server(tmp_path / "project", tmp_path / "model") as server:
        server.post("jobs", shot=server.with_box()["shot"], kind="looks")
        while (job := server.state["jobs"][0])["state"] != "failed":
            time.sleep(0.1)
        assert str(tmp_path / "model") in job["error"]
        shutil.copytree(tiny_folder, tmp_path / "model", dirs_exist_ok=True)
        server.post(f"jobs/{job['id']}/resume")
        assert len(server.finish()["looks"]) == 1


def test_a_stopped_job_that_is_discarded_leaves_nothing(server, hold):
    hold("Frames", 2)
    (job,) = server.post("jobs", shot=server.with_box()["shot"], kind="render")["jobs"]
    while not server.state["jobs"][0].get("status", "").startswith("Frames: 2"):
        time.sleep(0.1)
    server.post(f"jobs/{job['id']}/stop")
    while server.post(f"jobs/{job['id']}/discard")["jobs"]:
        time.sleep(0.1)
    assert not list(server.folder.glob("jobs/*"))


def test_opening_a_take_brings_back_its_scene_its_keys_and_its_deleted_look(server, tmp_path):
    before = server.with_box(size="32x32")["values"]
    Image.new("RGB", (32, 32), "green").save(tmp_path / "green.png")
    keys = server.drop(tmp_path / "green.png", frame=2)["keys"]["paintings"]
    state = server.run()
    shot, take, (look,) = state["shot"], state["take"]["id"], state["looks"]
    assert "deleted" in server.post(f"looks/{look}/delete")["problems"]["look"]
    server.post(f"shots/{shot}/keys/remove/2")
    server.drop(box(tmp_path / "peak.glb", tetrahedron()))
    state = server.post(f"takes/{take}/open")
    assert (state["shot"], state["values"], state["keys"]["paintings"]) == (shot, before, keys)
    assert (state["looks"], state["problems"], state["take"]["is_current"]) == ([look], {}, True)


def test_an_animation_that_is_dropped_later_joins_the_open_character(server, tmp_path):
    run = rigged(tmp_path / "run.glb", mesh=False, Run=0.5)
    assert "together with its character" in server.drop(run)["error"]
    shot = server.drop(rigged(tmp_path / "hero.glb"))["shot"]
    state = server.drop(run)
    assert (state["shot"], state["values"]["clip"], state["clay"]["count"]) == (shot, "run.glb", 12)


def test_extending_a_look_for_a_closer_shot_picks_one_with_more_views(server):
    server.with_box()
    (first,) = server.run("looks")["looks"]
    server.set(height="-60", distance="0.6", size="96x96")
    (second,) = server.run("extend")["looks"]
    before, after = (load_look(server.folder / f"looks/{name}.look") for name in (first, second))
    assert len(after.sources) > len(before.sources)


def test_the_frames_worth_painting_are_suggested(server):
    shot = server.with_box(camera="orbit", duration="0.5", background="white")["shot"]
    keys = server.post(f"shots/{shot}/keys/suggest")["keys"]
    assert 2 <= len(keys["suggested"]) < 12
    assert keys["coverage"] > 0.9


@pytest.mark.parametrize(
    ("message", "plain", "cause"),
    [
        (
            "Leave out either --depth-strength or --fps.",
            "Leave out either Depth strength or Frame rate.",
            "depth_strength",
        ),
        ("/p/scenes/0a1b/my box.glb: It is cut short.", "my box.glb: It is cut short.", None),
        (
            "/p/looks/0123456789ab.look has seen 9%. `meshreel look --extend` adds views.",
            "The look has seen 9%. Extend, beside the look, adds views.",
            None,
        ),
        ("Paint frame 8 next. `meshreel keys --frames 8` adds its guides.", "Paint frame 8 next.", "frames"),
    ],
)
def test_messages_are_in_the_pages_words(message, plain, cause):
    assert (in_page_words(message, Path("/p")), cause_of(message, None)) == (plain, cause)
