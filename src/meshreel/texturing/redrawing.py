"""Further views by a closed model, each from the render of what is known."""

from dataclasses import dataclass

from torch import Tensor

from meshreel.diffusion.closed.request import Picture
from meshreel.geometry.tensors import to_bytes
from meshreel.texturing.alignment import colour_matched, detail_matched
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.inpainting import Inpainter
from meshreel.texturing.look import Trajectory
from meshreel.texturing.requests import Draft, redraw
from meshreel.texturing.surface_view import SurfaceView

# The strength of a view that joins others of its own scale, and of one that sees most of its surface twice as well.
JOIN_STRENGTH, ENLARGE_STRENGTH = 0.6, 0.75
# The strength rises to this as the unknown share of the surface in view rises to this.
FILL_STRENGTH, MUCH_UNKNOWN = 0.85, 0.4
# With less of it known than this, a picture starts afresh.
LEAST_KNOWN = 0.03


@dataclass(eq=False, kw_only=True)
class Redrawer(Inpainter):
    """A model may ignore the mask and redraw all, so the texture takes only what the view sees better."""

    model: Illustrator
    first: Picture | None = None  # the surface's first picture, which every other is given as a reference

    least_new = 0.03  # each picture is a whole request

    def _draw(self, view: SurfaceView, base: Tensor, gains: Tensor) -> tuple[Tensor, Trajectory]:
        draft = self._draft(view, base, gains)
        share = float(gains.isinf().float().mean()) if len(gains) else 1
        enlarged = float(gains[gains.isfinite()].median().nan_to_num(1).clamp(min=1))
        strength = self.repaint
        if share < 1 - LEAST_KNOWN:
            least = JOIN_STRENGTH + (ENLARGE_STRENGTH - JOIN_STRENGTH) * min(1, enlarged - 1)
            strength = min(self.repaint, least + (FILL_STRENGTH - least) * min(1, share / MUCH_UNKNOWN))
        picture = redraw(
            self.model,
            self.painter.config,
            self.prompt,
            draft,
            name=f"source {self.count}",
            strength=strength,
            side=self.side,
            references=[] if self.first is None else [self.first],
        )
        known = view.share_of(gains.isfinite()).floor()
        picture = detail_matched(colour_matched(picture, base, known), base, known, view.own_alpha.floor(), enlarged)
        if self.first is None:
            self.first = to_bytes(picture)
        return picture, Trajectory.none()

    def _draft(self, view: SurfaceView, base: Tensor, gains: Tensor) -> Draft:
        if self.repaint < 1:
            return Draft.of(view.gbuffer, base, False, view.depth)
        if gains.isinf().all():
            return Draft.in_clay(view.gbuffer, view.depth)
        return Draft.of(view.gbuffer, base, view.share_of(gains.isinf()) > 0, view.depth)
