"""Fits light to the keys. Each term is taken only as far as they bear it out, so a flat painting gets none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from meshreel.animation.painted.light_search import Candidate, Search
from meshreel.animation.painted.pairs import SOFT, Pairs, Values
from meshreel.geometry.light_transport import LightProbes
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.lights import Light, Lights
from meshreel.scene.scene import Scene
from meshreel.scene.shading import FLAT, SRGB_POWER, Response, Shading, material_groups, tinted, vector

MOST_FITTED = 3
ONE_LIGHT = 0.985  # the cosine within which a new light would only mend an old one
# A term must lower the loss by this share, and by this many standard errors.
LEAST_GAIN, SIGNIFICANT = 0.03, 4.0
FIRST_GAIN = 0.01  # for the first light, whose shading the ambient has taken up
# Keys that differ by less than this, in mean loss, have nothing to explain.
NEGLIGIBLE = 1e-4
# Of the mean light. It keeps the division by light in bounds.
LEAST_FILL = 0.03
SEARCHED_PAIRS, POLISHED_PAIRS, RAYS = 900, 3000, 8
AMOUNTS, HARDNESSES, ROUGHNESSES = (1.0, 0.7, 0.35, 0.0), (1.0, 1.6, 3.0, 10.0), (0.15, 0.22, 0.3, 0.4, 0.55, 0.75)
FEWEST_PAIRS = 20
# The ambient terms: the fill, and an ambient cube (openness + or - the bent normal along each axis) / 2.
_AMBIENT_TERMS = 7


@dataclass(frozen=True, eq=False)
class _Fit:
    terms: Values  # [2, N, K, 3]: the light that each term gives at a gain of 1
    gains: Floats  # [K, 3]
    losses: Values  # [N]

    @property
    def light(self) -> Values:  # [2, N, 3]
        return np.einsum("enkc,kc->enc", self.terms, self.gains.astype(np.float32))


def fit_light(pairs: Pairs, scene: Scene, reach: float) -> Shading:
    """It starts from the scene's own lights, and adds suns and lamps while they explain more."""
    unlit = pairs.losses(np.ones_like(pairs.colours))
    if unlit.sum() < NEGLIGIBLE * pairs.weights.sum():
        return _flat(scene)
    occlusion = pairs.measure(lambda view, _: view.openness(reach))
    bent, openness = np.split(occlusion, [3], axis=2)
    known = _coloured(np.concatenate([np.ones_like(openness), (openness + bent) / 2, (openness - bent) / 2], axis=2))
    fit = _solve(pairs, known)
    uses_file = False
    if scene.lights:
        own = _solve(pairs, np.concatenate([known, _file_terms(pairs, scene, openness)], axis=2))
        uses_file = is_better(own.losses, fit.losses)
        fit = own if uses_file else fit
    fit, lights = _add_lights(pairs, fit, reach, None if uses_file else 0.5 + openness[..., 0])
    shading = _shading(fit.gains, lights, reach)
    if uses_file:
        direct_gain, ambient_gain = map(vector, fit.gains[_AMBIENT_TERMS:][:2])
        from_file = _lights_at(scene, pairs.times[0][0]) or Lights()
        shading = replace(shading, direct_gain=direct_gain, ambient_gain=ambient_gain, from_file=from_file)
    elif scene.lights:
        shading = replace(shading, from_file=_flat(scene).from_file)
    shading, losses = _with_responses(pairs, scene, shading, fit.light)
    return _exposed(shading, pairs, fit.light) if is_better(losses, unlit) else _flat(scene)


def is_better(losses: Values, before: Values, significant: float = SIGNIFICANT, least: float = LEAST_GAIN) -> bool:
    """By a paired t-test."""
    gains = (before - losses).astype(np.float64)
    return bool(gains.sum() > max(least * before.sum(), significant * gains.std() * np.sqrt(len(gains))))


def _flat(scene: Scene) -> Shading:
    return replace(FLAT, from_file=_lights_at(scene, 0) or Lights())


def _lights_at(scene: Scene, time: float) -> Lights | None:
    return scene.lights(scene.clip_time(time)) if scene.lights else None


def _coloured(terms: Values) -> Values:
    return np.repeat(terms[..., None], 3, axis=-1)


def _colours(lights: Sequence[Light]) -> Values:  # [lights, 3]
    return np.array([light.colour for light in lights], np.float32).reshape(-1, 3)


def _file_terms(pairs: Pairs, scene: Scene, openness: Values) -> Values:  # [2, N, 2, 3]
    def direct_and_ambient(view: LightProbes, time: float) -> Values:
        lights = _lights_at(scene, time) or Lights()
        direct = view.arriving(lights.direct, RAYS).prod(2).T @ _colours(lights.direct)
        return np.stack([direct, np.broadcast_to(np.array(lights.ambient, np.float32), direct.shape)], axis=1)

    terms = pairs.measure(direct_and_ambient)
    terms[:, :, 1] *= openness
    return terms


def _term(pairs: Pairs, light: Light) -> Values:  # [2, N, 1, 3]
    return _coloured(pairs.measure(lambda view, _: light.colour[0] * view.arriving([light], RAYS).prod(2).T))


def _add_lights(pairs: Pairs, fit: _Fit, reach: float, first_guess: Values | None) -> tuple[_Fit, list[Light]]:
    """A fitted ambient has taken up the first light's shading, so that one is searched against a `first_guess`."""
    # There are hints only where something moves. Without motion, few of the pairs cross a shadow's edge.
    searched = SEARCHED_PAIRS if pairs.hints.any() else POLISHED_PAIRS
    few, rows = pairs.thinned(-(-len(pairs) // searched))
    more, more_rows = pairs.thinned(-(-len(pairs) // POLISHED_PAIRS))
    places = pairs.measure(lambda view, _: view.surfels.numpy()["position"] + view.origin).mean(0)
    action = np.ptp(pairs.colours, axis=0).max(1) ** 2 * (pairs.weights > 0) + 1e-12
    middle = np.asarray(np.average(places, axis=0, weights=action), float)
    known = fit.terms.shape[2]
    found: list[Candidate] = []
    search = Search(few, fit.light.mean(2)[:, rows], middle)

    def polished(fit: _Fit, index: int) -> _Fit:
        gain = fit.gains[known + index]
        others = (fit.light - fit.terms[:, :, known + index] * gain).mean(2, np.float32)
        found[index] = Search(more, others[:, more_rows], middle).polished(found[index], float(gain.mean()))
        fit.terms[:, :, known + index] = _term(pairs, search.light(found[index]))[:, :, 0]
        return _solve(pairs, fit.terms)

    while len(found) < MOST_FITTED:
        so_far = fit.light.mean(2) if found or first_guess is None else first_guess
        search = Search(few, so_far[:, rows], middle)
        candidate = search.best_new(reach)
        if any(np.dot(candidate.towards, other.towards) > ONE_LIGHT for other in found):
            break
        richer = _solve(pairs, np.concatenate([fit.terms, _term(pairs, search.light(candidate))], axis=2))
        if not is_better(richer.losses, fit.losses, least=LEAST_GAIN if found else FIRST_GAIN):
            break
        found.append(candidate)
        fit = polished(richer, len(found) - 1)
    for index in range(len(found) - 1):  # each had the later ones' shadows to explain too
        fit = polished(fit, index)
    return fit, [tinted(search.light(each), gain) for each, gain in zip(found, fit.gains[known:], strict=True)]


def _solve(pairs: Pairs, terms: Values) -> _Fit:
    """Each channel's gains, none negative, for the least robust error. The mean light is 1."""
    weights = pairs.weights / pairs.weights.sum()
    count = terms.shape[2]
    means = np.einsum("enkc,n->kc", terms, weights).clip(1e-9) / 2
    # Weak priors hold the mean light, and keep the sides of the ambient cube alike.
    priors = np.zeros((_AMBIENT_TERMS, count))
    priors[0] = 0.1
    priors[1:, 1:_AMBIENT_TERMS] = 0.004 * (np.eye(_AMBIENT_TERMS - 1) - 1 / (_AMBIENT_TERMS - 1))
    wanted = np.r_[0.1, np.zeros(_AMBIENT_TERMS - 1)]
    lowest = np.r_[LEAST_FILL, np.zeros(count - 1)]

    def robust(squares: Floats) -> Floats:
        root = np.sqrt(1 + squares / SOFT**2)
        loss = np.stack([2 * SOFT**2 * (root - 1), 1 / root, np.zeros_like(root)])
        return loss * np.r_[weights, np.ones(len(priors))]

    def channel(index: int, start: Floats) -> Floats:
        first, second = terms[..., index] / means[:, index]
        ratios = SRGB_POWER * np.log(pairs.colours[0, :, index] / pairs.colours[1, :, index])
        scales = pairs.colours[..., index].mean(0) / SRGB_POWER

        def errors(shares: Floats) -> Floats:
            return np.r_[(np.log(first @ shares / (second @ shares)) - ratios) * scales, priors @ shares - wanted]

        def slopes(shares: Floats) -> Floats:
            rows = first * (scales / (first @ shares))[:, None] - second * (scales / (second @ shares))[:, None]
            return np.vstack([rows, priors])

        return least_squares(errors, start, slopes, (lowest, np.inf), loss=robust, ftol=1e-3, gtol=None, max_nfev=25).x

    green = channel(1, np.r_[0.2, np.full(_AMBIENT_TERMS - 1, 0.05), np.full(count - _AMBIENT_TERMS, 0.3)])
    start = green.clip(lowest + 0.01)
    gains = np.stack([channel(0, start), green, channel(2, start)], axis=1) / means
    fit = _Fit(terms, np.where(means > 1e-9, gains, 0), pairs.weights)
    return replace(fit, losses=pairs.losses(fit.light))


def _shading(gains: Floats, lights: Sequence[Light], reach: float) -> Shading:
    positive, negative = gains[1:4], gains[4:_AMBIENT_TERMS]
    x, y, z = map(vector, (positive - negative) / 2)
    ambient = vector((positive + negative).sum(0) / 2)
    return Shading(tuple(lights), ambient, fill=vector(gains[0]), gradient=(x, y, z), reach=reach)


def _with_responses(pairs: Pairs, scene: Scene, shading: Shading, light: Values) -> tuple[Shading, Values]:
    """Each material's own, where it differs from plain matte. Also gives the losses under them."""

    def summed(lobe: Callable[[LightProbes, Sequence[Light], Values], Values]) -> Values:  # [2, N, 3]
        def measure(view: LightProbes, time: float) -> Values:
            lights = shading.with_scene(_lights_at(scene, time)).direct
            if view not in arrivals:
                arrivals[view] = view.arriving(lights, RAYS)
            return (arrivals[view][..., 0] * lobe(view, lights, arrivals[view][..., 1])).T @ _colours(lights)

        return pairs.measure(measure)

    arrivals: dict[LightProbes, Values] = {}
    direct = {h: summed(lambda _, __, cosines, h=h: np.minimum(h * cosines, 1)) for h in HARDNESSES}  # type: ignore[misc]
    highlights = {r: summed(lambda view, lights, _, r=r: view.specular(lights, r)) for r in ROUGHNESSES}  # type: ignore[misc]
    ambient = (light - direct[1.0]).clip(LEAST_FILL)
    names, groups = material_groups(scene.objects)
    losses = pairs.losses(light)
    responses = {}
    for group in np.flatnonzero(np.bincount(groups[pairs.faces], pairs.weights > 0) >= FEWEST_PAIRS):
        rows: Ints = np.flatnonzero((groups[pairs.faces] == group) & (pairs.weights > 0))
        own = replace(pairs, colours=pairs.colours[:, rows], weights=pairs.weights[rows])
        lights = {
            Response(amount, hardness): amount * (ambient[:, rows] + direct[hardness][:, rows]) + 1 - amount
            for amount in AMOUNTS
            for hardness in HARDNESSES
        }
        trials = {response: own.losses(each) for response, each in lights.items()}
        matte = min(trials, key=lambda response: trials[response].sum())
        for base in dict.fromkeys([Response(), matte]):
            for roughness, highlight in highlights.items():
                specular, glossy = _gloss(own, lights[base], highlight[:, rows])
                trials[replace(base, specular=vector(specular), roughness=roughness)] = glossy
        best = min(trials, key=lambda response: trials[response].sum())
        if not is_better(trials[best], trials[matte], significant=2):
            best = matte
        if is_better(trials[best], losses[rows], significant=3):
            responses[names[group]] = best
            losses[rows] = trials[best]
    return replace(shading, responses=responses), losses


def _gloss(pairs: Pairs, light: Values, highlight: Values) -> tuple[Floats, Values]:
    """The specular colour, by reweighted least squares, and the losses with it."""
    encoded = light ** (1 / SRGB_POWER)
    differences = np.subtract(*(pairs.colours / encoded) ** 2)
    expected = np.subtract(*highlight / encoded**2)
    visible = encoded.prod(0) / pairs.colours.sum(0)
    specular = np.zeros(3)
    for _ in range(4):
        weights = pairs.weights[:, None] * visible**2 / np.hypot((differences - specular * expected) * visible, SOFT)
        specular = ((weights * differences * expected).sum(0) / (weights * expected**2).sum(0).clip(1e-12)).clip(0, 4)
    first, second = np.sqrt(np.maximum(pairs.colours**2 - specular * highlight, 0.15 * pairs.colours**2)) / encoded
    made = np.sqrt((np.stack([second, first]) * encoded) ** 2 + specular * highlight).clip(max=1)
    errors = np.abs(made - pairs.colours).mean(0)
    return specular, pairs.weights * (np.hypot(errors, SOFT) - SOFT).mean(1)


def _exposed(shading: Shading, pairs: Pairs, light: Values) -> Shading:
    """Brighter by so much that albedos stay under 1, and a look's texture can hold them."""
    gain = max(1 / float(np.quantile(light, 0.9)), float(np.quantile(pairs.colours**SRGB_POWER / light, 0.99)))

    def scaled(colour: Sequence[float], factor: float = gain) -> tuple[float, float, float]:
        return vector(np.multiply(colour, factor))

    x, y, z = map(scaled, shading.gradient)
    return replace(
        shading,
        direct=tuple(tinted(light, gain) for light in shading.direct),
        **{name: scaled(getattr(shading, name)) for name in ("ambient", "fill", "direct_gain", "ambient_gain")},  # type: ignore[arg-type]
        gradient=(x, y, z),
        level=gain,
        responses={name: replace(r, specular=scaled(r.specular, 1 / gain)) for name, r in shading.responses.items()},
    )
