"""`meshreel compare`: the methods, or the values of one setting, side by side on one offline page."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from meshreel.config import limits
from meshreel.config.keywords import RenderOptions
from meshreel.config.methods import METHODS
from meshreel.config.options import DEFAULT_EMBEDDER, FRAMES, LOOK, MODEL, options_in
from meshreel.errors import MeshreelError
from meshreel.io.files import staging
from meshreel.io.inputs import Looks, PathLike
from meshreel.progress import Progress, silent
from meshreel.runtime.render import Render
from meshreel.scene.scene import Scene

if TYPE_CHECKING:
    from meshreel.diffusion.model import Model

# The takes play in step at one size, so what they differ in must leave the shot alone.
VARIABLE = options_in(MODEL, LOOK, FRAMES)


def compare(
    scene: Scene | PathLike,
    prompt: str | None,
    folder: PathLike,
    *,
    vary: tuple[str, Sequence[Any]] = ("method", tuple(METHODS)),
    embedder: PathLike = DEFAULT_EMBEDDER,
    look: Looks = None,
    model: Model | PathLike | None = None,
    progress: Progress = silent,
    **options: Unpack[RenderOptions],
) -> Path:
    """Write `index.html` and `report.json` into `folder`, and return the page's path."""
    setting, values = vary[0].replace("-", "_"), list(vary[1])
    if setting not in VARIABLE:
        raise MeshreelError(f"{vary[0]!r} cannot be compared. Choose from {', '.join(VARIABLE).replace('_', '-')}.")
    if not 0 < len(values) <= limits.COMPARED_TAKES:
        raise MeshreelError(f"Give 1 to {limits.COMPARED_TAKES} values to compare, not {len(values)}.")
    base = Render.of(scene, prompt, look, model, progress, options)
    inputs, shot = base.inputs, base.inputs.shot
    if inputs.keys or setting == "keys" or not inputs.needs_model:
        raise MeshreelError(
            "`compare` measures what a model draws. Give it a prompt or a generated look, and no --keys."
        )
    for value in values:
        inputs.under(replace(inputs.settings, **{setting: value}))
    width, height = shot.size_for(512, 8)
    if len(inputs.numbers) > (most := limits.COMPARED_PIXELS // (width * height)):
        raise MeshreelError(
            f"A page holds {most} frames of this size, not {len(inputs.numbers)}. Give --frames 0-{most - 1}."
        )

    target = Path(folder).expanduser()
    with staging(target, folder) as aside:
        from meshreel.evaluation.likeness import Judge
        from meshreel.evaluation.page import film, page
        from meshreel.evaluation.trial import Trial

        judge = Judge(os.fspath(embedder), inputs.settings.device)
        trial, rows, films = Trial(base, judge), [], []
        for value in values:
            take = trial.take({setting: value})
            label = str(value) if setting == "method" else f"{setting.replace('_', '-')} {value}"
            rows.append({"label": label, "settings": take.render.inputs.settings.as_text(), **take.figures()})
            films.append(film(take.frames, shot, inputs.numbers))
        report = {
            "scene": shot.scene.name,
            "prompt": take.render.config.prompt.text,
            "model": take.render.model.name,
            "fps": float(shot.fps),
            "frames": list(inputs.numbers),
            "fidelity_embedder": judge.words and judge.words.name,
            "consistency_embedder": judge.frames and judge.frames.name,
            "varied": setting,
            "takes": rows,
        }
        (aside / "report.json").write_text(json.dumps(report, indent=1), "utf-8")
        (aside / "index.html").write_text(page(report, films, shot, take.frames[0].shape[1::-1]), "utf-8")
    return target / "index.html"
