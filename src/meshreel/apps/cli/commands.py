"""What each command does. Each returns the text for standard output."""

import json
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from PIL import Image

from meshreel import api
from meshreel.apps import demo as demonstration
from meshreel.apps.blender.packing import pack
from meshreel.apps.cli.arguments import settings_in
from meshreel.apps.cli.info import describe
from meshreel.apps.cli.outputs import output_name, scene_stem
from meshreel.apps.studio.server import serving
from meshreel.config.kinds import CANDIDATES, PORT, checked
from meshreel.config.methods import METHODS
from meshreel.config.options import Settings
from meshreel.errors import MeshreelError
from meshreel.evaluation import compare as comparison
from meshreel.io import export as exporting
from meshreel.io.files import check_not_input, replacing
from meshreel.io.inputs import named_files
from meshreel.io.look_file import check_look_name, look_bytes
from meshreel.io.outputs import companion
from meshreel.io.project import read_project
from meshreel.io.scenes.load import load_scene
from meshreel.io.video import Video
from meshreel.memory import plain_memory_errors
from meshreel.progress import Progress
from meshreel.scene.scene import Scene

# Commas belong to these, and cannot set their values apart.
_PROSE = ("negative", "part", "background", "lora")


@plain_memory_errors()
def run(arguments: Namespace, progress: Progress) -> str:
    """A project file fills in what the command line leaves open. It describes a render, whose output is no other's."""
    if getattr(arguments, "scene", "").lower().endswith(".toml"):
        options, arguments.project, arguments.scene = read_project(arguments.scene), arguments.scene, None
        passed_over = {"render": (), "look": ("output", "look")}.get(arguments.command, ("output",))
        for name, value in options.items():
            if getattr(arguments, name, True) in (None, []) and name not in passed_over:
                setattr(arguments, name, value)
    return COMMANDS[arguments.command](arguments, progress)


def demo(arguments: Namespace, progress: Progress) -> str:
    def paths(output: str) -> list[str]:
        return [output, companion(output, "keys")]

    videos = demonstration.demo(progress), demonstration.keys_demo(progress)
    outputs = paths(output_name(arguments, "-demo.mp4", paths))
    return "\n".join(str(video.save(path)) for video, path in zip(videos, outputs, strict=True))


def render(arguments: Namespace, progress: Progress) -> str:
    scene = _scene(arguments)
    video = api.render(
        scene,
        arguments.prompt,
        look=arguments.look,
        save_look=arguments.save_look,
        progress=progress,
        **settings_in(arguments),
    )
    return _saved(video, arguments, ".mp4")


def keys(arguments: Namespace, progress: Progress) -> str:
    folder = arguments.output or f"{scene_stem(arguments)}-keys"
    options = settings_in(arguments) | {"count": arguments.count, "look": arguments.look}
    picked = api.pick_keys(_scene(arguments), folder, progress=progress, **options)
    frames = f"frame{'s' if len(picked.frames) > 1 else ''} {', '.join(map(str, picked.frames))}"
    return (
        f"Paint {frames}, to cover {picked.coverage:.0%} of the shot. The guides are in {picked.folder}.\n"
        f"Save each painting in {folder} under its guide's name, then render with --keys {folder}."
    )


def compare(arguments: Namespace, progress: Progress) -> str:
    options = settings_in(arguments)
    lists = [name for name in comparison.VARIABLE if name not in _PROSE and "," in str(options[name])]
    if len(lists) > 1:
        raise MeshreelError(f"Compare one option at a time, not {' and '.join(lists)}.")
    if lists:
        vary = lists[0], [value.strip() for value in options.pop(lists[0]).split(",")]
    else:
        vary = "method", [options["method"]] if options["method"] else list(METHODS)
    page = comparison.compare(
        _scene(arguments),
        arguments.prompt,
        output_name(arguments, "-report"),
        vary=vary,
        embedder=arguments.embedder,
        look=arguments.look,
        progress=progress,
        **options,
    )
    return f"{page}\n{page.with_name('report.json')}"


def preview(arguments: Namespace, progress: Progress) -> str:
    video = api.preview(_scene(arguments), progress=progress, **settings_in(arguments))
    return _saved(video, arguments, "-preview.mp4")


def _saved(video: Video, arguments: Namespace, ending: str) -> str:
    output = output_name(arguments, ending, video.paths)
    video.save(output)
    return "\n".join(str(Path(path).expanduser()) for path in video.paths(output))


def look(arguments: Namespace, progress: Progress) -> str:
    options = settings_in(arguments)
    saved = [arguments.extend] if isinstance(arguments.extend, str) else arguments.look or []
    if len(saved) > 1 or (arguments.candidates and (saved or arguments.extend)):
        raise MeshreelError("`look` changes one saved look, or makes new candidates, but not both or several at once.")
    count = checked("--candidates", CANDIDATES, arguments.candidates) if arguments.candidates else 0

    def files(output: str) -> list[Path]:
        """The picture is last. It keeps the look's whole name, since fox.png may well be the scene's own texture."""
        path = Path(output)
        check_look_name(path)
        numbered = [path.with_stem(f"{path.stem}-{number}") for number in range(1, count + 1)]
        return [*(numbered or [path]), Path(f"{path}.png")]

    *paths, picture = files(output_name(arguments, ".look", files))
    scene = _scene(arguments)
    inputs = [*scene.files, *map(Path, saved), *named_files(Settings(**options))]
    options["progress"] = progress
    for path in (*paths, picture):
        check_not_input(path, inputs)
    with ExitStack() as stack:
        partial_picture, *partials = (stack.enter_context(replacing(path)) for path in (picture, *paths))
        if count:
            looks = list(api.make_candidates(scene, arguments.prompt, count, **options))
        else:
            base = next(iter(saved), None)
            looks = [api.make_look(scene, arguments.prompt, look=base, extend=bool(arguments.extend), **options)]
        for made, aside in zip(looks, partials, strict=True):
            aside.write_bytes(look_bytes(made))
        from meshreel.texturing.sheets import candidates_sheet

        sheet = candidates_sheet(looks) if arguments.candidates else looks[0].picture()
        Image.fromarray(sheet).save(partial_picture, format="PNG")
    return "\n".join(map(str, [*paths, picture]))


def export(arguments: Namespace, progress: Progress) -> str:
    output = Path(output_name(arguments, "-textured.glb")).expanduser()
    if not arguments.look:
        raise MeshreelError("Give the look to export with --look.")
    return str(exporting.export(_scene(arguments), arguments.look, output, uvs=arguments.uvs))


def studio(arguments: Namespace, progress: Progress) -> str:
    port = arguments.port and checked("--port", PORT, arguments.port)
    options = {name: value for name, value in settings_in(arguments).items() if value is not None}
    with (
        serving(Path(arguments.folder).expanduser(), arguments.host, port, options) as address,
        suppress(KeyboardInterrupt),
    ):
        print(f"The studio is at {address}. Ctrl-C stops it.", flush=True)
        while True:
            time.sleep(60)
    return f"The takes are in {arguments.folder}."


def addon(arguments: Namespace, progress: Progress) -> str:
    if not (path := Path(output_name(arguments, "-blender.zip"))).name.lower().endswith(".zip"):
        raise MeshreelError(f"Cannot write {path}: the extension's name ends in .zip.")
    return str(pack(path))


def info(arguments: Namespace, progress: Progress) -> str:
    facts = describe(arguments.scene, arguments.clip, arguments.up, arguments.hide, arguments.show)
    if arguments.json:
        return json.dumps(facts, indent=2)
    lines = []
    for key, value in facts.items():
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            lines += [f"{key}:{'' if value else ' none'}", *(f"  {_row(row)}" for row in value)]
        elif value not in (None, "", ()):
            lines.append(_fact(key, value))
    return "\n".join(lines)


def _row(row: dict[str, Any]) -> str:
    facts = [key if value is True else _fact(key, value) for key, value in row.items() if key != "name" and value]
    return f"{_plain(row['name'])}  ({', '.join(facts)})" if facts else _plain(row["name"])


def _fact(key: str, value: object) -> str:
    return f"{key.replace('_', ' ')}: {_plain(value)}{' s' if key == 'duration' else ''}"


def _plain(value: object) -> str:
    """Names come from files, and must not steer the terminal."""
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)


def _scene(arguments: Namespace) -> Scene:
    return load_scene(arguments.scene, clip=arguments.clip, up=arguments.up, hide=arguments.hide, show=arguments.show)


COMMANDS = {
    command.__name__: command for command in (demo, render, keys, look, export, compare, preview, info, studio, addon)
}
