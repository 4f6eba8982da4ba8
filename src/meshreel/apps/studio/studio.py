"""A project at work: its queue of jobs, and its state as the page shows it."""

import threading
import time
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from meshreel.apps.studio import entries
from meshreel.apps.studio.edits import setup_of
from meshreel.apps.studio.fields import known
from meshreel.apps.studio.jobs import Jobs
from meshreel.apps.studio.keys import current_keys
from meshreel.apps.studio.order import looks_of, order_of
from meshreel.apps.studio.pictures import Clay
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import Export, JobRecord, Setup, new_id
from meshreel.apps.studio.review import Review, review
from meshreel.apps.studio.wording import scene_label, scene_stem
from meshreel.apps.studio.work import Work
from meshreel.config.options import Settings
from meshreel.config.resolve import NO_MODEL
from meshreel.errors import MeshreelError
from meshreel.scene.names import distinct

# A look is made whatever is wrong with these.
_NO_MATTER_TO_A_NEW_LOOK = ("look", "keys", "frames", "render")


class RefusedError(MeshreelError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Studio:
    def __init__(self, folder: Path, model_options: Mapping[str, Any]) -> None:
        self.project = Project(folder, model_options)
        self.jobs: Jobs = Jobs(
            self.project.folder / "jobs",
            lambda running: Work(self.project, self.jobs, running).run(),
            self.project.changed,
        )
        self.clay = Clay(self.project.scenes)
        self.boot = new_id()  # tells a page that the server has been restarted
        self.is_closing = False
        self._reviewing = threading.Lock()  # every tab asks for the same review at once
        self._reviews = lru_cache(4)(lambda text, _: review(self.project, Setup.model_validate_json(text)))

    def review(self, setup: Setup) -> Review:
        with self._reviewing:
            return self._reviews(setup.model_dump_json(), tuple(name in self.project.looks for name in setup.looks))

    def start(self, shot: str, kind: Literal["looks", "extend", "render"], count: int) -> None:
        setup = self.project.shots[shot].setup
        setup = setup.but(keys=(current_keys(setup),) if kind == "render" else ())
        setup = setup.with_looks(()) if kind == "looks" else setup
        found = self.review(setup)
        for field, problem in found.problems.items():
            if kind != "looks" or field not in _NO_MATTER_TO_A_NEW_LOOK:
                raise RefusedError(field, problem)
        if not setup.prompt.strip() and (kind == "looks" or not found.plan):
            others = ", pick a look, or paint a key" if kind == "render" else " first"
            raise RefusedError("prompt", f"Write a prompt{others}.")
        draws = kind != "render" or (found.plan is not None and found.plan["needs_look"])
        if draws and self.project.models.chosen(setup.options) == NO_MODEL:
            raise RefusedError("model", "Making a look takes a model. Pick one.")
        self.jobs.submit(JobRecord(kind=kind, shot=shot, setup=setup, count=count, created=time.time()))

    def start_export(self, export: Export) -> None:
        project = self.project
        take = project.takes[export.take]
        setup = setup_of(project, take)
        order_of(project, setup, export)
        self.jobs.submit(JobRecord(kind="export", shot=take.shot, setup=setup, export=export, created=time.time()))

    def state(self) -> dict[str, Any]:
        project = self.project
        revisions = {"boot": self.boot, "revision": project.revision, "library": project.library_revision}
        name, shots = project.shots.open_id, project.shots.all
        shot = project.shots[name]
        setup, keys = shot.setup, current_keys(shot.setup)
        labels = distinct(each.name or scene_stem(each.setup.scene) for each in shots.values())
        scenes = project.scenes.names()
        return revisions | {
            "shot": name,
            "shots": list(zip(shots, labels, strict=True)),
            "scenes": list(zip(scenes, distinct(map(scene_label, scenes)), strict=True)),
            "values": {"scene": setup.scene, "prompt": setup.prompt, **known(setup.options)},
            "recipe": setup.recipe,
            "looks": setup.looks,
            "looks_state": "used" if looks_of(setup) else "unused" if setup.looks_in_use else "outdated",
            "keys": keys.model_dump(exclude={"view"}),
            "other_keys": [(i, len(k.paintings)) for i, k in enumerate(setup.keys) if k != keys and k.paintings],
            "can_undo": bool(shot.earlier),
            "can_redo": bool(shot.later),
            "take": entries.shown_take(project, shot.take, setup) if shot.take in project.takes else None,
            **asdict(self.review(setup)),
            "exported": project.exported,
            "jobs": self.job_states(),
        }

    def job_states(self) -> list[dict[str, Any]]:
        described = []
        for name, job, state in self.jobs.states():
            about = {"id": name, "kind": job.kind, "shot": job.shot, "state": state, "count": job.count}
            about |= {"scene": scene_label(job.setup.scene), "prompt": job.setup.prompt[:200]}
            about["error"] = self.project.plainly(job.error)
            if (running := self.jobs.running) and running.name == name:
                first = (Settings(frames=job.setup.options.get("frames")).frames or range(0)).start  # type: ignore[arg-type]
                about |= {
                    "status": "Stopping" if running.is_stopping else running.status,
                    "share": running.share,
                    "notice": self.project.plainly("".join(running.notices.all[-1:])),
                    "first": first,
                    "made": (running.made.start, running.made.stop),
                }
            described.append(about)
        return described
