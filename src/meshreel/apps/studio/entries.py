"""Looks and takes, as the page lists them."""

from pathlib import Path
from typing import Any

from meshreel.apps.studio.edits import setup_of
from meshreel.apps.studio.fields import FIELDS, known, label_of
from meshreel.apps.studio.keys import current_keys
from meshreel.apps.studio.order import looks_of
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import Entry, LookRecord, Setup, TakeRecord
from meshreel.apps.studio.takes import video_facts
from meshreel.apps.studio.wording import file_stem, scene_label, scene_stem
from meshreel.config.options import Settings
from meshreel.errors import MeshreelError

# A library shows and searches this much of a prompt.
PROMPT_CHARACTERS = 400


def name_of(entry: Entry) -> str:
    if entry.name:
        return entry.name
    if isinstance(entry, TakeRecord) and entry.number:
        return f"Take {entry.number}"
    return " ".join(entry.prompt.split())[:80] or ("Damaged record" if entry.is_damaged else "Painted")


def download_stem(entry: Entry) -> str:
    if isinstance(entry, LookRecord):
        return file_stem(entry.name) if entry.name else f"{file_stem(name_of(entry))}-{entry.seed}"
    return file_stem(scene_stem(entry.scene), name_of(entry))


def libraries(project: Project) -> dict[str, list[dict[str, Any]]]:
    takes = project.takes.entries()
    # Up to 0.4.0, only its takes knew which scene a look was made for.
    scenes = {look: take.scene for take in takes.values() for look in take.looks}
    looks = {name: look.but(scene=look.scene or scenes.get(name, "")) for name, look in project.looks.entries().items()}
    deleted = [_listed("takes", name, take) for name, take in project.deleted_takes.entries().items()]
    deleted += [_listed("looks", name, look) for name, look in project.deleted_looks.entries().items()]
    return {
        "takes": [_listed("takes", name, take) for name, take in takes.items()],
        "looks": [_listed("looks", name, look) for name, look in looks.items()],
        "bin": deleted,
    }


def _listed(kind: str, name: str, entry: Entry) -> dict[str, Any]:
    listed = {
        "kind": kind,
        "id": name,
        "name": name_of(entry),
        "created": entry.created,
        "prompt": " ".join(entry.prompt.split())[:PROMPT_CHARACTERS],
        "scene": entry.scene,
        "scene_label": scene_label(entry.scene),
        "is_damaged": entry.is_damaged,
    }
    if isinstance(entry, TakeRecord):
        listed["keys"] = len(entry.paintings)
    if isinstance(entry, LookRecord):
        listed |= {"seed": str(entry.seed), "model": Path(entry.made_by).name}
        listed["part"] = Setup(scene="", options=entry.options).recipe["part"]
    return listed


def shown_take(project: Project, name: str, setup: Setup | None = None) -> dict[str, Any]:
    """With a `setup`, it also tells whether that would render the same."""
    take = project.takes[name]
    shown: dict[str, Any] = {"id": name, "name": name_of(take), "keyframes": take.keyframes, "notes": take.notes}
    try:
        frames = Settings(frames=take.options.get("frames")).frames or range(0)  # type: ignore[arg-type]
        shown |= video_facts(project.takes.file(name)) | {"first": frames.start}
        shown["is_current"] = setup is not None and _essence(setup) == _essence(setup_of(project, take))
    except MeshreelError as error:
        shown["problem"] = project.plainly(error)
    return shown


def _essence(setup: Setup) -> tuple[object, ...]:
    options = {name: text.strip() for name, text in known(setup.options).items() if name not in setup.recipe}
    return setup.scene, setup.recipe, options, looks_of(setup), current_keys(setup).paintings


def settings_of(take: TakeRecord) -> list[tuple[str, str]]:
    rows = [("Scene", scene_label(take.scene)), ("Prompt", take.prompt)]
    for name, text in known(take.options).items():
        rows.append((label_of(name), f"{text} {FIELDS[name].unit}".strip() if name in FIELDS else Path(text).name))
    rows.append(("Keys", ", ".join(map(str, sorted(take.paintings)))))
    return [(label, text) for label, text in rows if text]
