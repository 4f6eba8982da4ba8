"""The comparison as one HTML file. Its pictures are inside it, so that it opens anywhere and can be sent on."""

import base64
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from importlib import resources
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from meshreel.config.options import Settings
from meshreel.evaluation.metrics import flicker_maps
from meshreel.geometry.passes import pass_frames
from meshreel.geometry.tensors import to_bytes
from meshreel.io.video import Pixels
from meshreel.scene.shot import Shot

# The change of colour (0..1) that a heat map shows as white.
HOTTEST = 0.2
# Past this many pixels in all, a take is stored lossily, to keep the page small enough to open.
LOSSLESS_PIXELS = 4_000_000
METHOD_NOTES = {
    "feature-texture": "The default: the model draws from one look, which stays on the surface.",
    "generative-rendering": "Cai et al., 2024: frames share features through the surface, and there is no look.",
    "static-texture": "The look's texture, rendered with no model. Steady by construction.",
    "per-frame": "The model draws each frame from its depth, and sees no other.",
}


def film(frames: Sequence[Pixels], shot: Shot, numbers: Sequence[int]) -> dict[str, list[str]]:
    lossless = len(frames) * frames[0][..., 0].size <= LOSSLESS_PIXELS
    return {"frames": _uris(frames, lossless), "heat": _uris(map(_heat, flicker_maps(frames, shot, numbers)), False)}


def page(report: Mapping[str, Any], films: Sequence[object], shot: Shot, size: tuple[int, int]) -> str:
    clay = _uris(pass_frames(shot, report["frames"], size, "clay"), False)
    pictures = {"clay": clay, "films": films, "size": size, "hottest": HOTTEST}
    data = json.dumps({"report": report, "notes": _notes(report), **pictures})
    template = (resources.files(__package__) / "page.html").read_text("utf-8")
    # No "<" is left in the data, so no prompt or name can end its element.
    return template.replace("DATA", data.replace("<", "\\u003c"), 1)


def _notes(report: Mapping[str, Any]) -> dict[str, object]:
    """What each take is, and what they have in common."""
    methods = [take["settings"]["method"] for take in report["takes"]]
    if report["varied"] == "method":
        return {"all": "", "takes": [METHOD_NOTES[method] for method in methods]}
    meaning = next(option.metadata["help"] for option in fields(Settings) if option.name == report["varied"])
    flag = f"--{report['varied'].replace('_', '-')}"
    return {
        "all": f"The takes differ in {flag}: {meaning}. Their method is {methods[0]}. {METHOD_NOTES[methods[0]]}",
        "takes": [""] * len(methods),
    }


def _heat(change: Tensor) -> Pixels:  # [H, W]
    """Black, red, yellow, white."""
    return to_bytes(3 * change / HOTTEST - torch.arange(3)[:, None, None])


def _uris(frames: Iterable[Pixels], lossless: bool) -> list[str]:
    uris = []
    for pixels in frames:
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "WEBP", lossless=lossless, quality=92, method=1)
        uris.append("data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode())
    return uris
