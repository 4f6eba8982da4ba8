"""Ordinary jobs in a real browser, each of which a form without a project behind it gets wrong."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.apps.studio.driver import QUICK, Server, box, frames_of, tetrahedron
from tests.fbx_builder import text_fbx
from tests.gltf_builder import Gltf
from tests.io.scenes.test_plain_formats import POINTS, obj


def picked(tab):
    return tab(".picked[data-state=used] figure")


def test_a_takes_look_waits_for_its_scene(server, tab, tmp_path):
    server.with_box()
    (look,) = server.run()["looks"]
    tab.drop(box(tmp_path / "peak.glb", tetrahedron()))
    tab.button("Details of Take 1").click()
    tab.button("Use its look").click()
    expect(tab("#problem-look")).to_contain_text("fits nothing in this scene")
    assert tab.start()["field"] == "look"
    tab.field("Scene").select_option(label="cloth")
    tab.field("Scene").select_option(label="box.glb")
    expect(tab("#problem-look")).to_be_hidden()
    tab.run()
    assert [take["looks"] for take in server.records("takes")] == [[look], [look]]
    assert len(server.records("looks")) == 1


def test_a_picked_look_outlasts_keys_that_change_nothing(server, tab):
    server.with_box()
    server.run("looks", count=2)
    second = server.records("looks")[1]["id"]
    tab.button("Seed 1").click()
    expect(picked(tab)).to_have_attribute("data-look", second)
    tab.field("Prompt").click()
    for key in ("End", "Space", "Backspace", "Space", "Tab", "Tab"):
        tab.page.keyboard.press(key)
    tab.run()
    assert server.records("takes")[0]["looks"] == [second]

    tab.field("Prompt").fill("blue stripes")
    expect(tab(".plan")).to_contain_text("a new look")
    expect(picked(tab)).to_have_count(0)
    tab.button("Put them back").click()
    expect(picked(tab)).to_have_attribute("data-look", second)
    expect(tab.field("Prompt")).to_have_value("red stripes")


def test_the_look_that_a_render_made_stays_for_another_camera(server, tab):
    server.with_box()
    expect(tab.field("Prompt")).to_have_value("red stripes")
    tab.run()
    tab.field("Camera").select_option("orbit")
    tab.run()
    first, second = server.records("takes")
    assert (second["looks"], second["options"]["camera"]) == (first["looks"], "orbit")
    assert len(server.records("looks")) == 1


@pytest.mark.parametrize("changed", ["prompt", "scene"])
def test_a_change_while_looks_are_made_is_what_renders(server, tab, hold, tmp_path, changed):
    server.drop(box(tmp_path / "peak.glb", tetrahedron()))
    server.with_box()
    expect(tab.field("Prompt")).to_have_value("red stripes")
    go = hold()
    tab.field("How many looks").select_option("1")
    tab.start("Make looks")
    expect(tab(".job[data-state=running]")).to_be_visible()
    if changed == "prompt":
        tab.field("Prompt").fill("blue marble")
    else:
        tab.field("Scene").select_option(label="peak.glb")
    tab.start("Render")
    go.set()
    tab.finish()
    (old, new), (take,) = server.records("looks"), server.records("takes")
    assert old[changed] != new[changed] == take[changed] == server.state["values"][changed]
    assert take["looks"] == [new["id"]]
    expect(picked(tab)).to_have_attribute("data-look", new["id"])
    expect(tab(f".candidates [data-id='{old['id']}']")).to_have_count(0)


def test_making_looks_twice_gives_new_ones_and_a_reload_or_another_tab_keeps_all(server, tab, open_tab):
    server.with_box()
    tab.field("How many looks").select_option("2")
    tab.field("Prompt").fill("blue marble")
    tab.run("Make looks")
    tab.run("Make looks")
    assert [look["seed"] for look in server.records("looks")] == [0, 1, 2, 3]
    tab.button("Seed 2").click()
    expect(picked(tab)).to_contain_text("seed 2")
    tab.field("Negative").fill("blur")
    tab.page.reload()
    other = open_tab(server.address)
    for each in (tab, other):
        expect(each(".candidates img")).to_have_count(4)
        expect(picked(each)).to_contain_text("seed 2")
        expect(each.field("Prompt")).to_have_value("blue marble")
        expect(each.field("Negative")).to_have_value("blur")
    other.field("Duration").fill("1")
    expect(tab(".counter")).to_contain_text("0\u201323")


def test_a_render_is_offered_again_after_the_server_is_killed(open_tab, tiny_folder, tmp_path):
    server = Server(tmp_path / "project", tiny_folder)
    with server:
        server.with_box(prompt="", duration="6")
        Image.new("RGB", (64, 64), "green").save(tmp_path / "key.png")
        server.drop(tmp_path / "key.png")
    command = [sys.executable, "-m", "meshreel", "studio", f"--model={tiny_folder}", f"--port={server.port}"]
    with subprocess.Popen([*command, f"--folder={server.folder}"], stdout=subprocess.PIPE, text=True) as process:
        try:
            tab = open_tab(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0])
            tab.start()
            expect(tab(".job[data-state=running]")).to_be_visible()
        finally:
            process.kill()
    expect(tab("#offline")).to_be_visible()
    tab.field("Negative").fill("typed meanwhile")
    with server:
        expect(tab(".job")).to_contain_text("Stopped")
        expect(tab("#offline")).to_be_hidden()
        tab.button("Go on").click()
        expect(tab(".card")).to_have_count(1)
        assert server.state["values"]["negative"] == "typed meanwhile"
    (video,) = server.folder.glob("takes/*.mp4")
    assert len(frames_of(video)) == 144
    assert not list(server.folder.glob("jobs/*"))


def test_all_takes_can_be_reached_and_deleted_though_a_record_is_damaged(server, open_tab):
    server.with_box()
    first = server.folder / "takes" / server.run()["take"]["id"]
    for number in range(70):
        for ending in (".json", ".mp4"):
            shutil.copy(first.with_suffix(ending), first.with_name(f"{number:012}{ending}"))
    first.with_name("000000000007.json").write_text('{"scene": "exam')
    tab = open_tab(server.address)
    expect(tab("#library footer")).to_contain_text("71 takes")
    tab(".card").last.scroll_into_view_if_needed()
    expect(tab(".card")).to_have_count(71)
    tab.button("Delete Damaged record").click()
    expect(tab(".card")).to_have_count(70)
    tab(".card .open").last.press("Delete")
    expect(tab(".card")).to_have_count(69)
    tab.button("Undo", "#toasts").click()
    expect(tab(".card")).to_have_count(70)
    tab.button("Bin").click()
    tab.button("Empty the bin").click()
    tab.button("Delete for good").click()
    expect(tab(".card")).to_have_count(0)
    assert len(list(server.folder.rglob("*.mp4"))) == 70


def rigged(path, *, mesh=True, padding=0, **clips):
    """Each clip lifts the bone for so many seconds."""
    gltf = Gltf()
    bone = gltf.node(name="Hips")
    if mesh:
        skin = {"JOINTS_0": gltf.accessor([[0] * 4] * 4, "uint8"), "WEIGHTS_0": gltf.accessor([[1, 0, 0, 0]] * 4)}
        gltf.node(name="Body", mesh=gltf.mesh(attributes=skin), skin=gltf.add("skins", joints=[bone]))
    for name, seconds in clips.items():
        times = np.linspace(0, seconds, 2 + padding)
        gltf.clip(name, (bone, "translation", times, np.outer(times, [0, 1, 0])))
    return gltf.save(path)


def fbx_pair(folder):
    (folder / "take1.fbx").write_text(text_fbx())
    (folder / "take2.fbx").write_text(text_fbx(mesh=False, keys=[(2, "Lcl Rotation", "Z", 0, 90)]))
    return [folder / "take1.fbx", folder / "take2.fbx"]


DROPS = {
    "the larger file": (
        lambda at: [rigged(at / "hero.glb"), rigged(at / "run.glb", padding=500, Run=0.5)],
        {"run.glb": 0.5},
    ),
    "several clips": (
        lambda at: [rigged(at / "hero.glb"), rigged(at / "moves.glb", mesh=False, Walk=0.5, Run=0.25)],
        {"moves.glb: Walk": 0.5, "moves.glb: Run": 0.25},
    ),
    "only a number": (fbx_pair, {"take2.fbx": 1}),
}


@pytest.mark.parametrize("case", DROPS)
def test_a_character_plays_the_animation_that_is_dropped_with_it(server, tab, tmp_path, case):
    make, clips = DROPS[case]
    files = make(tmp_path)
    tab.drop(*files)
    expect(tab.field("Scene").locator(":checked")).to_have_text(files[0].name)
    expect(tab.field("Clip").locator(":checked")).to_have_text(next(iter(clips)))
    for label, seconds in clips.items():
        tab.field("Clip").select_option(label=label)
        expect(tab(".counter")).to_contain_text(f"{seconds:.2f} s")
    server.set(prompt="red", method="static-texture", **QUICK)
    tab.run()
    assert server.state["take"]["count"] == round(24 * seconds)


def test_a_sequence_that_is_dropped_with_another_obj_plays(tab, tmp_path):
    files = {f"wave_{number:02}.obj": obj(POINTS + number) for number in range(3)}
    for name, data in (files | {"floor.obj": obj() + b"# larger\n" * 100}).items():
        (tmp_path / name).write_bytes(data)
    tab.drop(*tmp_path.glob("*.obj"))
    expect(tab.field("Scene").locator(":checked")).to_have_text("wave_####.obj")
    expect(tab(".counter")).to_contain_text("0\u20132 ")
    expect(tab("#toasts")).to_contain_text("floor.obj")


def test_a_size_by_name_holds_and_a_wrong_one_does_not_hold_up_the_clay(server, tab):
    server.with_box()
    expect(tab.field("Prompt")).to_have_value("red stripes")
    tab.field("Size").fill("1080p")
    with tab.clay_request("1080p", "Rise"):
        tab.field("Clip").select_option("Rise")
    expect(tab(".counter")).to_contain_text("0\u20135 ")
    frame = tab(".picture").bounding_box()
    assert frame["width"] / frame["height"] == pytest.approx(16 / 9, abs=0.01)

    tab.field("Size").fill("huge")
    with tab.clay_request("Go"):
        tab.field("Clip").select_option("Go <b>")
    assert tab.start()["field"] == "size"
    expect(tab.field("Size")).to_be_focused()
    expect(tab("#problem-size")).to_be_in_viewport()
    expect(tab("#problem-size")).to_contain_text("Size must be")
    tab.field("Size").fill("1080p")
    expect(tab("#problem-size")).to_be_hidden()
    tab.field("Frames").fill("1")
    tab.run()
    (video,) = server.folder.glob("takes/*.mp4")
    assert frames_of(video).shape == (1, 1080, 1920, 3)
