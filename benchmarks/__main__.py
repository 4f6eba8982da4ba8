"""Measure meshreel. `--model random-sd15` is SD 1.5 at full size with random weights, made on first use."""

import argparse
import os
import sys
from pathlib import Path

from meshreel.settings import Settings

RUNS = Path("runs")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("what", nargs="?", default="speed", choices=["speed", "quality", "parity", "gallery"])
    parser.add_argument("--model", default="pocket", help="pocket, random-sd15, a diffusers folder or a hub id")
    parser.add_argument("--device")
    parser.add_argument("--frames", type=int, help="speed: up to 48 (default 48); quality: up to 96 (default 12)")
    parser.add_argument("--steps", type=int, default=Settings.steps, help="speed and parity")
    parser.add_argument("--look-steps", type=int, help="speed: fewer steps in stage 1, for a large model on a CPU")
    parser.add_argument("--views", type=int, help="speed: fewer source views, likewise")
    parser.add_argument("--prompt", action="append", help="quality: in place of the usual six; may repeat")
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
    else:
        look_steps = options.look_steps or options.steps
        speed.run(speed.Trial(model, options.device, options.frames or 48, options.steps, look_steps, options.views))
    return 0


def _random_sd15() -> str:
    import torch

    from benchmarks.random_models import Architecture, save_random_model

    folder = RUNS / "random-sd15"
    if not folder.exists():
        save_random_model(folder.with_suffix(".partial"), Architecture(), torch.float16).rename(folder)
    return str(folder)


if __name__ == "__main__":
    sys.exit(main())
