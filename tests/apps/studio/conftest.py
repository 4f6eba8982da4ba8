import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from meshreel.apps.studio.running import Running
from tests.apps.studio.driver import Server, Tab

expect.set_options(timeout=60_000)


@pytest.fixture
def server(tmp_path, tiny_folder):
    with Server(tmp_path / "project", tiny_folder) as running:
        yield running


@pytest.fixture(scope="session")
def context(browser):
    with browser.new_context(viewport={"width": 1000, "height": 640}, reduced_motion="reduce") as shared:
        yield shared


@pytest.fixture
def open_tab(context):
    """Each tab ends with no error in its script, and no request to another host."""
    with ExitStack() as stack:
        yield lambda address: stack.enter_context(Tab(context.new_page(), address))


@pytest.fixture
def tab(server, open_tab):
    return open_tab(server.address)


@pytest.fixture
def hold(monkeypatch):
    """`hold(task, done)` makes jobs wait there, until the event that it gives is set or they are stopped."""

    def hold_at(task=None, done=0):
        go, report = threading.Event(), Running.progress

        def progress(self, name, count, total):
            report(self, name, count, total)
            while task in (None, name) and count >= done and not go.wait(0.02):
                report(self, name, count, total)

        monkeypatch.setattr(Running, "progress", progress)
        return go

    return hold_at
