"""Times the studio in a real browser, which shares the machine's cores with the server. `fronts` prints the figures."""

import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from playwright.sync_api import Page, sync_playwright

import meshreel
from benchmarks.shots import PROMPT

Rows = dict[str, list[float]]
TAKES = 500
PRESSES = 40
SCRUBBED = {
    "`example:walk`": {"scene": "example:walk", "light": ""},
    "The same under a sun": {"scene": "example:walk", "light": "-30,35"},
    "`example:yard`, with its lights": {"scene": "example:yard", "light": ""},
}
LONG: dict[str, Any] = {"size": "512x512", "duration": "10"}
# Resolves with the milliseconds from the next such event until the page, as it is then painted, meets the condition.
TIMED = """() => {{ window.timed = new Promise(resolve => addEventListener("{event}", ({{ timeStamp }}) => {{
    const observer = new MutationObserver(() => {{
        if (!({condition})) return;
        observer.disconnect();
        requestAnimationFrame(() => resolve(performance.now() - timeStamp));
    }});
    observer.observe(document.body, {{ subtree: true, childList: true, attributes: true }});
}}, {{ once: true, capture: true }})); }}"""


@dataclass(frozen=True)
class Session:
    tab: Page
    folder: Path
    model: str

    def state(self) -> dict[str, Any]:
        return self.tab.request.get(f"{self.tab.url}api/state").json()

    def post(self, path: str, **body: str) -> None:
        """To the open shot. The page then has time to come to rest."""
        self.tab.request.post(
            f"{self.tab.url}api/shots/{self.state()['shot']}/{path}", data=json.dumps(body), headers=_JSON
        )
        self.tab.wait_for_timeout(3000)

    def arm(self, event: str, condition: str) -> None:
        self.tab.evaluate(TIMED.format(event=event, condition=condition))

    def timed(self) -> float:
        return self.tab.evaluate("window.timed")


_JSON = {"content-type": "application/json"}


@contextmanager
def opened(model: str) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        line = [sys.executable, "-m", "meshreel", "studio", "--model", model, "--folder", folder]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
                browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
                tab = browser.new_page(viewport={"width": 1366, "height": 768})
                tab.goto(re.findall(r"http://[\d.]+:\d+", next(iter(server.stdout or ())))[0])
                tab.locator("canvas.clay[data-frame]").wait_for(timeout=300_000)
                yield Session(tab, Path(folder), model)
            finally:
                server.terminate()


def scrubbing(session: Session) -> Rows:
    """To frames that have not been drawn before. After every fourth the hand rests, so a full frame is under way."""
    rows: Rows = {}
    for name, values in SCRUBBED.items():
        session.post("values", **values)
        count, track = session.state()["clay"]["count"], session.tab.locator(".track")
        width, shown = track.evaluate("track => track.offsetWidth"), int(track.get_attribute("aria-valuenow") or 0)
        for index, frame in enumerate(random.Random(0).sample([n for n in range(count) if n != shown], PRESSES)):
            session.arm("pointerdown", f"document.querySelector('canvas.clay').dataset.frame == {frame}")
            track.click(position={"x": (frame + 0.5) / count * width - 1, "y": 10})
            rows.setdefault(name, []).append(session.timed())
            session.tab.wait_for_timeout(200 if index % 4 == 3 else 0)
    return rows


def rendering(session: Session, rounds: int) -> Rows:
    """The studio's time runs from the press until the take is in the page. The first round is not counted."""
    model: Any = meshreel.load_model(session.model)
    rows: Rows = {}
    output = session.folder / "python.mp4"
    for seed in range(rounds + 1):
        for look in session.state()["looks"]:
            session.post(f"look/remove/{look}")
        session.post("values", scene="example:walk", prompt=PROMPT, seed=str(seed), **dict.fromkeys(LONG, ""))
        for name, options in (("A look and 48 frames", {}), ("240 frames of 512x512 from that look", LONG)):
            session.post("values", **options)
            seconds, browser = _press_render(session)
            looks = [session.folder / f"looks/{look}.look" for look in session.state()["looks"]] if options else None
            session.tab.wait_for_timeout(2000)
            started = time.perf_counter()
            meshreel.render(
                "example:walk", None if looks else PROMPT, look=looks, model=model, seed=seed, **options
            ).save(output)
            if seed:
                rows.setdefault(name, []).append(seconds / (time.perf_counter() - started))
                rows.setdefault(f"{name}: the browser's share of a core", []).append(browser / seconds)
    return rows


def _press_render(session: Session) -> tuple[float, float]:
    """The seconds that pass, and those that the browser spends."""
    count = len(list(session.folder.glob("takes/*.json")))
    session.arm("click", f"document.querySelectorAll('.card').length > {count}")
    before = _browser_seconds()
    session.tab.get_by_role("button", name="Render", exact=True).click()
    return session.timed() / 1000, _browser_seconds() - before


def _browser_seconds() -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2]) if "chrom" in process.name() else 0
    return total


def library(session: Session, rounds: int) -> Rows:
    """With copies of a take under other prompts."""
    tab, records = session.tab, sorted(session.folder.glob("takes/*.json"), key=lambda path: path.stat().st_mtime)
    take = json.loads(records[0].read_bytes())
    for number in range(len(records) + 1, TAKES + 1):
        copy = records[0].with_name(f"{number:012}.json")
        copy.write_text(json.dumps(take | {"number": number, "prompt": f"tiger n{number}", "created": number}))
        shutil.copy(records[0].with_suffix(".mp4"), copy.with_suffix(".mp4"))
    rows: Rows = {"Load the page": [], "Search": [], "Open a take": [], "Delete one": []}
    for number in range(100, 100 + rounds):
        started = time.perf_counter()
        tab.reload(wait_until="commit")
        tab.locator(".card").first.wait_for()
        rows["Load the page"].append(1000 * (time.perf_counter() - started))
        tab.wait_for_timeout(2000)
        session.arm("input", "document.querySelectorAll('.card').length === 1")
        tab.get_by_label("Search").fill(f"n{number}")
        rows["Search"].append(session.timed())
        session.arm("click", f"document.querySelector('.take-name').textContent === 'Take {number}'")
        tab.locator(".card .open").click()
        rows["Open a take"].append(session.timed())
        session.arm("keydown", "!document.querySelector('.card')")
        tab.keyboard.press("Delete")
        rows["Delete one"].append(session.timed())
    return rows
