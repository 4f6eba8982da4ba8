"""Serves the studio: to this machine alone unless there is a password, and with nothing from other hosts."""

import hmac
import ipaddress
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from meshreel.config import limits
from meshreel.config.options import DEFAULT_MODEL, Settings
from meshreel.errors import MeshreelError, require

PASSWORD = "MESHREEL_PASSWORD"
_STYLE = """
#looks .grid-wrap { max-height: 520px; min-height: 0; padding-top: 30px }
#looks .thumbnail-item { aspect-ratio: 4 }
#frame .image-frame, #frame img { width: 100%; height: 100%; object-fit: contain }
"""
_LOOPBACK_NAMES = ["127.0.0.1", "localhost", "[::1]"]
# The browser itself then refuses anything from elsewhere, whatever a library or a scene asks for.
_POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


class _OwnFilesOnly:
    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def guarded(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"content-security-policy", _POLICY)]
            await send(message)

        await self._app(scope, receive, guarded)


@contextmanager
def serving(folder: Path, host: str, port: int | None, model_options: Mapping[str, Any]) -> Iterator[str]:
    """Gives the page's address."""
    password, name = os.environ.get(PASSWORD), Settings(**model_options).model or DEFAULT_MODEL
    if not _is_loopback(host) and not password:
        raise MeshreelError(f"On {host}, other machines can reach the studio. Set a password in {PASSWORD} first.")
    require("gradio", "The studio", "studio")
    # Gradio serves all that is in its cache, which by default it shares with every other Gradio program.
    os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=str(folder.absolute() / "cache/gradio"))
    os.environ.pop("GRADIO_ALLOWED_PATHS", None)
    import gradio as gr
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    from meshreel.apps.studio.actions import Actions
    from meshreel.apps.studio.page import Page
    from meshreel.apps.studio.runner import Runner
    from meshreel.apps.studio.workspace import Workspace

    runner = Runner(model_options)
    blocks = Page(Actions(Workspace(folder), runner), list(dict.fromkeys([name, "pocket"]))).blocks
    # Gradio polls its queue every millisecond, except on Windows, and each time takes the interpreter from the job.
    blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = 0.05
    # A web site can point a name of its own at 127.0.0.1, and must not get in under it.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["*"] if password else [*_LOOPBACK_NAMES, host])
    try:
        _, address, _ = blocks.launch(
            server_name=host,
            server_port=port,
            auth=(lambda _, typed: hmac.compare_digest(typed.encode(), password.encode())) if password else None,
            auth_message="Any name will do.",
            allowed_paths=[str(folder / inner) for inner in ("looks", "takes", "cache")],
            max_file_size=limits.UPLOAD_BYTES,
            app_kwargs={"middleware": [hosts, Middleware(_OwnFilesOnly)]},
            theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
            css=_STYLE,
            **dict.fromkeys(("share", "ssr_mode", "mcp_server", "enable_monitoring", "run_history", "pwa"), False),
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise MeshreelError(f"Cannot listen on {host}, port {port or 7860}. Give another --port or --host.") from error
    logging.getLogger("meshreel").addHandler(runner)
    try:
        yield address
    finally:
        logging.getLogger("meshreel").removeHandler(runner)
        runner.cancel()
        blocks.close(verbose=False)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
