"""A model's networks, each described by its config before any of its weights are read or fetched."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, AutoencoderTiny, ControlNetModel, UNet2DConditionModel
from transformers import CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer
from transformers.utils import logging as transformers_logging

from meshreel.diffusion.loading import hub
from meshreel.errors import MeshreelError
from meshreel.memory import as_out_of_memory

Config = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Part:
    name: str  # as the user knows it
    config: Config
    load: Callable[[torch.dtype], Any]
    path: Path  # its file or folder
    source: hub.Source | None = None


@dataclass(frozen=True, eq=False)
class Checkpoint:
    unet: Part
    vae: Part | None
    text_encoders: Sequence[Part]
    tokenizers: Callable[[], Sequence[Any]]
    scheduler: Config
    controlnet: Part | None = None
    small_vae: Part | None = None
    card: Config = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)  # a single file's


def folder_checkpoint(name: str) -> Checkpoint:
    source = hub.locate(name, hub.PIPELINE)

    def optional(kind: Any, folder: str) -> Part | None:
        return folder_part(kind, source, folder) if f"{folder}config.json" in source.files else None

    second = optional(CLIPTextModelWithProjection, "text_encoder_2/")
    folders = ["tokenizer", "tokenizer_2"][: 1 + bool(second)]
    return Checkpoint(
        unet=folder_part(UNet2DConditionModel, source, "unet/"),
        vae=folder_part(AutoencoderKL, source, "vae/"),
        text_encoders=[folder_part(CLIPTextModel, source, "text_encoder/"), *filter(None, [second])],
        tokenizers=lambda: [_tokenizer(source.folder / folder) for folder in folders],
        scheduler=read_config(source.folder / "scheduler/scheduler_config.json"),
        controlnet=optional(ControlNetModel, "controlnet/"),
        small_vae=optional(AutoencoderTiny, "small_vae/"),
        card=read_card(source),
    )


def read_card(source: hub.Source) -> Config:
    return read_config(source.folder / hub.CARD) if hub.CARD in source.files else {}


def folder_part(kind: Any, source: hub.Source, folder: str = "") -> Part:
    path = source.folder / folder
    return Part(source.name, read_config(path / "config.json"), partial(_load, kind, source, folder), path, source)


def _load(kind: Any, source: hub.Source, folder: str, dtype: torch.dtype) -> Any:
    variant = "fp16" if any(".fp16" in file for file in hub.weights_in(source.files, folder)) else None
    with reading(source.folder / folder):
        return whole(
            *kind.from_pretrained(
                source.folder / folder, dtype=dtype, use_safetensors=True, variant=variant, output_loading_info=True
            )
        )


def whole(network: Any, report: Config) -> Any:
    if report["missing_keys"]:  # the libraries would go on with random weights in their place
        raise ValueError(f"it lacks the weight {min(report['missing_keys'])}")
    return network.requires_grad_(False).eval()


def read_config(path: Path) -> Config:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise MeshreelError(f"{path} is missing or is not a model's config: {error}") from error


def _tokenizer(folder: Path) -> Any:
    with reading(folder):
        tokenizer = CLIPTokenizer.from_pretrained(folder)
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise ValueError("it has no vocabulary")
    return tokenizer


@contextmanager
def reading(path: Path, remedy: str = "Its files may be damaged: copy or download them again.") -> Iterator[None]:
    """Lets a library load from `path` without its progress bars, and names the path if that fails."""
    bars_were_on = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        yield
    except MeshreelError:
        raise
    except Exception as error:  # the tokenizers library raises plain Exception
        if shortage := as_out_of_memory(error):
            raise shortage from error
        cause = str(error).strip().partition("\n")[0].rstrip(". ")
        raise MeshreelError(f"{path} cannot be loaded: {cause:.200}.\n{remedy}") from error
    finally:
        if bars_were_on:
            transformers_logging.enable_progress_bar()


def lasting_name(name: str) -> str:
    """A look names its model, and may be used from another folder."""
    return str(path.absolute()) if name != "pocket" and (path := Path(name).expanduser()).exists() else name


def stamp(paths: Sequence[Path]) -> str:
    """Changes when any of the files does."""
    files = [file for path in paths for file in (sorted(path.glob("*.*")) if path.is_dir() else [path])]
    return repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def check_text_width(path: Path, model: str, unet: Config, widths: set[int]) -> None:
    if others := widths - {unet["cross_attention_dim"]}:
        raise MeshreelError(
            f"{path} is for {family_name(min(others))}, and {model} is {family_name(unet['cross_attention_dim'])}.\n"
            "Give one that was made for the model's own family."
        )


def family_name(text_width: int) -> str:
    return {768: "SD 1.5", 1024: "SD 2", 2048: "SDXL"}.get(text_width, f"a model of text width {text_width}")
