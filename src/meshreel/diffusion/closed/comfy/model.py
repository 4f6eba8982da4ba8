"""A workflow on the user's server, behind `generate`."""

import hashlib
import io
import json
import logging
from typing import Any

import numpy as np
from PIL import Image

from meshreel.diffusion.closed.comfy.job import run_workflow
from meshreel.diffusion.closed.comfy.server import Server
from meshreel.diffusion.closed.comfy.workflow import Workflow
from meshreel.diffusion.closed.request import BuiltIn, ImageRequest, Picture
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

SEEDS = 2**31  # ComfyUI's samplers take 64 bits, but its Int node takes 63, and many custom nodes 31


class WorkflowModel(BuiltIn):
    def __init__(self, workflow: Workflow, server: Server) -> None:
        self.name = workflow.name
        self.size = workflow.side
        self.controlnet_name = None
        self.extras = {}
        self.takes_references = bool(workflow.nodes["reference"])
        self.identity = hashlib.sha256(json.dumps(workflow.graph, sort_keys=True).encode()).hexdigest()
        self.server = server
        self._workflow = workflow
        if not workflow.nodes["prompt"]:
            log.warning('No node of %s is titled "prompt", so it keeps its own words.', self.name)
        if not (workflow.nodes["image"] and workflow.nodes["strength"]):
            log.warning('%s lacks a node titled "image" or "strength", so its pictures will agree less.', self.name)

    def generate(self, request: ImageRequest) -> Picture:
        file = run_workflow(self.server, self._workflow, self._values(request))
        try:
            return np.array(Image.open(io.BytesIO(file), formats=("PNG", "JPEG", "WEBP")).convert("RGB"))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise MeshreelError(f"The output of {self.name} is not a whole PNG, JPEG or WebP picture.") from error

    def _values(self, request: ImageRequest) -> dict[tuple[str, str], Any]:
        """By role and node."""
        by_role: dict[str, Any] = {
            "prompt": request.prompt,
            "negative": request.negative,
            "seed": int(request.seed) % SEEDS,
            "strength": float(request.strength),
            "size": request.size,
            "image": request.image,
            "depth": request.depth,
            "normal": request.normal,
            "mask": _mask_picture(request),
        }
        if not request.negative:  # the workflow's own stays
            del by_role["negative"]
        nodes = self._workflow.nodes
        values = {(role, key): value for role, value in by_role.items() for key in nodes[role]}
        # A graph has no way to leave a picture out, so spare nodes get the last one again.
        references = request.references or (request.image,)
        for index, key in enumerate(nodes["reference"]):
            values["reference", key] = references[min(index, len(references) - 1)]
        return {place: _png(value) if isinstance(value, np.ndarray) else value for place, value in values.items()}


def _mask_picture(request: ImageRequest) -> Picture:  # [H, W, 4]
    """Both white and transparent where nothing is known, since Load Image takes its mask from the alpha."""
    mask = request.mask if request.mask.any() else request.redrawn  # under an empty one, inpainting draws nothing
    return np.dstack([mask, mask, mask, 255 - mask])


def _png(picture: Picture) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG", compress_level=1)
    return file.getvalue()
