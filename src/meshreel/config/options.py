"""Every option, defined once: its default, its check and its help. The command line derives from this."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any

from meshreel.config import limits
from meshreel.config.kinds import (
    NAME,
    PROMPT,
    RATE,
    RENDER_PASSES,
    SIZE,
    SWITCH,
    Kind,
    Sun,
    checked,
    choice,
    number,
    or_word,
    parse_frames,
    parse_light,
    parse_loras,
    parse_parts,
    parse_passes,
    whole,
)
from meshreel.config.methods import METHODS
from meshreel.config.presets import PRESETS

DEFAULT_MODEL = "stable-diffusion-v1-5/stable-diffusion-v1-5"
# For SD 1.5, and for SDXL.
DEFAULT_CONTROLNETS = ("lllyasviel/control_v11f1p_sd15_depth", "diffusers/controlnet-depth-sdxl-1.0")
# By the scale of the latents that they stand in for.
SMALL_VAES = {0.18215: "madebyollin/taesd", 0.13025: "madebyollin/taesdxl"}
DEFAULT_IP_ADAPTER = "h94/IP-Adapter"
DEFAULT_EMBEDDER = "openai/clip-vit-base-patch32"
DEFAULT_COMFY = "http://127.0.0.1:8188"
DEFAULT_GUIDANCE = 7.5
DEFAULT_REFERENCE_STRENGTH = 0.6
DEFAULT_FPS = 24
FILE_OPTIONS = (
    "model",
    "controlnet",
    "vae",
    "text_encoder",
    "ip_adapter",
    "models_dir",
    "reference",
    "sources",
    "texture",
    "background",
    "keys",
    "plate",
    "audio",
)

# An address can hold a password, so these are written into no output, look or record.
PRIVATE_OPTIONS = ("comfy",)
# What an option bears on. `preview` takes the shot's options, `look` also the model's and the look's, and `render` all.
SHOT, OUTPUT, MODEL, LOOK, FRAMES, FARM = "shot", "output", "model", "look", "frames", "farm"
# What is added to finished frames, by `render` and `preview` alone.
DELIVERY = "delivery"


def _option(default: Any, group: str, kind: Kind, metavar: str, text: str) -> Any:
    return field(default=default, metadata={"group": group, "kind": kind, "metavar": metavar, "help": text})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword options of `render`, `make_look` and `preview`. None leaves the choice to meshreel."""

    camera: str | None = _option(
        None,
        SHOT,
        NAME,
        "NAME",
        "one of the file's, or fixed, orbit, dolly or follow (default: the file's first, else a well-framed one)",
    )
    angle: float | None = _option(
        None, SHOT, number(-360, 360), "DEGREES", "where an automatic camera stands: 0 is the front, 90 the +X side"
    )
    height: float | None = _option(None, SHOT, number(-90, 90), "DEGREES", "how far above the subject it stands")
    distance: float | None = _option(
        None, SHOT, number(0.01, 100), "X", "how far away it stands: at 1 the subject just fits, and 0.5 is a close-up"
    )
    light: str | Sun = _option(
        "auto",
        SHOT,
        Kind("auto, none, or ANGLE,HEIGHT in degrees and perhaps a colour, as in 40,25,orange", parse_light),
        "WHAT",
        "auto (the file's lights, else the keys' or the look's), none, or a sun as ANGLE,HEIGHT[,COLOUR]",
    )
    fps: Fraction | None = _option(
        None,
        OUTPUT,
        RATE,
        "RATE",
        f"frames per second (default: the file's, else {DEFAULT_FPS})",
    )
    duration: float | None = _option(
        None, SHOT, number(0.001, 1e6), "SECONDS", "a longer one loops the clip (default: the clip's length)"
    )
    frames: range | None = _option(
        None,
        OUTPUT,
        Kind("a frame or a range such as 17-28", parse_frames, lambda frames: f"{frames[0]}-{frames[-1]}"),
        "A-B",
        "only these frames, counted from --first-frame, both ends included",
    )
    first_frame: int | str | None = _option(
        None,
        OUTPUT,
        or_word(whole(0, limits.FIRST_FRAME), "scene"),
        "N",
        "the first frame's number, in outputs, --frames and --keys; 'scene' takes the file's (default: 0)",
    )
    size: tuple[int, int] | None = _option(
        None,
        OUTPUT,
        SIZE,
        "WxH",
        "in pixels, or 720p, 1080p or 4k (default: the model's native area, in the camera's aspect)",
    )

    model: str | None = _option(
        None,
        MODEL,
        NAME,
        "NAME",
        "a hub id, a diffusers folder, a .safetensors file, z-image, flux2-klein, a ComfyUI workflow.json, pocket, "
        f"or none to render a look without one (default: the look's, else {DEFAULT_MODEL})",
    )
    controlnet: str | None = _option(
        None,
        MODEL,
        NAME,
        "NAME",
        "a depth ControlNet (default: the model folder's own, else the usual one for its family)",
    )
    vae: str | None = _option(None, MODEL, NAME, "NAME", "another VAE than the model's own")
    text_encoder: str | None = _option(
        None,
        MODEL,
        NAME,
        "NAME",
        "for a single file of z-image or flux2-klein (default: the one in --models-dir, else the hub's)",
    )
    lora: tuple[tuple[str, float], ...] | None = _option(
        None,
        MODEL,
        Kind(
            "NAME or NAME:WEIGHT, or none",
            parse_loras,
            lambda loras: "\n".join(f"{n}:{w}" for n, w in loras),
            repeats=True,
        ),
        "NAME[:WEIGHT]",
        "a LoRA; may repeat (default: the look's, which 'none' leaves out)",
    )
    clip_skip: int | None = _option(
        None, MODEL, whole(1, 12), "N", "2 reads the text encoder's last layer but one, as in A1111 and ComfyUI"
    )
    distilled: str | None = _option(
        None,
        MODEL,
        choice("lcm", "tcd", "pcm", "dmd2", "trailing", "no"),
        "KIND",
        "lcm, tcd, pcm, dmd2, trailing or no: the kind of few-step model (default: by its config, metadata or name)",
    )
    ip_adapter: str | None = _option(None, MODEL, NAME, "NAME", f"for --reference (default: {DEFAULT_IP_ADAPTER})")
    models_dir: str | None = _option(None, MODEL, NAME, "FOLDER", "a ComfyUI or A1111 folder, to find these by name in")
    device: str | None = _option(
        None, MODEL, Kind("cpu, mps, cuda or cuda:N", str), "NAME", "cpu, mps, cuda or cuda:N (default: the fastest)"
    )
    precision: str | None = _option(
        None,
        MODEL,
        choice("float16", "bfloat16", "float32"),
        "TYPE",
        "float16, bfloat16 or float32 (default: by device)",
    )
    quantise: str | None = _option(
        None,
        MODEL,
        choice("8", "no"),
        "BITS",
        "8 keeps z-image's or flux2-klein's weights in 8 bits; for 4, give a GGUF file (default: no)",
    )
    offload: bool | None = _option(
        None,
        MODEL,
        SWITCH,
        "",
        "keep all of z-image's or flux2-klein's blocks off the GPU until each runs (default: those that do not fit)",
    )
    comfy: str | None = _option(
        None, MODEL, NAME, "URL", f"the ComfyUI server that runs --model workflow.json (default: {DEFAULT_COMFY})"
    )
    compile: bool | None = _option(
        None, MODEL, SWITCH, "", "compile the networks first, which takes minutes and may pay in a long job"
    )

    keys: str | None = _option(
        None, LOOK, NAME, "FOLDER", "painted frames, whose names end in their numbers; transparent is unpainted"
    )
    reference: str | None = _option(None, LOOK, NAME, "IMAGE", "concept art for the look to follow")
    reference_strength: float | None = _option(
        None,
        LOOK,
        number(0, 2),
        "X",
        f"how closely to follow it (default: the look's, else {DEFAULT_REFERENCE_STRENGTH})",
    )
    preset: str = _option(
        "standard",
        LOOK,
        choice(*PRESETS),
        "NAME",
        "draft, standard, high (every frame denoised) or thesis (as published)",
    )
    part: tuple[tuple[str, str], ...] | None = _option(
        None,
        LOOK,
        Kind(
            f"NAME=WORDS, at most {limits.PARTS} times",
            parse_parts,
            lambda parts: "\n".join(map("=".join, parts)),
            repeats=True,
        ),
        "NAME=WORDS",
        "an object or material with a prompt of its own; may repeat",
    )
    environment: str | None = _option(
        None, LOOK, PROMPT, "TEXT", "the words for the ground and the distance (default: the prompt)"
    )
    front: float = _option(0.0, LOOK, number(-360, 360), "DEGREES", "where the subject faces: 0 is +Z and 90 is +X")
    texture: str | None = _option(
        None, LOOK, NAME, "FILE", "start from this texture, or with 'own' from the meshes' own colours and textures"
    )
    repaint: float = _option(
        0.5, LOOK, number(0, 1), "X", "how much of that texture a new look paints over; 0 keeps it"
    )
    sources: str | None = _option(
        None,
        LOOK,
        NAME,
        "SCENE",
        "a scene whose cameras and poses are the source views (default: placed automatically)",
    )
    negative: str | None = _option(
        None, LOOK, PROMPT, "TEXT", "what to steer away from (default: the look's, else nothing)"
    )
    seed: int | None = _option(
        None, LOOK, whole(0, 2**64 - 1), "N", "another seed gives another picture (default: the look's, else 0)"
    )
    steps: int | None = _option(
        None, LOOK, whole(1, 1000), "N", "denoising steps in a whole schedule (default: by preset and model)"
    )
    guidance: float | None = _option(
        None,
        LOOK,
        number(1, 100),
        "X",
        f"how closely to follow the prompt; 1 is off (default: the look's, the model's own, or {DEFAULT_GUIDANCE})",
    )
    depth_strength: float | None = _option(
        None,
        LOOK,
        number(0, 10),
        "X",
        "how closely to follow the geometry (default: the look's, else 1, or for SDXL 0.5)",
    )
    batch_size: int | None = _option(
        None, LOOK, whole(1, 1024), "N", "pictures denoised at once (default: by device and size)"
    )

    method: str = _option(
        "feature-texture", FRAMES, choice(*METHODS), "NAME", f"how frames are kept consistent: {', '.join(METHODS)}"
    )
    background: str = _option(
        "generated", FRAMES, NAME, "WHAT", "generated, transparent, a colour, a picture, a video or numbered frames"
    )
    ground: str = _option(
        "auto", FRAMES, choice("auto", "none"), "WHAT", "auto puts one under a subject that stands on nothing; or none"
    )
    plate: str | None = _option(
        None, FRAMES, NAME, "FRAMES", "your own render of the shot, as a video or a folder, for the model to restyle"
    )
    consistency: float = _option(
        0.7, FRAMES, number(0, 1), "X", "higher is steadier; lower lets light change with the view"
    )
    denoise: float = _option(
        0.6, FRAMES, number(0, 1), "X", "the share of the steps that each frame runs; lower stays nearer the texture"
    )

    passes: tuple[str, ...] | None = _option(
        None,
        DELIVERY,
        Kind(f"all, or some of {','.join(RENDER_PASSES)}", parse_passes, ",".join),
        "NAMES",
        f"also write any of {','.join(RENDER_PASSES)}, or all: as channels of an .exr, or beside other outputs",
    )
    bit_depth: int | None = _option(
        None,
        DELIVERY,
        Kind("8 or 16", lambda value: int(choice("8", "16").convert(value))),
        "N",
        "16 keeps finer colour in PNG frames and .mov (default: 8)",
    )
    audio: str | None = _option(None, DELIVERY, NAME, "FILE", "a sound track that starts with the shot's first frame")
    shutter: float | None = _option(
        None,
        DELIVERY,
        number(0, 2),
        "FRAMES",
        "motion blur: 0.5 is a 180 degree shutter, and 0 is off (default: the file's camera's)",
    )
    f_stop: float | str | None = _option(
        None,
        DELIVERY,
        or_word(number(0.1, 128), "none"),
        "X",
        "depth of field: lower blurs more, and none is off (default: the file's camera's)",
    )
    focus: str | None = _option(
        None,
        DELIVERY,
        Kind("a distance or a name", str),
        "WHAT",
        "what is sharp: a distance in metres, or an object to follow (default: the camera's, else the subject)",
    )

    workers: int | None = _option(None, FARM, whole(1, 1024), "N", "share the frames among this many processes or GPUs")
    ray: str | None = _option(
        None, FARM, NAME, "ADDRESS", "render on this Ray cluster, with a worker for each of its GPUs"
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not None:
                value = checked(f"--{option.name.replace('_', '-')}", option.metadata["kind"], value)
            object.__setattr__(self, option.name, option.default if value is None else value)

    def as_text(self, groups: Iterable[str] = (SHOT, OUTPUT, MODEL, LOOK, FRAMES, DELIVERY)) -> dict[str, str]:
        """The options that are set, as a user would type them."""
        chosen = [o for o in fields(self) if o.metadata["group"] in groups and getattr(self, o.name) is not None]
        return {o.name: o.metadata["kind"].show(getattr(self, o.name)) for o in chosen if o.name not in PRIVATE_OPTIONS}


def options_in(*groups: str) -> list[str]:
    return [option.name for option in fields(Settings) if option.metadata["group"] in groups]
