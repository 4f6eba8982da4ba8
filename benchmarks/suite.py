"""Table 6.1 of the thesis, and the table of intervals of Generative Rendering, on any model."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from PIL import Image

from benchmarks.cases import CASES, FRAMES, GROUPS, Case
from benchmarks.report import Row, labelled, mean, print_table, save_sheet
from meshreel.diffusion.model import Model
from meshreel.evaluation.likeness import INTERVALS, Judge
from meshreel.evaluation.metrics import CLEARANCE, measure
from meshreel.evaluation.trial import Take, Trial
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.tensors import alpha_of, dilate, fill_holes, from_bytes
from meshreel.progress import silent
from meshreel.runtime.render import Render

METHODS = ("per-frame", "generative-rendering", "static-texture", "feature-texture")
SHOWN = [0, 1, 10, 20]
CLOSE_FRAMES = 5


def start_trial(case: Case, model: Model, judge: Judge, **options: Any) -> Trial:
    prompt = case.words if model.words else case.sentence
    return Trial(Render.of(case.scene(), prompt, None, model, silent, {"preset": "thesis"} | options), judge)


def run(model: Model, judge: Judge, cases: Sequence[Case], seeds: int, folder: Path) -> None:
    """Results are kept in `folder`, so a second run goes on, and several at once share the work."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(seeds):
        for case in cases:
            path = folder / f"{case.name}-{seed}.json"
            with suppress(Timeout), FileLock(path.with_suffix(".lock"), blocking=False):
                if not path.exists():
                    _run_case(start_trial(case, model, judge, seed=seed), path)
                    print(path.stem, flush=True)
    report(folder)


def _run_case(trial: Trial, path: Path) -> None:
    takes = {method: trial.take({"method": method}) for method in METHODS}
    rows = {}
    last = slice(-CLOSE_FRAMES, None)
    for method, take in takes.items():
        close = measure(take.frames[last], take.render.inputs.shot, trial.atlas(take.render), None, range(FRAMES)[last])
        rows[method] = take.figures() | {"close_sharpness": close.sharpness, "overhang": overhang(take)}
    strips = [np.hstack([take.frames[number] for number in SHOWN]) for take in takes.values()]
    Image.fromarray(np.vstack(strips)).save(path.with_suffix(".png"))
    path.with_suffix(".partial").write_text(json.dumps(rows))
    path.with_suffix(".partial").replace(path)


def overhang(take: Take) -> float:
    """The area drawn past the silhouette in the first frame, as a share of the area inside it."""
    image = from_bytes(take.frames[0], CPU)
    alpha = alpha_of(rasterise(take.render.inputs.shot.viewpoint(0), (image.shape[2], image.shape[1])))
    background = fill_holes(image, 1 - dilate(alpha, round(CLEARANCE * image.shape[1])).ceil())
    drawn = ((image - background).abs().amax(0) > 0.15) & (dilate(alpha, 1)[0] == 0)
    return float((drawn & (dilate(alpha, image.shape[1] // 24)[0] > 0)).sum() / alpha.sum())


def report(folder: Path) -> None:
    results = [(case, json.loads(p.read_bytes())) for case in CASES for p in folder.glob(f"{case.name}-*.json")]

    def column(key: str, wanted: Callable[[Case], bool] = lambda _: True) -> Row:
        def value(row: dict[str, Any]) -> Any:
            return (
                row | row["frame_consistency"] | {"seconds": row["frame_seconds"] + (row["look_seconds"] or 0)}
            ).get(key)

        return {method: mean([value(rows[method]) for case, rows in results if wanted(case)]) for method in METHODS}

    print(f"\n{len(results)} runs of {len({case for case, _ in results})} scenes.")
    seconds = column("seconds")
    names = ("prompt_fidelity", "all", "uv_mse", "drift", "background_flicker", "sharpness", "static_distance")
    print_table(
        {name.replace("all", "frame_consistency"): column(name) for name in names}
        | {"time": {method: (value or 0) / (seconds["per-frame"] or 1) for method, value in seconds.items()}}
    )
    print_table({f"{gap} apart": column(str(gap)) for gap in INTERVALS})
    print_table({f"UV-MSE, {g}": column("uv_mse", lambda case, g=g: case.group == g) for g in GROUPS})  # type: ignore[misc]
    print_table(
        {
            "UV-MSE, orbits": column("uv_mse", lambda case: case.move == "orbit"),
            "UV-MSE, sways": column("uv_mse", lambda case: case.move == "sway"),
            "sharpness, sways": column("sharpness", lambda case: case.move == "sway"),
            "sharpness, end of zooms": column("close_sharpness", lambda case: case.move == "zoom"),
            "overhang, fur": column("overhang", lambda case: "fur" in case.words),
            "overhang, others": column("overhang", lambda case: "fur" not in case.words),
        }
    )
    for number, group in enumerate(GROUPS, 1):
        paths = [p for case in CASES if case.group == group and (p := folder / f"{case.name}-0.png").exists()][:2]
        if paths:
            strips = np.split(np.hstack([np.asarray(Image.open(path)) for path in paths]), len(METHODS))
            save_sheet(list(map(labelled, strips, METHODS)), folder / f"group-{number}.png")
