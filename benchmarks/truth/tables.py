"""Runs the trials, and gives their tables and picture sheets."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.report import labelled, mean, save_sheet
from benchmarks.truth.facts import SHOTS
from benchmarks.truth.metrics import averaged
from benchmarks.truth.reference import Reference, read_frames, to_pixels
from benchmarks.truth.shadows import shadow_overlap
from benchmarks.truth.trials import EBSYNTH_FRAMES, Result, Trial
from meshreel.io.scenes.load import load_scene

# EbSynth, the fit of the sun, relighting and the sheets have keys this far apart.
MAIN_SPACING = 12
# A sheet shows errors this many times enlarged.
ERROR_GAIN = 4

Results = Mapping[str, Mapping[str, Result]]  # for each shot, each method's
Table = Mapping[str, Mapping[str, float | None]]  # for each shot, each column


def run(folders: Sequence[Path], spacings: Sequence[int], ebsynth: Path | None, *, is_quick: bool) -> None:
    references = {folder.name: Reference(folder) for folder in folders}
    for name, reference in references.items():
        if not reference.is_rendered:
            print(f"Rendering {name} with Cycles.", flush=True)
            reference.render()
    with_lights = {} if is_quick else {name: load_scene(r.folder / "scene.blend") for name, r in references.items()}
    sunlit = [name for name in with_lights if SHOTS[name].sun]
    if overlaps := {name: {"IoU": shadow_overlap(references[name], with_lights[name])} for name in sunlit}:
        _print_table("Cast shadows of the file's sun, against Cycles'", overlaps, decimals=3)
    for spacing in spacings:
        trials = {name: Trial(reference, spacing) for name, reference in references.items()}
        results = {}
        for name, trial in trials.items():
            results[name] = {"Cross-fade": trial.cross_fade(), "Reprojection": trial.reprojection()}
            results[name]["meshreel"] = trial.meshreel(trial.reference.shot.scene)
            if name in with_lights:
                results[name]["meshreel, file's lights"] = trial.meshreel(with_lights[name])
        _print_scores(f"A key every {spacing} frames", results, next(iter(trials.values())).between)
        if spacing == MAIN_SPACING:
            _compare_with_ebsynth(trials, results, ebsynth)
            if not is_quick:
                _print_table("The look's light", {name: _light_row(trial) for name, trial in trials.items()})


def _compare_with_ebsynth(trials: Mapping[str, Trial], results: Results, program: Path | None) -> None:
    compared = {}
    for name, trial in trials.items():
        if result := trial.ebsynth(program):
            compared[name] = {"EbSynth": result, **results[name]}
        _save_sheet(trial.reference, compared.get(name, results[name]))
    if compared:
        _print_scores(f"Frames {EBSYNTH_FRAMES}, with a key every {MAIN_SPACING}", compared, EBSYNTH_FRAMES)
        seconds = {name: {method: result.seconds for method, result in row.items()} for name, row in compared.items()}
        _print_table("Processor seconds for a frame between keys", seconds, decimals=3)


def _light_row(trial: Trial) -> dict[str, float | None]:
    unchanged, relit = trial.relighting() or (None, None)
    return {"Sun's error, degrees": trial.sun_error(), "PSNR under another sun": unchanged, "With --light": relit}


def _print_scores(title: str, results: Results, numbers: Collection[int]) -> None:
    """Each cell has the whole picture's figure, and then the subject's."""
    means = {name: {m: averaged(result.scores, numbers) for m, result in row.items()} for name, row in results.items()}
    for measure, decimals in {"PSNR": 1, "SSIM": 3, "Change error": 2}.items():
        tables = [
            {name: {method: values[key] for method, values in row.items()} for name, row in means.items()}
            for key in (measure, f"{measure}, subject")
        ]
        _print_table(f"{title}: {measure}, whole / subject", *tables, decimals=decimals)


def _print_table(title: str, *tables: Table, decimals: int = 1) -> None:
    """The tables' figures stand side by side in each cell."""
    columns = list(next(iter(tables[0].values())))
    lit = [name for name in tables[0] if SHOTS[name].is_lit]
    rows = {name: [name] for name in tables[0]} | {
        "**Lit, tuning**": [name for name in lit if not SHOTS[name].held_out],
        "**Lit, held out**": [name for name in lit if SHOTS[name].held_out],
    }
    if all(rows.values()):
        rows["**Lit, all**"] = lit
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for label, names in rows.items():
        if names:
            cells = ([mean([table[name][column] for name in names]) for table in tables] for column in columns)
            texts = (" / ".join(f"{value:.{decimals}f}" for value in cell if value is not None) for cell in cells)
            print(f"| {label} | {' | '.join(texts)} |", flush=True)


def _save_sheet(reference: Reference, results: Mapping[str, Result]) -> None:
    """One frame by each method, above its error. The truth stands above the subject's mask."""
    number = EBSYNTH_FRAMES[-1]
    truth = reference.frames[number]
    mask = to_pixels(np.dstack([reference.subject[number].astype(float)] * 3))
    cells = [labelled(np.vstack([truth, mask]), f"Cycles, frame {number}")]
    for method, result in results.items():
        pixels = read_frames(result.folder, [number])[number]
        error = to_pixels(ERROR_GAIN * np.abs(pixels / 255 - truth / 255))
        cells.append(labelled(np.vstack([pixels, error]), f"{method}, {result.scores[number]['PSNR']:.1f} dB"))
    save_sheet([np.hstack(cells[:3]), np.hstack(cells[3:])], reference.folder / "sheet.png")
