"""A studio on loopback, and a browser's tab on it, as the tests drive them."""

import json
import time
from contextlib import ExitStack

import av
import httpx2
import numpy as np
from playwright.sync_api import expect

from meshreel.apps.studio.server import serving
from meshreel.scene.shapes import Shape
from tests.gltf_builder import Gltf, slide
from tests.scenes import cube

QUICK = {"preset": "draft", "steps": "1"}


class Server:
    def __init__(self, folder, model, **options):
        self.folder, self.options = folder, {"model": str(model), "device": "cpu", **options}
        self.port, self._stack = 0, ExitStack()

    def __enter__(self):
        self.address = self._stack.enter_context(serving(self.folder, "127.0.0.1", self.port, self.options))
        self.port = int(self.address.rpartition(":")[2])
        client = httpx2.Client(base_url=f"{self.address}/api/", trust_env=False, timeout=60)
        self.http = self._stack.enter_context(client)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    @property
    def state(self):
        return self.get("state")

    def set(self, **values):
        return self.post(f"shots/{self.state['shot']}/values", **values)

    def drop(self, *files, **place):
        for file in files:
            self.http.put("drops/0123abcd", params={"name": file.name}, content=file.read_bytes()).raise_for_status()
        return self.http.post("drops/0123abcd", json={"shot": self.state["shot"], **place}).json()

    def with_box(self, prompt="red stripes", **values):
        """A shot that renders in a moment."""
        self.drop(box(self.folder.parent / "box.glb"))
        return self.set(prompt=prompt, **QUICK | values)

    def run(self, kind="render", **more):
        self.post("jobs", shot=self.state["shot"], kind=kind, **more)
        return self.finish()

    def finish(self):
        while any(job["state"] in ("running", "waiting") for job in self.state["jobs"]):
            time.sleep(0.1)
        assert self.state["jobs"] == []
        return self.state

    def records(self, kind):
        """The oldest first, as they are on disk."""
        records = [json.loads(path.read_bytes()) | {"id": path.stem} for path in self.folder.glob(f"{kind}/*.json")]
        return sorted(records, key=lambda record: record.get("created", 0))


class Tab:
    def __init__(self, page, address):
        self.page, self._faults = page, []
        self._listeners = {
            "pageerror": lambda error: self._faults.append(error.stack),
            "request": lambda request: request.url.startswith(address) or self._faults.append(request.url),
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)
        page.goto(address)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.goto("about:blank")
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)
        assert self._faults == []

    def __call__(self, selector):
        return self.page.locator(selector)

    def field(self, label):
        """Its section is opened first."""
        field = self("#inspector").get_by_label(label, exact=True)
        field.evaluate("field => field.closest('details').open = true")
        return field

    def button(self, name, within="body"):
        return self(within).get_by_role("button", name=name, exact=True)

    def drop(self, *files):
        with self.page.expect_response(
            lambda response: "/drops/" in response.url and response.request.method == "POST"
        ):
            self("#files").set_input_files(files)

    def start(self, label="Render"):
        with self.page.expect_response(lambda response: response.url.endswith("/api/jobs")) as answer:
            self.button(label).click()
        return answer.value.json()

    def run(self, label="Render"):
        assert "error" not in self.start(label)
        self.finish()

    def finish(self):
        expect(self("#bar.is-busy")).to_have_count(0)
        expect(self(".job[data-state=running], .job[data-state=waiting]")).to_have_count(0)
        assert self(".job").all_inner_texts() == []

    def download(self, control, folder):
        with self.page.expect_download() as download:
            control.click()
        download.value.save_as(path := folder / download.value.suggested_filename)
        return path

    def clay_request(self, *parts):
        """Waits for a clay frame of a view that holds these texts."""
        return self.page.expect_response(
            lambda response: "/api/clay" in response.url and response.ok and all(part in response.url for part in parts)
        )


def box(path, shape=None):
    gltf = Gltf()
    node = gltf.node(mesh=gltf.mesh(*(shape or cube())), name="Box")
    gltf.clip("Go <b>", slide(node, [1, 0, 0], 0.125))
    gltf.clip("Rise", slide(node, [0, 1, 0], 0.25))
    return gltf.save(path)


def tetrahedron():
    return Shape(np.vstack([np.eye(3), np.zeros(3)]), np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]]))


def frames_of(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]).astype(int)
