"""Cut-outs, holdouts and remeshed objects: mattes against Cycles, flicker against fixed triangles, and pictures."""

import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import binary_erosion

import meshreel
from benchmarks.report import Row, print_table, save_sheet
from benchmarks.truth.reference import run_in_blender
from meshreel.evaluation.metrics import measure
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.exposure import choose_shading
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.occluders import Tracer
from meshreel.io.video import Pixels
from meshreel.scene.arrays import Bools, Floats
from meshreel.scene.shot import make_shot

SIZE = (320, 180)
PROMPT = "red stripes"
MATTES = ("bush.blend", "metaball.blend", "boolean.blend", "remeshed.blend")


def run(folder: Path, model: str = "pocket") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run_in_blender("surfaces", "write_mattes", folder)
    run_in_blender("surfaces", "write_remeshed", folder)
    print_table({name: matte_errors(folder / name) for name in MATTES})
    print_table({"catcher.blend": catcher_errors(folder / "catcher.blend")})
    print_table(flicker(folder, model))
    save_sheet([strip(folder / f"{name}.blend", model) for name in ("metaball", "boolean")], folder / "remeshed.png")


def matte_errors(path: Path) -> Row:
    number, theirs = _true_alpha(path)
    scene = meshreel.load_scene(path)
    ours = rasterise(make_shot(scene).viewpoint(number), theirs.shape[::-1]).matte.numpy()
    return {
        "IoU of alpha over 0.5": _overlap(ours > 0.5, theirs > 0.5),
        "IoU of alpha": _overlap(ours, theirs),
        "Levels of alpha": len(np.unique(ours)),
    }


def catcher_errors(path: Path) -> Row:
    """Of the shadows alone. Cycles' are black, where ours keep the light that stands for bounces."""
    _, theirs = _true_alpha(path)
    shot = make_shot(meshreel.load_scene(path))
    gbuffer = rasterise(shot.viewpoint(0), theirs.shape[::-1])
    shading = choose_shading(shot, "auto")
    assert shading
    shadow = Illuminator(shot, shading, Tracer(shot, CPU)).shade(gbuffer).shadow
    assert shadow is not None
    ours = shadow.numpy()[..., 1]
    beside = binary_erosion(gbuffer.matte.numpy() == 0)
    ours, theirs = (alpha[beside] > np.quantile(alpha[beside], 0.99) / 2 for alpha in (ours, theirs))
    return {"IoU of shadows": _overlap(ours, theirs)}


def flicker(folder: Path, model: str) -> dict[str, Row]:
    """Both videos are measured on the fixed ball, so that surface which slides counts too."""
    start = time.process_time()
    scenes = [meshreel.load_scene(folder / f"{name}.blend") for name in ("fixed", "remeshed")]
    print(f"Loading took {time.process_time() - start:.1f} s of this process's time.")
    shot = make_shot(scenes[0])
    atlas = unwrap([shot.scene.pose(0)], 40)
    looks = [meshreel.make_look(scene, PROMPT, model=model) for scene in scenes]
    columns: dict[str, Row] = {}
    for light in ("none", "auto"):
        videos = (meshreel.render(s, look=look, size=SIZE, light=light) for s, look in zip(scenes, looks, strict=True))
        fixed, remeshed = (measure(video, shot, atlas) for video in videos)
        assert fixed.uv_mse
        assert remeshed.uv_mse
        columns[f"--light {light}"] = {
            "UV MSE with fixed triangles, 1e-5": 1e5 * fixed.uv_mse,
            "UV MSE remeshed, 1e-5": 1e5 * remeshed.uv_mse,
            "Ratio": remeshed.uv_mse / fixed.uv_mse,
            "Sharpness with fixed triangles": fixed.sharpness,
            "Sharpness remeshed": remeshed.sharpness,
        }
    return columns


def strip(path: Path, model: str) -> Pixels:
    return np.hstack(list(meshreel.render(path, PROMPT, model=model, size=SIZE))[1::5])


def _true_alpha(path: Path) -> tuple[int, Floats]:
    (picture,) = path.with_suffix("").iterdir()
    return int(picture.stem), np.asarray(Image.open(picture))[..., 3] / 255


def _overlap(ours: Floats | Bools, theirs: Floats | Bools) -> float:
    return float(np.minimum(ours, theirs).sum() / np.maximum(ours, theirs).sum())
