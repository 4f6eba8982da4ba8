"""Measure meshreel. `--model random-sd15` and `random-sdxl` have full size and random weights, made on first use."""

import argparse
import os
import re
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.truth.facts import SHOTS, SPACINGS
from meshreel.config.options import DEFAULT_EMBEDDER
from meshreel.config.presets import PRESETS

RUNS = Path("runs")
PAPERS = ("suite", "ablations", "insides")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choices = [
        "speed",
        "operations",
        "length",
        "meshes",
        "delivery",
        "frames",
        "fronts",
        "presets",
        "quality",
        "closed",
        "parity",
        "gallery",
        "surfaces",
        "truth",
        *PAPERS,
        "papers",
    ]
    parser.add_argument("what", nargs="?", default="speed", choices=choices, help=f"papers runs {', '.join(PAPERS)}")
    parser.add_argument(
        "--model", default="pocket", help="pocket, random-sd15, random-sdxl, a folder, a file or a hub id"
    )
    parser.add_argument("--device")
    parser.add_argument(
        "--frames", type=int, help="speed: how many of diffusers' to time (default 8); quality (12); frames (24)"
    )
    parser.add_argument(
        "--preset", action="append", choices=PRESETS, help="speed: may repeat (default: standard, draft)"
    )
    parser.add_argument("--side", type=int, help="speed and parity: in place of the model's native size, for a CPU")
    parser.add_argument("--steps", type=int, default=15, help="parity")
    parser.add_argument("--prompt", action="append", help="quality and closed: in place of the usual six; may repeat")
    parser.add_argument("--peer", type=Path, help="frames: another checkout of meshreel, to measure beside this one")
    parser.add_argument(
        "--quick", action="store_true", help="suite: six scenes and one seed; truth: only the scores without lights"
    )
    parser.add_argument("--seeds", type=int, default=3, help="suite: 0 only reports what has been run")
    parser.add_argument("--embedder", default=DEFAULT_EMBEDDER, help="suite: for frame consistency")
    parser.add_argument("--folder", type=Path, default=RUNS / "truth", help="truth: keeps the shots and the results")
    parser.add_argument("--only", action="append", choices=SHOTS, help="truth: this shot; may repeat")
    parser.add_argument("--held-out", action="store_true", help="truth: also the shots that are kept out of tuning")
    parser.add_argument("--spacings", nargs="+", type=int, choices=SPACINGS, default=SPACINGS, help="truth: of keys")
    parser.add_argument("--ebsynth", type=Path, help="truth: EbSynth's program, to measure beside meshreel")
    options = parser.parse_args()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ["MESHREEL_KEYFRAME_CACHE"] = "0"  # every run draws its own keyframes
    if options.what in (*PAPERS, "papers"):
        _papers(_model(options.model), options)
        return 0
    if options.what == "truth":
        from benchmarks.truth.tables import run

        names = options.only or [name for name, facts in SHOTS.items() if options.held_out or not facts.held_out]
        run([options.folder / name for name in names], options.spacings, options.ebsynth, is_quick=options.quick)
        return 0
    module, device = import_module(f"benchmarks.{options.what}"), options.device
    match options.what:
        case "delivery":
            module.run(RUNS / "delivery")
        case "meshes":
            module.run()
        case "frames":
            module.run(_model(options.model), device, options.frames or 24, options.peer)
        case "surfaces":
            module.run(RUNS / "surfaces", _model(options.model))
        case "fronts":
            module.run(_model(options.model))
        case "operations":
            module.run(
                import_module("benchmarks.random_models").FULL_SIZE[options.model.replace("pocket", "random-sd15")]
            )
        case "parity":
            return 0 if module.run(_model(options.model), device, options.steps, options.side) else 1
        case "quality":
            module.run(
                _model(options.model),
                device,
                options.frames or 12,
                options.prompt or module.PROMPTS,
                RUNS / "quality.png",
            )
        case "closed":
            prompts = options.prompt or import_module("benchmarks.quality").PROMPTS
            module.run(_model(options.model), device, prompts, RUNS / "closed.png")
        case "gallery":
            module.run(_model(options.model), device, RUNS / "gallery.png")
        case "length":
            module.run(_model(options.model), device)
        case "presets":
            module.run(import_module("meshreel").load_model(_model(options.model), device=device), RUNS)
        case _:
            module.run(
                _model(options.model),
                device,
                options.preset or ["standard", "draft"],
                options.side,
                options.frames or 8,
            )
    return 0


def _papers(name: str, options: argparse.Namespace) -> None:
    from benchmarks import ablations, cases, insides, suite
    from benchmarks.peer import load_unet_model
    from meshreel.evaluation.likeness import Judge

    model, judge = load_unet_model(name, options.device), Judge(options.embedder, options.device)
    folder = RUNS / "papers" / re.sub(r"\W+", "-", f"{options.model} {options.embedder}")
    if options.what in ("suite", "papers"):
        chosen, seeds = (cases.CASES[: cases.QUICK], 1) if options.quick else (cases.CASES, options.seeds)
        suite.run(model, judge, chosen, seeds, folder)
    if options.what in ("ablations", "papers"):
        ablations.run(model, judge, folder)
    if options.what in ("insides", "papers"):
        insides.run(model, judge, folder)


def _model(name: str) -> str:
    import torch

    from benchmarks.random_models import FULL_SIZE, save_random_model

    if name not in FULL_SIZE:
        return name
    folder = RUNS / name
    if not folder.exists():
        save_random_model(folder.with_suffix(".partial"), FULL_SIZE[name], torch.float16).rename(folder)
    return str(folder)


if __name__ == "__main__":
    sys.exit(main())
