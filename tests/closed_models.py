"""Closed models that are quick, and whose right answer is known."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from benchmarks.closed import shifted, tinted

COLOURS = ("red", "yellow", "purple", "green", "blue")


@dataclass(eq=False)
class Sketcher:
    """Paints what is unknown in blots of the prompt's first colour, on grey. It keeps the rest."""

    size: int = 64
    faults: tuple = ()
    requests: list = field(default_factory=list)

    def generate(self, request):
        self.requests.append(request)
        rng = np.random.default_rng(request.seed)
        word = next((word for word in request.prompt.replace(",", " ").split() if word in COLOURS), "grey")
        blots = ndimage.gaussian_filter(rng.normal(size=request.mask.shape), 2)[..., None] > 0
        paint = np.where(request.depth > 0, np.multiply(ImageColor.getrgb(word), 0.7) + 50 * blots, 110)
        image = Image.fromarray(np.where(request.mask[..., None] > 0, paint, request.image).astype(np.uint8))
        for fault in self.faults:
            image = fault(image, rng)
        return np.asarray(image)


CARELESS = (shifted, tinted, lambda image, rng: image.resize((90, 101)))
