"""Serves the studio: to this machine alone, unless there is a password."""

import errno
import ipaddress
import os
import shutil
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from meshreel.apps.studio.notices import quiet_requests
from meshreel.config.options import Settings
from meshreel.errors import MeshreelError, require
from meshreel.io.files import writing

PASSWORD = "MESHREEL_PASSWORD"
PORTS = range(7860, 7960)
_LOOPBACK_NAMES = ["127.0.0.1", "localhost", "[::1]"]


@contextmanager
def serving(folder: Path, host: str, port: int | None, model_options: Mapping[str, Any]) -> Iterator[str]:
    """Gives the page's address."""
    Settings(**model_options)
    password, host = os.environ.get(PASSWORD), host.strip("[]")
    if not _is_loopback(host) and not password:
        raise MeshreelError(f"On {host}, other machines can reach the studio. Set a password in {PASSWORD} first.")
    for module in ("fastapi", "uvicorn"):
        require(module, "The studio", "studio")
    import uvicorn

    from meshreel.apps.studio.app import make_app
    from meshreel.apps.studio.studio import Studio

    name = f"[{host}]" if ":" in host else host
    with _claimed(folder), _listening(host, port) as listener, quiet_requests():
        studio = Studio(folder, model_options)
        shutil.rmtree(studio.project.cache / "drops", ignore_errors=True)
        # A web site can point a name of its own at 127.0.0.1, and must not get in under it.
        app = make_app(studio, ["*"] if password else [*_LOOPBACK_NAMES, name], password)
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=2
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="meshreel-server", daemon=True)
        address = f"http://{name}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            studio.is_closing = server.should_exit = True
            thread.join()
            studio.jobs.close()


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    with writing(folder):
        (folder / "cache").mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / "cache/lock", blocking=False).acquire()
        except Timeout as error:
            raise MeshreelError(f"Another studio has {folder} open. Use its page, or give another --folder.") from error
    with lock:
        yield


def _listening(host: str, port: int | None) -> socket.socket:
    for number in PORTS if port is None else [port]:
        try:
            listener = socket.create_server((host, number), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                break
        else:
            # Connections inherit this. Without it, a small answer waits 40 ms for its headers to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise MeshreelError(f"Cannot listen on {host}, port {port or PORTS[0]}. Give another --port or --host.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
