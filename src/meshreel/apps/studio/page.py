"""The studio's page. Whatever a user or a file has written is shown in text boxes, never as markup."""

import time
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from typing import Any

import gradio as gr

from meshreel.apps.studio.actions import Actions, Choices
from meshreel.apps.studio.runner import Task, in_passing_thread, message
from meshreel.apps.studio.workspace import Take
from meshreel.config.methods import METHODS
from meshreel.config.options import Settings
from meshreel.config.presets import PRESETS
from meshreel.errors import MeshreelError
from meshreel.scene.framing import MOVES

# None of these is a path, so the page cannot name a file.
FRAMING = ("angle", "height", "distance", "size", "fps", "duration")
ADVANCED = ("seed", "negative", "steps", "guidance", "depth_strength", "front", "consistency", "denoise")
BACKGROUNDS = ("generated", "transparent", "white", "black", "#00b140")
AUTOMATIC = ("automatic", "")
TAKES_SHOWN = 12
_QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}
# Looping videos would take a job's processor time, so they rest while it runs, as do any that arrive meanwhile.
_REST = """() => {
    window.rest ??= event => setTimeout(() => event.target.pause());
    document.addEventListener("loadeddata", window.rest, true);
    document.querySelectorAll("video").forEach(video => video.pause());
}"""
_PLAY = """() => {
    document.removeEventListener("loadeddata", window.rest, true);
    document.querySelectorAll("video").forEach(video => video.play().catch(() => {}));
}"""


class Page:
    def __init__(self, actions: Actions, models: list[str]) -> None:
        self._actions, self._workspace, self._runner = actions, actions.workspace, actions.runner
        self._options: dict[str, Any] = {}
        with gr.Blocks(title="meshreel studio", analytics_enabled=False, delete_cache=(86400, 86400)) as self.blocks:
            gr.Markdown("## meshreel studio")
            self._found, self._picked, self._made = gr.State([]), gr.State(None), gr.State(0)
            with gr.Row():
                with gr.Column(min_width=320):
                    self._scene_column()
                with gr.Column(min_width=320):
                    self._look_column(models)
                with gr.Column(min_width=320):
                    self._render_column()
            gr.render([], [self.blocks.load, self._made.change], show_progress="hidden")(self._takes)
            self._wire()

    def _scene_column(self) -> None:
        gr.Markdown("### 1. Scene")
        self._upload = gr.File(label="A scene, with any files that it needs", file_count="multiple", height=170)
        self._scene = _menu("Scene", [])
        with gr.Row():
            self._clip, self._options["camera"] = _menu("Clip", [AUTOMATIC]), _menu("Camera", [AUTOMATIC])
        with gr.Row():
            self._clay = gr.Video(
                label="Clay",
                autoplay=True,
                loop=True,
                height=220,
                min_width=150,
                interactive=False,
                buttons=[],
                elem_id="clay",
            )
            self._solid = gr.Model3D(
                label="Turn it",
                interactive=False,
                height=220,
                min_width=150,
                clear_color=(0.17, 0.18, 0.2, 1),
                elem_id="solid",
            )
        with gr.Accordion("Framing and length", open=False):
            self._fields(FRAMING)

    def _look_column(self, models: list[str]) -> None:
        gr.Markdown("### 2. Look")
        self._prompt = gr.Textbox(label="Prompt", placeholder="tiger stripes in snow", lines=2)
        with gr.Row():
            self._model = gr.Dropdown(models, label="Model", min_width=120)
            self._count = gr.Dropdown([1, 2, 4, 8], value=4, label="Candidates", min_width=120)
        self._paint = gr.Button("Make looks")
        self._gallery = gr.Gallery(
            label="Pick one",
            columns=1,
            allow_preview=False,
            object_fit="contain",
            format="png",
            buttons=[],
            elem_id="looks",
            interactive=False,
        )

    def _render_column(self) -> None:
        gr.Markdown("### 3. Render")
        with gr.Row():
            self._options["preset"] = gr.Dropdown(list(PRESETS), value=Settings.preset, label="Quality", min_width=120)
            self._options["background"] = gr.Dropdown(BACKGROUNDS, label="Background", min_width=120)
        with gr.Row():
            self._go, self._stop = (
                gr.Button("Render", variant="primary", min_width=120),
                gr.Button("Cancel", min_width=120),
            )
        self._status = gr.Textbox(label="Status", interactive=False, max_lines=6, elem_id="status")
        self._frame = gr.Image(
            label="Latest frame", interactive=False, height=280, format="png", buttons=[], elem_id="frame"
        )
        with gr.Accordion("Advanced", open=False):
            self._options["method"] = gr.Dropdown(list(METHODS), label="method")
            self._fields(ADVANCED)

    def _fields(self, names: tuple[str, ...]) -> None:
        for option in (option for option in fields(Settings) if option.name in names):
            hint = "" if option.default is None else str(option.default)
            label = option.name.replace("_", " ")
            self._options[option.name] = gr.Textbox(
                label=label, info=option.metadata["help"], placeholder=hint, max_lines=1
            )

    def _takes(self) -> None:
        gr.Markdown("### Takes")
        with gr.Row(elem_id="takes"):
            for take in self._workspace.takes()[:TAKES_SHOWN]:
                with gr.Column(min_width=300, scale=0):
                    self._take(take)

    def _take(self, take: Take) -> None:
        video, look = (self._workspace.folder / name for name in (take.video, take.look))
        gr.Video(video, show_label=False, autoplay=True, loop=True, height=260, buttons=[], interactive=False)
        settings = [f"{name.replace('_', ' ')}: {value}" for name, value in take.options.items()]
        gr.Textbox(
            "\n".join([take.prompt, ", ".join([take.scene.rpartition("/")[2], *settings])]),
            show_label=False,
            interactive=False,
        )
        with gr.Row():
            for label, path in {"Video": video, "Look": look, "GLB": video.with_suffix(".glb")}.items():
                if path.exists():
                    gr.DownloadButton(label, path, size="sm", min_width=60)
        picking = [self._status, self._prompt, self._gallery, self._found, self._picked]
        gr.Button("Use this look", size="sm").click(partial(self._reuse, take), None, picking, **_QUIET)
        gr.Textbox(
            self._workspace.command(take), label="Command", interactive=False, lines=3, max_lines=3, buttons=["copy"]
        )

    def _wire(self) -> None:
        chosen = {
            self._scene,
            self._clip,
            self._model,
            self._prompt,
            self._count,
            self._picked,
            *self._options.values(),
        }
        clay = (partial(self._preview, self._actions.clay), chosen, [self._status, self._clay])
        solid = (partial(self._preview, self._actions.solid), chosen, [self._status, self._solid])
        offers = [self._status, self._clip, self._options["camera"], self._picked, self._gallery]
        self.blocks.load(self._list_scenes, None, self._scene, **_QUIET)
        self._upload.upload(self._add_scene, self._upload, [self._status, self._scene, self._upload], **_QUIET)
        self._scene.change(self._offer, self._scene, offers, **_QUIET).then(*clay, **_QUIET).then(*solid, **_QUIET)
        self._clip.input(*solid, **_QUIET)
        edits = [self._clip.input, self._options["camera"].input, *(self._options[name].blur for name in FRAMING)]
        gr.on(edits, *clay, trigger_mode="always_last", **_QUIET)
        self._prompt.focus(self._runner.warm_up, **_QUIET)
        gr.on(
            [self._prompt.input, self._model.input],
            lambda: (None, gr.Gallery(selected_index=None)),
            None,
            [self._picked, self._gallery],
            **_QUIET,
        )
        self._gallery.select(self._pick, self._found, [self._status, self._picked], **_QUIET)
        shown = [self._status, self._gallery, self._found, self._picked, self._frame, self._made]
        for event, follow, inputs in (
            (self._paint.click, self._make_looks, chosen),
            (self._go.click, self._render, chosen),
            (self.blocks.load, self._rejoin, None),
        ):
            event(None, js=_REST)
            event(follow, inputs, shown, concurrency_limit=None, **_QUIET).then(None, js=_PLAY)
        self._stop.click(self._runner.cancel, queue=False, **_QUIET)

    def _choices(self, values: dict[Any, Any]) -> Choices:
        typed = {name: (values[field] or "").strip() for name, field in self._options.items()}
        options = {name: text for name, text in typed.items() if text and text != getattr(Settings, name)}
        return Choices(
            values[self._scene], values[self._clip] or None, values[self._model], values[self._prompt], options
        )

    def _list_scenes(self, value: str | None = None) -> Any:
        scenes = self._workspace.scenes()
        return gr.Dropdown(scenes, value=value or scenes[0][1])

    def _add_scene(self, uploads: list[str]) -> Any:
        try:
            return "", self._list_scenes(self._workspace.add_scene(uploads)), None
        except MeshreelError as error:
            return message(error), gr.skip(), None

    def _offer(self, name: str) -> Any:
        try:
            clips, cameras = self._workspace.clips(name), self._workspace.open(name, None).cameras
        except MeshreelError as error:
            return {self._status: message(error)}
        menus = (gr.Dropdown([AUTOMATIC, *names], value="") for names in (clips, dict.fromkeys([*cameras, *MOVES])))
        return "", *menus, None, []

    def _preview(self, make: Callable[[Choices], object], values: dict[Any, Any]) -> tuple[Any, Any]:
        """Not a generator: Gradio's 3D view never starts if a second update follows at once."""
        try:
            return gr.skip(), in_passing_thread(partial(make, self._choices(values)))
        except MeshreelError as error:
            return message(error), gr.skip()

    def _pick(self, names: list[str], event: gr.SelectData) -> tuple[str, str]:
        return f"Look {event.index + 1} is picked. Press Render.", names[event.index]

    def _reuse(self, take: Take) -> Any:
        try:
            picture = in_passing_thread(partial(self._actions.picture, take.look))
        except MeshreelError as error:
            return {self._status: message(error)}
        return {
            self._status: "The take's look is picked. Press Render.",
            self._prompt: take.prompt,
            self._gallery: gr.Gallery([picture], selected_index=0),
            self._found: [take.look],
            self._picked: take.look,
        }

    def _make_looks(self, values: dict[Any, Any]) -> Iterator[Any]:
        yield from self._run(partial(self._actions.looks, self._choices(values), values[self._count]), picks=True)

    def _render(self, values: dict[Any, Any]) -> Iterator[Any]:
        yield from self._run(partial(self._actions.render, self._choices(values), values[self._picked]), picks=False)

    def _run(self, work: Callable[[Task], str], *, picks: bool) -> Iterator[Any]:
        try:
            yield from self._follow(self._runner.start(work), picks=picks)
        except MeshreelError as error:
            yield {self._status: message(error)}

    def _rejoin(self) -> Iterator[Any]:
        """A job goes on while its page is closed or reloaded."""
        task = self._runner.running
        yield from self._follow(task, picks=False) if task else [gr.skip()]

    def _follow(self, task: Task, *, picks: bool) -> Iterator[Any]:
        """Only what has changed is sent. With `picks`, the first look is picked until the user picks another."""
        said, count, frame = "", 0, None
        for status in task.reports():
            update: dict[Any, Any] = {} if status == said else {self._status: (said := status)}
            if len(looks := list(task.looks)) > count:
                names, pictures = map(list, zip(*looks, strict=True))
                update |= {self._found: names, self._gallery: pictures}
                if picks and not count:
                    update |= {self._picked: names[0], self._gallery: gr.Gallery(pictures, selected_index=0)}
                count = len(looks)
            if task.frame is not frame:
                update[self._frame] = frame = task.frame
            if update:
                yield update
        yield {self._made: time.monotonic()}


def _menu(label: str, choices: list[Any]) -> Any:
    return gr.Dropdown(choices, label=label, min_width=120, interactive=True)
