"""Counts a full-size model's operations for whole renders, without running it.

The real pipeline runs at full size around a stand-in, which notes each call to a network. A call's cost is what
`torch.utils.flop_counter` finds in the real architecture at that shape, on tensors that hold no numbers.
"""

from collections import Counter, deque
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

import meshreel
from benchmarks.peer import config_for, load_unet_model
from benchmarks.random_models import Architecture, builders
from benchmarks.report import print_table
from benchmarks.shots import FRAMES, PROMPT, SHOTS
from meshreel.api import make_look
from meshreel.config.options import DEFAULT_FPS
from meshreel.diffusion.attention import Injector, plain
from meshreel.diffusion.model import Conditioning, Model
from meshreel.diffusion.sampling import Estimate, Step, from_clean
from meshreel.diffusion.store import FeatureStore
from meshreel.diffusion.text import Text, TextEncoder
from meshreel.progress import silent
from meshreel.runtime.render import Render

META, CPU = torch.device("meta"), torch.device("cpu")


class Counted(Model):
    def __init__(self, shape: Architecture) -> None:
        build = builders(shape)
        with META:
            networks = {name: build[name]() for name in ("unet", "controlnet", "vae", "small_vae")}
        scheduler = load_unet_model("pocket", "cpu").scheduler.from_config(build["scheduler"]().config)
        options: dict[str, Any] = dict.fromkeys(("controlnet_name", "distilled", "ip_adapter")) | networks
        options |= {"words": {}, "extras": {}, "stamp": "", "is_large": False, "text": TextEncoder([], [])}
        super().__init__(name="counted", scheduler=scheduler, guidance=7.5, device=CPU, dtype=torch.float32, **options)
        self.flops, self.passes, self._pooled = Counter[str](), 0, shape.texts[1:] and shape.texts[1][0]
        self.pass_cost, self.vae_cost = cache(self._pass_cost), cache(self._vae_cost)

    def embed(self, prompts: Any) -> Text:
        return Text(torch.zeros(len(prompts), 1, 1))

    def condition(self, text: Text, depths: Tensor, guidance: float, depth_strength: float, regions: Any = None) -> Any:
        self.flops["networks"] += len(depths) * self.vae_cost("hint", *depths.shape[2:])
        return Conditioning(text, depths, guidance, depth_strength, torch.ones(1, len(depths), 1, 1, 1))

    def predict(self, latents: Tensor, step: Step, conditioning: Conditioning, attend: Any = plain) -> Estimate:
        branches = len(conditioning.text.states) if step.guided else 1
        sources = sum(map(len, attend.picks)) if isinstance(attend, Injector) else 0
        own, per_source = self.pass_cost(*latents.shape[2:])
        self.flops["networks"] += branches * (len(latents) * own + sources * per_source)
        self.passes += branches * len(latents)
        return from_clean(latents, 0 * latents, step.alpha)

    def encode(self, images: Tensor, *, tiny: bool = False) -> Tensor:
        self._note("encode", tiny, len(images), *images.shape[2:])
        return images.new_zeros(
            len(images), self.latent_channels, *(side // self.vae_factor for side in images.shape[2:])
        )

    def decode(self, latents: Tensor, *, tiny: bool = False) -> Tensor:
        size = [side * self.vae_factor for side in latents.shape[2:]]
        self._note("decode", tiny, len(latents), *size)
        return latents.new_full((len(latents), 3, *size), 0.5)

    def _note(self, way: str, tiny: bool, count: int, height: int, width: int) -> None:
        self.flops["tiny, with the own VAE" if tiny else "networks"] += count * self.vae_cost(way, height, width)
        self.flops["tiny"] += tiny and count * self.vae_cost(f"small {way}", height, width)

    def _pass_cost(self, height: int, width: int) -> tuple[int, int]:
        """One pass, and what each source view in its keys adds."""
        latents, extra = torch.empty(1, self.latent_channels, height, width, device=META), [0]
        states = torch.empty(1, 77, self.unet.config.cross_attention_dim, device=META)
        added = self._added(Text(states, states.new_empty(1, self._pooled) if self._pooled else None), latents)
        hint = latents.new_empty(1, self.unet.config.block_out_channels[0], height, width)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            extra[0] += 4 * query.numel() * key.shape[2]
            return plain(layer, query, key, value)

        def both() -> None:
            self.controlnet(latents, 1, states, hint, added_cond_kwargs=added)
            self.unet(latents, 1, states, added_cond_kwargs=added)

        self._attend_by(attend)
        return _flops(both), extra[0]

    def _vae_cost(self, way: str, height: int, width: int) -> int:
        image = torch.empty(1, 3, height, width, device=META)
        latents = image.new_empty(1, self.latent_channels, height // self.vae_factor, width // self.vae_factor)
        vae = self.small_vae if "small" in way else self.vae
        return _flops(
            lambda: (
                self._embed_hint(image)
                if way == "hint"
                else vae.encode(image)
                if "encode" in way
                else vae.decode(latents)
            )
        )


def _flops(work: Callable[[], object]) -> int:
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def run(shape: Architecture) -> None:
    model, rows = Counted(shape), {}
    side = model.native_size
    one, source = model.pass_cost(side // model.vae_factor, side // model.vae_factor)
    hint, encode, decode = (model.vae_cost(way, side, side) for way in ("hint", "encode", "decode"))
    # The others encode the hint in every pass. The research code's counts are read from its source.
    steps = config_for(model).step_count
    peer = FRAMES * (2 * steps * (one + hint) + decode)
    research = (
        (640 + 20 * FRAMES) * (one + hint)
        + (210 + 160 * FRAMES) * source
        + (225 + FRAMES) * encode
        + (128 + FRAMES) * decode
    )

    def measured(work: Callable[[], Any]) -> tuple[Any, Counter[str]]:
        model.flops, model.passes, model.features = Counter(), 0, FeatureStore(CPU)
        return work(), model.flops + Counter(passes=model.passes)

    shots = SHOTS | {"yard": (partial(meshreel.load_scene, "example:yard"), {"duration": FRAMES / DEFAULT_FPS})}
    for name, (scene, options) in shots.items():
        for preset in ("standard", "draft"):
            chosen: dict[str, Any] = options | {"model": model, "preset": preset}
            look, first = measured(partial(make_look, scene(), PROMPT, **chosen))
            job = Render.of(scene(), None, look, model, silent, options | {"preset": preset, "light": "none"})
            keyframes, second = measured(partial(_draw_keyframes, job))
            both = first["networks"] + second["networks"]
            rows[f"{name}, {preset}"] = {
                "look, TFLOP": (first["networks"] + first["tiny"]) / 1e12,
                "frames, TFLOP": second["networks"] / 1e12,
                "keyframes": keyframes,
                "research code / both": research / (both + first["tiny"]),
                "same, without a small VAE": research / (both + first["tiny, with the own VAE"]),
                "diffusers / both": peer / (both + first["tiny"]),
                "diffusers / frames": peer / second["networks"],
                "passes": first["passes"] + second["passes"],
            }
    print(f"TFLOP for {FRAMES} frames at {side} px: diffusers {peer / 1e12:.0f} at {steps} steps.")
    print(f"The research code, counted and not run, needs {research / 1e12:.0f} at its own 15 steps.")
    print_table({column: {name: row[column] for name, row in rows.items()} for column in next(iter(rows.values()))})


def _draw_keyframes(job: Render) -> int:
    """Renders only the first frame that needs each, since the others call no network."""
    firsts = {key: number for number in reversed(job.inputs.numbers) for key in job.plan.blends[number].keys}
    deque(job.some_frames(sorted(set(firsts.values()))), 0)
    return len(firsts)
