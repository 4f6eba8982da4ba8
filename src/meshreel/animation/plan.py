"""The plan of a render: plain data, made once before the model runs, and sent to every worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from meshreel.animation.binding import LookBinding
from meshreel.animation.canvas import Canvas
from meshreel.animation.crops import Box, Key, LayerMesh, layer_meshes
from meshreel.animation.keyframes import Planner
from meshreel.config.presets import OVERHANG, PLATE_LIFETIME, PlannerConfig
from meshreel.config.resolve import Config
from meshreel.geometry.kernels import CPU, Size
from meshreel.progress import Progress, counted, silent
from meshreel.scene.layers import Layer, find_layers
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shot import Shot
from meshreel.texturing.look import Look


@dataclass(frozen=True)
class Blend:
    """What one frame takes from keyframes."""

    # By layer. A layer's weights sum to 1, or to less as it becomes too small to need any.
    weights: Mapping[int, Mapping[Key, float]]
    window: Box  # holds these layers and their overhangs

    @property
    def keys(self) -> list[Key]:
        return list(dict.fromkeys(key for own in self.weights.values() for key in own))


@dataclass(frozen=True)
class Plan:
    canvas: Canvas
    layers: tuple[Layer, ...] = ()  # those that may get keyframes
    keys: Mapping[int, tuple[Key, ...]] = field(
        default_factory=dict
    )  # of the whole shot, by each layer that is no copy
    blends: Mapping[int, Blend] = field(default_factory=dict)  # for each frame that is asked for

    def keyframes(self, numbers: Sequence[int]) -> list[Key]:
        """Those that these frames need, in the order of their first use."""
        return list(dict.fromkeys(key for number in numbers for key in self.blends[number].keys))

    def original(self, layer: int) -> int:
        return _original(self.layers, layer)


def plan_shot(
    shot: Shot,
    config: Config,
    numbers: Sequence[int],
    progress: Progress = silent,
    looks: Sequence[Look] = (),
    covers: Callable[[Layer], bool] = lambda _: True,
    *,
    has_plate: bool = False,
    shares_texels: bool = True,
) -> Plan:
    """`looks` are the saved ones, and `covers` tells whether they have seen the set as the shot does.

    `shares_texels` says that a look which is yet to be made gives copies the same.
    """
    canvas, planner = Canvas.of(shot, config), config.preset.planner
    if not (config.method.has_keyframes and planner):
        return Plan(canvas)
    layers = find_layers(shot)
    meshes = layer_meshes(shot.scene.objects, layers)
    binding = LookBinding(shot.scene.objects, looks, CPU) if looks else None
    parts = label_faces(shot.scene.objects, config.parts)[1]
    needs_set = has_plate or planner.draws_set or len(layers) == 1

    def is_drawn(layer: Layer, mesh: LayerMesh) -> bool:
        if binding and binding.is_painted[mesh.faces].all():
            return False
        return not layer.is_set or needs_set or not covers(layer)

    drawn: list[Layer] = []
    firsts: dict[tuple[int, bytes, bytes], int] = {}
    for index, (layer, mesh) in enumerate(zip(layers, meshes, strict=True)):
        if is_drawn(layer, mesh):
            # Copies share keyframes only if they also share their words and their texels.
            texels = binding.noise_uvs[mesh.faces].tobytes() if binding else b""
            is_saved = binding is not None and binding.parts[mesh.faces].all()
            original = _original(layers, index) if shares_texels or is_saved else index
            first = firsts.setdefault((original, parts[mesh.faces].tobytes(), texels), len(drawn))
            drawn.append(replace(layer, copy_of=first if first < len(drawn) else None))
    if has_plate:
        planner = replace(planner, lifetime=PLATE_LIFETIME)
    return plan_layers(shot, drawn, canvas, config.native_size, planner, numbers, progress)


def plan_layers(
    shot: Shot,
    layers: Sequence[Layer],
    canvas: Canvas,
    side: int,
    config: PlannerConfig,
    numbers: Sequence[int],
    progress: Progress = silent,
) -> Plan:
    """Keyframes are chosen over the whole shot, so that a range gives the same frames as the whole."""
    copies: dict[int, dict[int, LayerMesh]] = {}
    for index, mesh in enumerate(layer_meshes(shot.scene.objects, layers)):
        copies.setdefault(_original(layers, index), {})[index] = mesh
    planners = {i: Planner(shot, own, canvas, None if layers[i].is_set else side, config) for i, own in copies.items()}
    total = 2 * shot.frame_count + len(numbers)
    for number in counted(iter(range(shot.frame_count)), "Planning", total, progress):
        viewpoint = shot.viewpoint(number)
        for planner in planners.values():
            planner.measure(number, viewpoint)
    largest = sorted(planners, key=lambda index: -round(planners[index].allowance, 5))[: config.most_layers]
    planners = {index: planners[index] for index in sorted(largest)}
    unsettled = list(planners.values())
    while unsettled:
        for number in counted(iter(range(shot.frame_count)), "Planning", total, progress, shot.frame_count):
            if not (choosing := [planner for planner in unsettled if not planner.has_too_many]):
                break
            viewpoint = shot.viewpoint(number)
            for planner in choosing:
                planner.choose(number, viewpoint)
        unsettled = [planner for planner in unsettled if planner.starts_again()]
    blends = {
        number: _blend(list(planners.values()), number, shot.viewpoint(number), canvas.frame_size)
        for number in counted(iter(numbers), "Planning", total, progress, 2 * shot.frame_count)
    }
    return Plan(canvas, tuple(layers), {index: planner.keys for index, planner in planners.items()}, blends)


def _blend(planners: Sequence[Planner], number: int, viewpoint: Viewpoint, frame_size: Size) -> Blend:
    weights = {layer: own for planner in planners for layer, own in planner.weights(number, viewpoint).items()}
    if not weights:
        return Blend({}, (0, 0, 0, 0))
    bounds = np.concatenate([planner.bounds(number) for planner in planners])
    low, high = bounds[:, :2], bounds[:, 2:]
    margins = (2 * OVERHANG * ((high - low) * frame_size).max(1, keepdims=True) + 2) / frame_size
    window = np.concatenate([(low - margins).min(0), (high + margins).max(0)])
    return Blend(weights, tuple(window.clip(0, 1).tolist()))


def _original(layers: Sequence[Layer], index: int) -> int:
    copy_of = layers[index].copy_of
    return index if copy_of is None else copy_of
