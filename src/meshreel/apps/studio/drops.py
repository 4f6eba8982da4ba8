"""Files that the user drops on the page: scenes, looks and paintings."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import meshreel
from meshreel.apps.studio.edits import in_scene, with_look
from meshreel.apps.studio.fields import mistakes
from meshreel.apps.studio.keys import measured_keys, with_keys
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import Setup
from meshreel.apps.studio.review import review
from meshreel.apps.studio.scenes import aspect_of
from meshreel.apps.studio.sorting import is_animation
from meshreel.io.keys import PICTURES, UNREAD, find_keys

# As a guide's name ends, with whatever a painting program or a browser adds to it.
_GUIDE_NUMBER = re.compile(r"(?<!\d)(0\d{4})(?!\d)")


def take_in(project: Project, shot: str, folder: Path, frame: int, *, is_on_frame: bool) -> dict[str, object]:
    """A lone painting is for the frame that it was dropped on, else that of its guide's name, else `frame`."""
    files = sorted(folder.iterdir())
    looks = [file for file in files if file.suffix.lower() == ".look"]
    others = [file for file in files if file not in looks]
    if others and not looks and all(file.suffix.lower() in PICTURES | UNREAD for file in others):
        if len(others) > 1 or others[0].suffix.lower() in UNREAD:
            paths = dict(find_keys(folder).paths)
        else:
            named = None if is_on_frame else _GUIDE_NUMBER.search(others[0].stem)
            paths = {int(named[1]) if named else frame: others[0]}
        _add_keys(project, shot, paths)
        return {"frames": list(paths), "notes": []}
    loaded = [(meshreel.load_look(file), file.stem) for file in looks]
    notes: list[str] = []
    if others:
        shot, notes = _add_scene(project, shot, others)
    if names := [project.looks.add(look, name=name) for look, name in loaded]:
        project.shots.change(shot, lambda setup: with_look(project, setup, names[0]).with_looks(tuple(names)))
    return {"frames": [], "notes": [project.plainly(note) for note in notes]}


def _add_keys(project: Project, shot_id: str, paths: Mapping[int, Path]) -> None:
    setup = project.shots[shot_id].setup
    shot, keys = project.scenes.shot(setup), measured_keys(project.scenes, setup)
    for frame in paths:
        shot.select(range(frame, frame + 1))
    added = {frame: project.paintings.add(path, aspect_of(shot)) for frame, path in paths.items()}
    project.shots.change(shot_id, lambda now: with_keys(now, keys.but(paintings=keys.paintings | added)))


def _add_scene(project: Project, shot: str, files: Sequence[Path]) -> tuple[str, list[str]]:
    """A new scene gets a new shot. Animations alone join the character that is open."""
    before, names = project.shots[shot].setup, [file.name for file in files]
    if all(map(is_animation, files)) and (character := project.scenes.files(before.scene)):
        scenes, notes = project.scenes.add([*files, *(file for file in character if file.name not in names)])
        scene = next((each for each in scenes if Path(each).name == Path(before.scene).name), scenes[0])
        clips = [clip for clip in project.scenes.lent_clips(scene) if clip.startswith(tuple(names))]
        project.shots.change(shot, lambda setup: setup.but(scene=scene).with_values({"clip": clips[0]}))
        return shot, notes
    scenes, notes = project.scenes.add(files)
    kept = {name: text for name, text in before.options.items() if name not in mistakes(before.options)}
    setup = in_scene(project, before.but(options=kept, keys=()), scenes[0])
    if "look" in review(project, setup).problems:
        setup = _without_look(setup)
    project.shots.open(shot := project.shots.add(setup))
    if len(scenes) > 1:
        notes.append(f"Also added to the scenes: {', '.join(Path(scene).name for scene in scenes[1:])}.")
    return shot, notes


def _without_look(setup: Setup) -> Setup:
    return setup.with_values({"part": ""}).with_looks(())
