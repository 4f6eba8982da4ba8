"""Measure meshreel. `--model random-sd15` is SD 1.5 at full size with random weights, made on first use."""

import argparse
import os
import re
import sys
from pathlib import Path

from meshreel.settings import DEFAULT_EMBEDDER, Settings

RUNS = Path("runs")
PAPERS = ("suite", "ablations", "insides")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choices = ["speed", "quality", "parity", "gallery", "meshes", *PAPERS, "papers"]
    parser.add_argument("what", nargs="?", default="speed", choices=choices, help=f"papers runs {', '.join(PAPERS)}")
    parser.add_argument("--model", default="pocket", help="pocket, random-sd15, a diffusers folder or a hub id")
    parser.add_argument("--device")
    parser.add_argument("--frames", type=int, help="speed: up to 48 (default 48); quality: up to 96 (default 12)")
    parser.add_argument("--steps", type=int, default=Settings.steps, help="speed and parity")
    parser.add_argument("--look-steps", type=int, help="speed: fewer steps in stage 1, for a large model on a CPU")
    parser.add_argument("--views", type=int, help="speed: fewer source views, likewise")
    parser.add_argument("--prompt", action="append", help="quality: in place of the usual six; may repeat")
    parser.add_argument("--quick", action="store_true", help="suite: six scenes and one seed")
    parser.add_argument("--seeds", type=int, default=3, help="suite: 0 only reports what has been run")
    parser.add_argument("--embedder", default=DEFAULT_EMBEDDER, help="suite: for frame consistency")
    options = parser.parse_args()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    model = _random_sd15() if options.model == "random-sd15" else options.model
    from benchmarks import gallery, parity, quality, speed

    if options.what == "parity":
        return 0 if parity.run(model, options.device, options.steps) else 1
    if options.what == "quality":
        quality.run(
            model, options.device, options.frames or 12, options.prompt or quality.PROMPTS, RUNS / "quality.png"
        )
    elif options.what == "gallery":
        gallery.run(model, options.device, RUNS / "gallery.png")
    elif options.what == "meshes":
        from benchmarks import meshes

        meshes.run()
    elif options.what == "speed":
        look_steps = options.look_steps or options.steps
        speed.run(speed.Trial(model, options.device, options.frames or 48, options.steps, look_steps, options.views))
    else:
        _papers(model, options)
    return 0


def _papers(name: str, options: argparse.Namespace) -> None:
    import meshreel
    from benchmarks import ablations, cases, insides, suite
    from meshreel.jobs.evaluation.likeness import Judge

    model, judge = meshreel.load_model(name, device=options.device), Judge(options.embedder, options.device)
    folder = RUNS / "papers" / re.sub(r"\W+", "-", f"{options.model} {options.embedder}")
    if options.what in ("suite", "papers"):
        chosen, seeds = (cases.CASES[: cases.QUICK], 1) if options.quick else (cases.CASES, options.seeds)
        suite.run(model, judge, chosen, seeds, folder)
    if options.what in ("ablations", "papers"):
        ablations.run(model, judge, folder)
    if options.what in ("insides", "papers"):
        insides.run(model, judge, folder)


def _random_sd15() -> str:
    import torch

    from benchmarks.random_models import Architecture, save_random_model

    folder = RUNS / "random-sd15"
    if not folder.exists():
        save_random_model(folder.with_suffix(".partial"), Architecture(), torch.float16).rename(folder)
    return str(folder)


if __name__ == "__main__":
    sys.exit(main())
