"""The queue of jobs, which run one at a time. A job has a record until it is done, so one that stops can go on."""

import logging
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import meshreel
from meshreel.apps.studio.records import JobRecord, new_id, read_each
from meshreel.apps.studio.running import Running, StoppedError
from meshreel.errors import MeshreelError
from meshreel.memory import plain_memory_errors

log = logging.getLogger(__name__)


class Jobs:
    def __init__(self, folder: Path, work: Callable[[Running], None], changed: Callable[[], None]) -> None:
        self._folder = folder
        self._work = work
        self._changed = changed
        self._lock = threading.RLock()
        self._pool = ThreadPoolExecutor(1, "meshreel-job")
        self._waiting: deque[str] = deque()
        self.all = dict(sorted(read_each(JobRecord, folder), key=lambda item: item[1].created))
        self.running: Running | None = None

    def states(self) -> list[tuple[str, JobRecord, str]]:
        with self._lock:
            return [(name, job, self._state(name)) for name, job in self.all.items()]

    def submit(self, job: JobRecord) -> None:
        """The same render is not queued twice, and one that was stopped goes on."""
        with self._lock:
            same = [name for name, other in self.all.items() if other.but(created=job.created, error="") == job]
            name = same[0] if same and job.kind != "looks" else new_id()
            self.update(name, job.but(created=time.time()))
            self.resume(name)

    def update(self, name: str, job: JobRecord) -> None:
        with self._lock:
            job.write(self._folder / f"{name}.json")
            self.all[name] = job

    def resume(self, name: str) -> None:
        with self._lock:
            is_stopping = self.running is not None and self.running.name == name and self.running.is_stopping
            if name in self.all and name not in self._waiting and (self._state(name) != "running" or is_stopping):
                self.update(name, self.all[name].but(error=""))
                self._waiting.append(name)
                self._pool.submit(self._run_next)

    def stop(self, name: str) -> None:
        with self._lock:
            if name in self._waiting:
                self._waiting.remove(name)
            if self.running and self.running.name == name:
                self.running.stop()

    def discard(self, name: str) -> None:
        """With the frames that it had made."""
        with self._lock:
            if name in self.all and self._state(name) in ("stopped", "failed"):
                self._forget(name)

    def warm_up(self) -> None:
        """The model's libraries take seconds to import, which can pass while the user types."""
        self._pool.submit(getattr, meshreel, "load_model")

    def close(self) -> None:
        with self._lock:
            for name in self.all:
                self.stop(name)
        self._pool.shutdown()

    def _state(self, name: str) -> str:
        if self.running and self.running.name == name:
            return "running"
        return "waiting" if name in self._waiting else "failed" if self.all[name].error else "stopped"

    def _forget(self, name: str) -> None:
        del self.all[name]
        (self._folder / f"{name}.json").unlink(missing_ok=True)
        shutil.rmtree(self._folder / name, ignore_errors=True)

    def _run_next(self) -> None:
        with self._lock:
            if not self._waiting:
                return
            name = self._waiting.popleft()
            running = self.running = Running(name, self._folder / name)
        self._changed()
        try:
            with running.notices.listening(), plain_memory_errors():
                self._work(running)
            with self._lock:
                self.stop(name)
                self._forget(name)
        except StoppedError:
            pass
        except Exception as error:
            if not isinstance(error, MeshreelError):
                log.exception("A job failed.")
            with self._lock:  # in memory alone, since the cause may be a full disk
                self.all[name] = self.all[name].but(error=_message(error))
        finally:
            self.running = None
            self._changed()


def _message(error: Exception) -> str:
    if isinstance(error, MeshreelError):
        return str(error)
    return f"meshreel has a fault ({type(error).__name__}: {error}). The studio's terminal has the details."
