"""What a job does. It works from the setup as it was when the job was asked for."""

import itertools
from dataclasses import dataclass
from typing import Any

import meshreel
from meshreel.apps.studio.entries import download_stem, name_of
from meshreel.apps.studio.exports import FORMATS
from meshreel.apps.studio.fields import keywords
from meshreel.apps.studio.jobs import Jobs
from meshreel.apps.studio.keys import current_keys
from meshreel.apps.studio.order import FOR_A_NEW_LOOK, Order, look_to_repaint, order_of
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import RECIPE, Export, JobRecord, Setup, TakeRecord
from meshreel.apps.studio.running import Running
from meshreel.apps.studio.takes import OPAQUE, WITH_ALPHA
from meshreel.config.keywords import LookOptions
from meshreel.io.files import writing

_OF_A_LOOK = LookOptions.__annotations__.keys() - {"frames"}


@dataclass(frozen=True)
class Work:
    project: Project
    jobs: Jobs
    running: Running

    @property
    def job(self) -> JobRecord:
        return self.jobs.all[self.running.name]

    def run(self) -> None:
        if self.job.kind == "render":
            self._render()
        if self.job.kind == "extend":
            self._extend()
        if self.job.export:
            self._export(self.job.export)
        while self.job.kind == "looks" and self.job.count > 0:
            self._offer(self.job.setup, (self._new_look(takes_new_seed=True),))
            self.jobs.update(self.running.name, self.job.but(count=self.job.count - 1))

    def _render(self) -> None:
        project, running = self.project, self.running
        if not self.job.setup.looks_in_use and (picked := self._picked_meanwhile()):
            self._go_on_with(picked)
        order = order_of(project, self.job.setup)
        if order.needs_look:
            made = self._look_for_the_rest(order) if order.looks else self._new_look(takes_new_seed=False)
            self._offer(self.job.setup, (*order.looks, made))
            self._go_on_with((*order.looks, made))
            order = order_of(project, self.job.setup)
        running.expect_frames()
        video = self._video(order)
        path = video.save(running.folder / f"take{WITH_ALPHA if video.transparent else OPAQUE}", watch=running.watch)
        setup = self.job.setup
        model = {"model": project.models.chosen(setup.options)} if order.needs_model else {}
        # A render from keys alone ends by saying which frame to paint next.
        advice = [] if order.prompt or order.looks else running.notices.all[-1:]
        earlier = [*project.takes.entries().values(), *project.deleted_takes.entries().values()]
        take = TakeRecord(
            number=1 + max([len(earlier), *(take.number for take in earlier)]),
            shot=self.job.shot,
            scene=setup.scene,
            prompt=setup.prompt,
            options=setup.options | model,
            looks=tuple(order.looks),
            paintings=current_keys(setup).paintings,
            keyframes=tuple(video.keyframes()),
            notes=tuple(map(project.plainly, dict.fromkeys(running.notices.warnings + advice))),
        )
        project.takes.add(running.name, path, take)
        if self.job.shot in project.shots.all:
            project.shots.update(self.job.shot, take=running.name)
        project.changed(library=True)

    def _extend(self) -> None:
        """Each look gets views of what this shot shows and it has not seen. The looks as they were stay too."""
        setup, looks = self.job.setup, self.project.looks
        options = {name: value for name, value in self._look_options().items() if name not in FOR_A_NEW_LOOK}
        scene, model, progress = self.project.scenes.open(setup), self._model(), self.running.progress
        extended = []
        for name in setup.looks_in_use:
            look = meshreel.make_look(
                scene, look=looks.load(name), extend=True, model=model, progress=progress, **options
            )
            extended.append(self._keep(look, name=f"{name_of(looks[name])}, extended"))
        self._offer(setup, tuple(extended))

    def _export(self, export: Export) -> None:
        project, made = self.project, self.running.folder / "export"
        stem = download_stem(project.takes[export.take])
        self._video(order_of(project, self.job.setup, export)).save(made / f"{stem}{FORMATS[export.format_name]}")
        project.exports.add(export.take, export.format_name, made)
        project.exported = {"job": self.running.name, "take": export.take, "format": export.format_name}

    def _video(self, order: Order, **more: Any) -> meshreel.Video:
        drawing = {"model": self._model()} if order.needs_model else self.project.models.options("")
        options = order.options | drawing | more
        return meshreel.render(
            order.scene, order.prompt, look=list(order.looks.values()), progress=self.running.progress, **options
        )

    def _new_look(self, *, takes_new_seed: bool) -> str:
        """A seed that the user typed gives a render its look, and candidates their start."""
        setup = self.job.setup
        options = self._look_options()
        if base := look_to_repaint(self.project, setup):
            options |= {"look": base, "part": setup.repainted}
        elif takes_new_seed or "seed" not in options:
            options["seed"] = self._unused_seed(int(options.get("seed", 0)))
        scene, prompt = self.project.scenes.open(setup), None if base else setup.prompt
        look = meshreel.make_look(scene, prompt, model=self._model(), progress=self.running.progress, **options)
        return self._keep(look)

    def _look_options(self) -> dict[str, Any]:
        return {name: value for name, value in keywords(self.job.setup.options).items() if name in _OF_A_LOOK}

    def _unused_seed(self, first: int) -> int:
        """The first from there on that these words have not had, so that each press gives new candidates."""
        looks = [*self.project.looks.entries().values(), *self.project.deleted_looks.entries().values()]
        used = {look.seed for look in looks if look.prompt.split() == self.job.setup.prompt.split()}
        return next(seed for seed in itertools.count(first) if seed not in used) % 2**64

    def _look_for_the_rest(self, order: Order) -> str:
        """Only a render makes a look for some objects alone, so this asks for one frame."""
        path = self.running.folder / "rest.look"
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        list(self._video(order, save_look=path, frames=0, keys=None))
        return self._keep(meshreel.load_look(path))

    def _keep(self, look: meshreel.Look, name: str = "") -> str:
        setup = self.job.setup
        prompt = look.prompt if self.job.kind == "extend" else setup.prompt  # as typed, with any LoRA's tag
        options = setup.only(RECIPE).options
        kept = self.project.looks.add(look, name=name, scene=setup.scene, prompt=prompt, options=options)
        self.project.changed(library=True)
        return kept

    def _offer(self, asked: Setup, looks: tuple[str, ...]) -> None:
        """The shot takes them only if it still asks for the same, and the user has picked nothing else."""

        def pick(now: Setup) -> Setup:
            is_waiting = _asks_the_same(now, asked) and now.looks_in_use == asked.looks_in_use
            return now.with_looks(looks) if is_waiting else now

        if self.job.shot in self.project.shots.all:
            self.project.shots.change(self.job.shot, pick)
            self.project.changed()

    def _picked_meanwhile(self) -> tuple[str, ...]:
        """By a job before this one in the queue, or by the user from its candidates."""
        shot = self.project.shots.all.get(self.job.shot)
        return shot.setup.looks_in_use if shot and _asks_the_same(shot.setup, self.job.setup) else ()

    def _go_on_with(self, looks: tuple[str, ...]) -> None:
        self.jobs.update(self.running.name, self.job.but(setup=self.job.setup.with_looks(looks)))

    def _model(self) -> Any:
        models = self.project.models
        return models.load(models.chosen(self.job.setup.options), self.running.announce)


def _asks_the_same(one: Setup, other: Setup) -> bool:
    return (one.scene, one.recipe) == (other.scene, other.recipe)
