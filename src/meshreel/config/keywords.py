"""The keyword options of the public functions, typed for editors and type checkers. `Settings` defines each one."""

import os
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import TypedDict

# Every value may also be text as a user would type it, and None leaves the choice to meshreel.
Text = str | None
File = str | os.PathLike[str] | None
Number = float | str | None
Whole = int | str | None


class ShotOptions(TypedDict, total=False):
    camera: Text
    angle: Number
    height: Number
    distance: Number
    duration: Number
    light: tuple[float, float] | tuple[float, float, str] | Text
    fps: Fraction | Number
    frames: range | tuple[int, int] | Whole
    first_frame: Whole
    size: tuple[int, int] | Text


class DeliveryOptions(TypedDict, total=False):
    passes: Iterable[str] | Text
    bit_depth: Whole
    audio: File
    shutter: Number
    f_stop: Number
    focus: Number


class PreviewOptions(ShotOptions, DeliveryOptions, total=False):
    pass


class ModelOptions(TypedDict, total=False):
    vae: File
    text_encoder: File
    lora: Mapping[str, float] | Iterable[str | os.PathLike[str] | tuple[str, float]] | File
    clip_skip: Whole
    distilled: Text
    ip_adapter: File
    models_dir: File
    precision: Text
    quantise: Whole
    offload: bool | None
    comfy: Text
    compile: bool | None


class LookOptions(ShotOptions, ModelOptions, total=False):
    controlnet: File
    device: Text
    keys: File
    reference: File
    reference_strength: Number
    preset: Text
    part: Mapping[str, str] | Iterable[str | tuple[str, str]] | None
    environment: Text
    front: Number
    texture: File
    repaint: Number
    sources: File
    negative: Text
    seed: Whole
    steps: Whole
    guidance: Number
    depth_strength: Number
    batch_size: Whole


class RenderOptions(LookOptions, DeliveryOptions, total=False):
    method: Text
    background: File
    ground: Text
    plate: File
    consistency: Number
    denoise: Number
    workers: Whole
    ray: Text
