import json

import pytest

import meshreel
from meshreel.apps.cli.main import main
from meshreel.config.methods import METHODS
from meshreel.runtime import looks

PROMPT = "red </script><script>document.title='run'</script> <b>DATA"


@pytest.fixture(scope="module")
def page(tiny, tmp_path_factory):
    return meshreel.compare("example:cloth", PROMPT, tmp_path_factory.mktemp("report"), model=tiny, steps=2, fps=3)


def test_the_report_holds_every_method_and_says_what_was_not_measured(page):
    takes = {take["label"]: take for take in json.loads(page.with_name("report.json").read_bytes())["takes"]}
    assert tuple(takes) == tuple(METHODS)
    assert takes["static-texture"]["static_distance"] == 0 < takes["feature-texture"]["static_distance"]
    assert takes["static-texture"]["look_seconds"] == takes["feature-texture"]["look_seconds"] > 0
    assert (takes["per-frame"]["look_seconds"], takes["per-frame"]["prompt_fidelity"]) == (None, None)


@pytest.mark.parametrize(("option", "values", "count"), [("consistency", "0.3, 0.7,1", 1), ("seed", "1,2,3", 3)])
def test_values_of_one_option_share_a_look_where_they_can(tiny_folder, tmp_path, monkeypatch, option, values, count):
    made, make = [], looks.paint_look
    monkeypatch.setattr(looks, "paint_look", lambda *arguments: made.append(1) or make(*arguments))
    line = ["compare", "example:cloth", "a", "--steps", "1", "--frames", "0-1", f"--{option}", values]
    assert main([*line, "--model", str(tiny_folder), "-o", str(tmp_path)]) == 0
    takes = json.loads((tmp_path / "report.json").read_bytes())["takes"]
    assert [float(take["settings"][option]) for take in takes] == [float(value) for value in values.split(",")]
    assert len({take["uv_mse"] for take in takes}) == 3
    assert len(made) == count


def test_the_page_plays_scrubs_and_magnifies_offline(page, browser):
    tab, requests, errors = browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.goto(page.as_uri())
    tab.get_by_text("frame 2", exact=True).wait_for()

    def pictures():
        return tab.locator("canvas").evaluate_all("all => all.map(canvas => canvas.toDataURL())")

    def changed_by(action):
        before = pictures()
        action()
        tab.wait_for_timeout(300)
        return [old != new for old, new in zip(before, pictures(), strict=True)]

    tab.get_by_role("slider").fill("4")
    tab.get_by_text("frame 4", exact=True).wait_for()
    assert changed_by(lambda: None) == [False] * 5
    assert changed_by(lambda: tab.get_by_role("slider").fill("5")) == [True] * 5
    assert changed_by(tab.get_by_label("Flicker heat map").check) == [False] + [True] * 4
    assert changed_by(tab.locator("canvas").first.hover) == [True] * 5
    assert (tab.locator("h1").inner_text(), tab.title()) == (PROMPT, "meshreel compare")
    assert tab.locator("tr", has_text="Prompt fidelity").locator("td").all_inner_texts() == ["not measured"] * 4
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
