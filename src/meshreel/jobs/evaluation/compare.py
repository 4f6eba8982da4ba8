"""`meshreel compare`: the methods, or the values of one setting, side by side on one offline page."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meshreel import limits
from meshreel.errors import MeshreelError
from meshreel.jobs.files import staging
from meshreel.jobs.job import Job
from meshreel.jobs.request import Looks, PathLike
from meshreel.progress import Progress, silent
from meshreel.scene.scene import Scene
from meshreel.settings import DEFAULT_EMBEDDER, FRAMES, LOOK, METHODS, MODEL, options_in

if TYPE_CHECKING:
    from meshreel.diffusion.model import Model

# The takes play in step at one size, so what they differ in must leave the shot alone.
VARIABLE = options_in(MODEL, LOOK, FRAMES)


def compare(
    scene: Scene | PathLike,
    prompt: str | None,
    folder: PathLike,
    *,
    vary: tuple[str, Sequence[Any]] = ("method", METHODS),
    embedder: PathLike = DEFAULT_EMBEDDER,
    look: Looks = None,
    model: Model | PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Path:
    """Write `index.html` and `report.json` into `folder`, and return the page's path."""
    setting, values = vary[0].replace("-", "_"), list(vary[1])
    if setting not in VARIABLE:
        raise MeshreelError(f"{vary[0]!r} cannot be compared. Choose from {', '.join(VARIABLE).replace('_', '-')}.")
    if not 0 < len(values) <= limits.COMPARED_TAKES:
        raise MeshreelError(f"Give 1 to {limits.COMPARED_TAKES} values to compare, not {len(values)}.")
    job = Job(scene, prompt, look, model, progress, options)
    for value in values:
        job.with_settings({setting: value})
    width, height = job.shot.size_for(512, 8)
    if len(job.request.numbers) > (most := limits.COMPARED_PIXELS // (width * height)):
        raise MeshreelError(
            f"A page holds {most} frames of this size, not {len(job.request.numbers)}. Give --frames 0-{most - 1}."
        )

    target = Path(folder).expanduser()
    with staging(target, folder) as aside:
        from meshreel.jobs.evaluation.likeness import Judge
        from meshreel.jobs.evaluation.page import film, page
        from meshreel.jobs.evaluation.trial import Trial

        judge = Judge(os.fspath(embedder), job.settings.device)
        trial, rows, films = Trial(job, judge), [], []
        for value in values:
            take = trial.take({setting: value})
            label = str(value) if setting == "method" else f"{setting.replace('_', '-')} {value}"
            rows.append({"label": label, "settings": take.job.settings.as_text(), **take.figures()})
            films.append(film(take.frames, job.shot, job.request.numbers))
        report = {
            "scene": job.shot.scene.name,
            "prompt": take.job.guide.prompt,
            "model": take.job.model.name,
            "fps": float(job.shot.fps),
            "frames": list(job.request.numbers),
            "fidelity_embedder": judge.words and judge.words.name,
            "consistency_embedder": judge.frames and judge.frames.name,
            "takes": rows,
        }
        (aside / "report.json").write_text(json.dumps(report, indent=1), "utf-8")
        (aside / "index.html").write_text(page(report, films, job.shot, take.frames[0].shape[1::-1]), "utf-8")
    return target / "index.html"
