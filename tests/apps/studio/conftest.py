import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

import meshreel
from meshreel.apps.studio.running import Running
from tests.apps.studio.driver import Server, Tab

expect.set_options(timeout=60_000)


@pytest.fixture
def server(tmp_path, tiny_folder, tiny, monkeypatch):
    """Tests that make a server of their own also load its model."""
    monkeypatch.setattr(meshreel, "load_model", lambda *_, **__: tiny, raising=False)
    with Server(tmp_path / "project", tiny_folder) as running:
        yield running


@pytest.fixture(scope="session")
def context(browser):
    with browser.new_context(viewport={"width": 920, "height": 520}, reduced_motion="reduce") as shared:
        shared.new_page()  # each test's first tab, which spares it the start of a process
        yield shared


@pytest.fixture
def open_tab(context):
    """Each tab ends with no error in its script, and no request to another host."""
    with ExitStack() as stack:
        pages = iter(context.pages[:1])
        yield lambda address: stack.enter_context(Tab(next(pages, None) or context.new_page(), address))
        stack.close()
        for page in context.pages[1:]:
            page.close()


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
