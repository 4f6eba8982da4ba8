"""One render on many GPUs or machines, through Ray. The look is made once, and ranges of frames go to workers."""

import logging
import os
import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from meshreel.config.finish import PLAIN, Finish
from meshreel.config.methods import METHODS
from meshreel.config.options import MODEL, options_in
from meshreel.errors import MeshreelError, require
from meshreel.io.encoders import png_bytes, png_pixels
from meshreel.io.exr import pack_frame, unpack_frame
from meshreel.io.inputs import Inputs
from meshreel.io.journal import Journal
from meshreel.memory import as_out_of_memory
from meshreel.progress import counted
from meshreel.runtime import resume
from meshreel.runtime.render import Render
from meshreel.scene.frame import Frame
from meshreel.texturing.look import Look

log = logging.getLogger(__name__)

# A range's first and last keyframes are also its neighbours', so longer ones waste less, and shorter ones lose less.
SHORTEST_RANGE, LONGEST_RANGE = 8, 96
# Finished ranges wait in memory for their turn, and floats take many times the room.
LONGEST_FLOAT_RANGE = 16
# A range that has cost this many workers their lives is the cause.
MOST_LOSSES = 3

Reply = tuple[Any, list[str]]  # the answer, and warnings


class Worker:
    """Each reply brings along the worker's warnings, which would otherwise reach no one."""

    def __init__(self, inputs: Inputs, threads: int | None) -> None:
        import torch

        torch.set_num_threads(threads or os.cpu_count() or 1)
        self._render = Render(inputs)
        self._logged: SimpleQueue[logging.LogRecord] = SimpleQueue()
        logging.getLogger("meshreel").addHandler(QueueHandler(self._logged))

    def ready(self) -> Reply:
        return self._reply(True)

    def facts(self) -> Reply:
        return self._reply((self._render.describe(), self._render.model_stamp()))

    def look(self) -> Reply:
        return self._reply(self._render.make_look())

    def plan(self) -> Reply:
        return self._reply(self._render.plan)

    def frames(self, work: tuple[Look | None, Any], numbers: Sequence[int], finish: Finish = PLAIN) -> Reply:
        """`work` is the look that was made, if any, and the plan."""
        self._render.made_look, self._render.plan = work
        return self._reply(list(map(_packed, self._render.some_frames(numbers, finish))))

    def _reply(self, answer: object) -> Reply:
        return answer, [self._logged.get().getMessage() for _ in range(self._logged.qsize())]


class Farm:
    """Stands in for a render. This process loads no model, so it may be a laptop."""

    def __init__(self, render: Render) -> None:
        require("ray", "Rendering on several workers", "ray")
        if not (method := METHODS[render.inputs.settings.method]).has_independent_frames:
            raise MeshreelError(f"The frames of {method.name} depend on each other. Leave out --workers and --ray.")
        self._render = render
        self._workers: list[Any] = []
        self._owns_cluster = False
        self._warned: set[str] = set()

    def describe(self) -> dict[str, object]:
        return self._facts[0]

    def fingerprint(self) -> str:
        return resume.fingerprint(self._render.inputs, self._facts[1])

    def frames(self, start: int = 0, journal: Journal | None = None, finish: Finish = PLAIN) -> Iterator[Frame]:
        render, numbers = self._render, self._render.inputs.numbers
        try:
            look = resume.kept_look(render.inputs, journal, lambda: self._ask("look"), render.look_path)
            work = look, self._ask("plan")
            yield from self._gather(work, render.inputs.extra_frames, PLAIN)
            frames = self._gather(work, numbers[start:], finish)
            yield from counted(frames, "Frames", len(numbers), render.progress, start)
        finally:
            self._stop()

    @cached_property
    def _facts(self) -> tuple[dict[str, object], str]:
        try:
            return self._ask("facts")
        except BaseException:
            self._stop()
            raise

    def _ask(self, method: str) -> Any:
        answer, attempt = None, 0
        while answer is None:
            worker, attempt = self._start()[0], attempt + 1
            answer = self._answer(getattr(worker, method).remote(), worker, attempt)
        return answer

    def _gather(self, work: object, numbers: Sequence[int], finish: Finish) -> Iterator[Frame]:
        workers, ray = self._start(), self._ray
        longest = LONGEST_FLOAT_RANGE if finish.is_float or finish.passes else LONGEST_RANGE
        length = min(max(len(numbers) // (2 * len(workers)), SHORTEST_RANGE), longest)
        ranges, shared = [numbers[i : i + length] for i in range(0, len(numbers), length)], ray.put(work)
        waiting, idle, finished, losses = (
            deque(range(len(ranges))),
            list[Any](),
            dict[int, list[bytes]](),
            [0] * len(ranges),
        )
        # A worker gets a range only once it has started, which on a full cluster may be never.
        busy: dict[Any, tuple[Any, int | None]] = {worker.ready.remote(): (worker, None) for worker in workers}
        for due in range(len(ranges)):
            while due not in finished:
                while idle and waiting and waiting[0] < due + 2 * len(workers):
                    worker, index = idle.pop(), waiting.popleft()
                    busy[worker.frames.remote(shared, ranges[index], finish)] = worker, index
                (task,), _ = ray.wait(list(busy))
                worker, taken = busy.pop(task)
                if taken is not None:
                    losses[taken] += 1
                answer = self._answer(task, worker, 0 if taken is None else losses[taken])
                if answer is None:
                    busy[workers[-1].ready.remote()] = workers[-1], None
                    waiting = deque(sorted([*waiting, *([] if taken is None else [taken])]))
                    continue
                idle.append(worker)
                if taken is not None:
                    finished[taken] = answer
            yield from map(_unpacked, finished.pop(due))

    def _answer(self, task: Any, worker: Any, attempt: int) -> Any:
        """None if the worker was lost. Another then joins the end of the list."""
        errors = self._ray.exceptions
        try:
            answer, warnings = self._ray.get(task)
        except errors.RayTaskError as error:
            cause = as_out_of_memory(error.cause) or error.cause
            raise (cause if isinstance(cause, MeshreelError) else error) from None
        except (errors.RayActorError, errors.OutOfMemoryError, errors.ObjectLostError) as error:
            if attempt >= MOST_LOSSES or getattr(error, "actor_init_failed", False):
                reason = str(error).strip().rpartition("\n")[2]
                raise MeshreelError(
                    f"Workers keep failing: {reason:.200}\nEach needs this meshreel, and enough memory."
                ) from error
            log.warning("A worker was lost. Its work goes to another.")
            self._ray.kill(worker)
            self._workers.remove(worker)
            self._workers.append(self._hire())
            return None
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)
        return answer

    def _start(self) -> list[Any]:
        if self._workers:
            return self._workers
        settings = self._render.inputs.settings
        if settings.ray is None:
            # A cluster runs whatever it is sent. Ours listens on loopback alone, wants a secret, and reports to no one.
            os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token")
            os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
        import ray

        self._ray: Any = ray
        if not ray.is_initialized():
            local = {"include_dashboard": False, "num_cpus": settings.workers} if settings.ray is None else {}
            try:
                ray.init(settings.ray or "local", log_to_driver=False, logging_level=logging.ERROR, **local)
            except (OSError, ValueError, RuntimeError) as error:
                raise MeshreelError(
                    f"Cannot join the Ray cluster {settings.ray or 'on this machine'}: {str(error).splitlines()[0]}"
                ) from error
            self._owns_cluster = True
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        gpus = 0 if settings.device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
        count = settings.workers or gpus or len(nodes)
        if not nodes:
            raise MeshreelError(f"The Ray cluster {settings.ray} has no node to work on.")
        sharing = -(-count // len(nodes))
        self._threads = max(
            1, int(os.cpu_count() or 1 if settings.ray is None else min(n["CPU"] for n in nodes)) // sharing
        )
        self._options = {"num_cpus": 1, "num_gpus": min(1, gpus), "scheduling_strategy": "SPREAD"}
        self._shared = ray.put(_for_worker(self._render))
        self._workers += [self._hire() for _ in range(count)]
        return self._workers

    def _hire(self) -> Any:
        return self._ray.remote(Worker).options(**self._options).remote(self._shared, self._threads)

    def _stop(self) -> None:
        while self._workers:
            self._ray.kill(self._workers.pop())
        if self._owns_cluster:
            self._ray.shutdown()
            self._owns_cluster = False


def _packed(frame: Frame) -> bytes:
    return pack_frame(frame) if frame.is_float or frame.passes else png_bytes(frame.colour, "")


def _unpacked(data: bytes) -> Frame:
    return Frame(png_pixels(data)) if data.startswith(b"\x89PNG") else unpack_frame(data)


def _for_worker(render: Render) -> Inputs:
    """A worker may stand in another folder, has its own GPU, and loads the model itself."""
    settings = render.inputs.settings
    if model := render.loaded_model:
        settings = replace(settings, model=model.name, controlnet=model.controlnet_name, **model.extras)
    paths: dict[str, Any] = {
        name: _absolute(value) for name in options_in(MODEL) if isinstance(value := getattr(settings, name), str)
    }
    paths["lora"] = settings.lora and [(_absolute(name), weight) for name, weight in settings.lora]
    paths["device"] = settings.device and settings.device.partition(":")[0]
    return replace(render.inputs, settings=replace(settings, **paths), backplate=None)


def _absolute(name: str) -> str:
    path = Path(name).expanduser()
    return str(path.absolute()) if name != "pocket" and path.exists() else name
