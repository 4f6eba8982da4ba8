"""Puts a frame together at its own size: surface, what lies just past it, and the background."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.geometry.images import fill_holes, resize
from meshreel.geometry.view import View
from meshreel.methods.dressing import Wardrobe
from meshreel.methods.plan import Plan

# Gives the picture [3, H, W] behind a view.
Scenery = Callable[[View], Tensor]


@dataclass(frozen=True, eq=False)
class Residual:
    """What the model adds to the static render, each [3, h, w] on the canvas."""

    surface: Tensor  # continued smoothly where there is no surface
    halo: Tensor  # just past the subject's silhouette


@dataclass(frozen=True, eq=False)
class Composer:
    """Frames are [3, H, W] in 0..1. Before a transparent background they also have straight alpha."""

    plan: Plan
    wardrobe: Wardrobe | None
    generated: Scenery | None  # what the model sees behind the subject
    background: Tensor | None  # [4, H, W] or [4, 1, 1]: what the user wants there instead

    def paint(self, view: View) -> Tensor:  # [3, h, w], premultiplied
        assert self.wardrobe
        return self.wardrobe.paint(view)

    def static(self, view: View) -> Tensor:  # [3, h, w]
        assert self.generated
        return self.paint(view) + (1 - view.alpha) * self.generated(view)

    def carried(self, view: View, surface: Tensor, residual: Residual | None) -> Tensor:
        """A full-size view's paint, with a residual that may be of another size."""
        alpha = view.alpha
        if residual is not None:
            inner, halo = self._enlarged(torch.cat([residual.surface, residual.halo])).split(3)
            # Before a background that the model never saw, the halo would show as one.
            behind = (1 if self.background is None else alpha) - view.subject_alpha
            surface = surface.addcmul(alpha, inner).clamp_(min=0).clamp_(max=alpha).addcmul_(behind, halo)
        return self._over_background(view, surface)

    def drawn(self, number: int, view: View, image: Tensor) -> Tensor:  # [3, h, w]
        """A picture that the model drew whole."""
        if self.background is None:
            return self._enlarged(image.to(self.plan.device))
        full = self.plan.full_view(view, number)
        # Pixels on the edge hold some of the model's own background, so they take their neighbours' colour.
        inner = self._enlarged(fill_holes(image.to(self.plan.device), view.alpha**8))
        return self._over_background(full, full.alpha * inner.clamp(0, 1))

    def _enlarged(self, image: Tensor) -> Tensor:
        (width, height), size = self.plan.drawn, self.plan.size
        image = image[:, :height, :width]
        if size[0] < width:
            return resize(image, size)
        if size == (width, height):
            return image
        # Cubic up to twice the size keeps the detail, and from there linear is as good and much quicker.
        image = F.interpolate(image[None], (min(size[1], 2 * height), min(size[0], 2 * width)), mode="bicubic")
        return F.interpolate(image, size[::-1], mode="bilinear")[0]

    def _over_background(self, view: View, surface: Tensor) -> Tensor:
        alpha = view.alpha
        if self.background is None:
            assert self.generated
            return surface.addcmul(1 - alpha, self.generated(view))
        if self.background[3].any():
            return surface.addcmul(1 - alpha, self.background[:3])
        return torch.cat([surface / alpha.clamp(min=1e-6), alpha])
