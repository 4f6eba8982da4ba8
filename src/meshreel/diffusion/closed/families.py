"""The transformer models that meshreel runs itself, one to a row. docs/models.md gives the sources."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str  # for --model
    title: str
    repository: str
    transformer: str  # diffusers' classes
    vae: str
    draw: str  # the function in `pipelines/calls.py` that puts a request to the pipelines
    converter: str  # diffusers' function that renames a single file's weights
    lora_loader: str
    signature: str  # a pattern that only this family's single files have among their weights' names
    base_names: str  # a pattern for the names of its undistilled sibling, which has the same shapes
    files: Mapping[str, str]  # by option: a pattern for what ComfyUI's users call that file
    steps: int
    most_pixels: int  # a larger picture is drawn at this area, and enlarged
    controlnet: str | None = None
    latent_side: int = 128  # of the square that it draws best
    depth_strength: float = 0.0
    takes_references: bool = False


Z_IMAGE = Family(
    name="z-image",
    title="Z-Image-Turbo",
    repository="Tongyi-MAI/Z-Image-Turbo",
    transformer="ZImageTransformer2DModel",
    vae="AutoencoderKL",
    draw="draw_z_image",
    converter="convert_z_image_transformer_checkpoint_to_diffusers",
    lora_loader="ZImageLoraLoaderMixin",
    signature=r"\bcap_pad_token\b",
    base_names=r"^Tongyi-MAI/Z-Image$|z.image.(base|bf16)[^/\\]*$",
    files={
        "model": r"z.image.turbo(.bf16)?",
        "text_encoder": r"qwen_3_4b",
        "vae": r"(z.image.)?ae",
        "controlnet": r"z.image.turbo.fun.controlnet.union.*8steps",
    },
    steps=8,
    most_pixels=1536 * 1024,
    controlnet=(
        "alibaba-pai/Z-Image-Turbo-Fun-Controlnet-Union-2.1/"
        "Z-Image-Turbo-Fun-Controlnet-Union-2.1-lite-2602-8steps.safetensors"
    ),
    depth_strength=0.75,
)
KLEIN = Family(
    name="flux2-klein",
    title="FLUX.2 klein 4B",
    repository="black-forest-labs/FLUX.2-klein-4B",
    transformer="Flux2Transformer2DModel",
    vae="AutoencoderKLFlux2",
    draw="draw_klein",
    converter="convert_flux2_transformer_checkpoint_to_diffusers",
    lora_loader="Flux2LoraLoaderMixin",
    signature=r"\bsingle_stream_modulation\.lin(ear)?\.weight\b",
    base_names=r"klein.(\d+b.)?base[^/\\]*$",
    files={"model": r"flux.2.klein.4b", "text_encoder": r"qwen_3_4b", "vae": r"flux2.vae"},
    steps=4,
    most_pixels=1024 * 1024,  # past which its pipelines shrink what they are shown
    takes_references=True,
)
FAMILIES = (Z_IMAGE, KLEIN)


def named_family(name: str) -> Family | None:
    """By its short name or its id."""
    return next((row for row in FAMILIES if name.lower() in (row.name, row.repository.lower())), None)
