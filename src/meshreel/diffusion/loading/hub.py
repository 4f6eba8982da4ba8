"""Finds a model's files: bundled, in a folder, in the hub's cache, or on the hub. Only the files needed are fetched."""

import json
import logging
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RepositoryNotFoundError,
)

from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

POCKET = Path(__file__).parents[2] / "pocket"
CARD = "meshreel.json"
INDEX = "model_index.json"
RUNS = "meshreel runs Stable Diffusion 1.5 and SDXL, z-image and flux2-klein, and others through ComfyUI."
ANY_REMEDY = "Check its name and the network, or give the path of a copy."


@dataclass(frozen=True)
class Layout:
    """The subfolders of a kind of model, each with its closing slash."""

    kind: str
    networks: Sequence[str]
    others: Sequence[str] = ()
    optional: Sequence[str] = ()
    remedy: str = ANY_REMEDY  # when it cannot be had


PIPELINE = Layout(
    "diffusers model",
    ("unet/", "vae/", "text_encoder/"),
    ("tokenizer/", "scheduler/"),
    ("controlnet/", "small_vae/", "text_encoder_2/"),
    "`--model pocket` works offline.",
)
CONTROLNET = Layout("ControlNet", ("",), remedy="Give a copy to --controlnet, or its folder to --models-dir.")
VAE = Layout("VAE", ("",))
_HUB_ID = r"\w[\w.-]*/\w[\w.-]*"
_SMALL = (".json", ".txt", ".jinja")
_PICKLED = (".ckpt", ".pt", ".pth", ".bin")


def names_file(name: str) -> bool:
    return Path(name).expanduser().is_file() or name.lower().endswith((".safetensors", ".gguf", *_PICKLED))


def local_file(name: str) -> Path | None:
    path = Path(name).expanduser()
    if path.suffix.lower() in _PICKLED:
        raise MeshreelError(
            f"{name} is pickled, and a pickle can run code, so it is not loaded. Download its .safetensors version,\n"
            "or if you trust it, convert it: in ComfyUI, link Load Checkpoint to Save Checkpoint."
        )
    return path if path.is_file() else None


def locate_file(name: str) -> Path:
    """A file, one on the hub as owner/repository/file, or the only weights of a folder or a repository."""
    if path := local_file(name) or local_file(f"{name}.safetensors"):
        return path
    if match := re.fullmatch(rf"({_HUB_ID})/(.+\.(?:safetensors|gguf))", name):
        repository, inner = match.groups()
    elif Path(name).expanduser().is_dir() or (re.fullmatch(_HUB_ID, name) and not names_file(name)):
        repository, inner = name, "pytorch_lora_weights.safetensors"
    else:
        raise MeshreelError(f"There is no file {name!r}. Give its path, or its folder to --models-dir.")
    if not (path := fetch(repository, [inner]) / inner).is_file():
        raise MeshreelError(f"{repository} has no {inner}. Name the file, as in owner/repository/file.safetensors.")
    return path


def local_folder(name: str, remedy: str = ANY_REMEDY) -> Path | None:
    """None for a hub id."""
    path = POCKET if name == "pocket" else Path(name).expanduser()
    if path.is_dir():
        return path
    if not re.fullmatch(_HUB_ID, name):
        raise MeshreelError(f"There is no model folder {name!r}, nor is that a hub id such as owner/name.\n{remedy}")
    return None


def weights_in(files: Collection[str], part: str) -> list[str]:
    """One set of a network's safetensors files: in half precision where there is one, as it is half the download."""
    for variant in (r"\.fp16", ""):
        weights, index = rf"{variant}(-\d+-of-\d+)?\.safetensors", rf"\.safetensors\.index{variant}\.json"
        pattern = rf"{part}(diffusion_pytorch_)?model({weights}|{index})"
        if found := [file for file in files if re.fullmatch(pattern, file)]:
            return found
    return []


def list_files(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for pattern in ("*", "*/*", "*/*/*") for path in folder.glob(pattern)]


def check_layout(name: str, files: Collection[str], layout: Layout, pipeline: str = "") -> None:
    if "unet/" in layout.networks and "transformer/config.json" in files and "unet/config.json" not in files:
        kind = pipeline.removesuffix("Pipeline") or "transformer"
        raise MeshreelError(f"{name} is a {kind} model, which has no U-Net.\n{RUNS}")
    for part in layout.networks:
        if f"{part}config.json" not in files:
            raise MeshreelError(f"{name} is not a {layout.kind}: it has no {part}config.json.")
        if not weights_in(files, part):
            raise MeshreelError(
                f"{name} has no {part}*.safetensors. Pickled weights can run code, so they are not loaded.\n"
                "If you trust them, load them in diffusers and call save_pretrained to convert them."
            )
    for part in layout.others:
        if not any(file.startswith(part) for file in files):
            raise MeshreelError(f"{name} is not a {layout.kind}: it has no {part} folder.")


@dataclass(frozen=True)
class Source:
    """A folder with a model's small files, and the weights that are still to be downloaded into it."""

    name: str
    folder: Path
    files: Collection[str]
    pending: dict[str, int]  # bytes
    remedy: str = ANY_REMEDY


def download(sources: Sequence[Source]) -> None:
    pending = {source.name: source for source in sources if source.pending}
    if size := sum(sum(source.pending.values()) for source in pending.values()):
        amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
        log.warning("Downloading %s, once, for %s.", amount, " and ".join(pending))
    for source in pending.values():
        _download(source.name, list(source.pending), source.folder.name, source.remedy)


def locate(name: str, layout: Layout) -> Source:
    """Asks the network only when the cache lacks something, and then fetches no weights yet."""
    if (folder := local_folder(name, layout.remedy)) is not None:
        index = folder / INDEX
        pipeline = re.search(r"\w+Pipeline", index.read_text("utf-8", "replace")) if index.is_file() else None
        check_layout(name, list_files(folder), layout, pipeline[0] if pipeline else "")
        return Source(name, folder, list_files(folder), {})
    first = [*layout.networks, *layout.others][0]
    cached = hub.try_to_load_from_cache(name, f"{first}config.json")
    if isinstance(cached, str):
        folder = Path(cached).parents[first.count("/")]
        if _is_whole(files := list_files(folder), layout):
            return Source(name, folder, files, {})
    try:
        info = hub.model_info(name, files_metadata=True, timeout=20)
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        raise _unfetchable(name, error, layout.remedy) from error
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
    check_layout(name, sizes, layout, (info.config or {}).get("diffusers", {}).get("_class_name", ""))
    networks = [*layout.networks, *layout.optional]
    small = [file for file in sizes if file in (CARD, INDEX, *(f"{part}config.json" for part in networks))]
    small += [file for file in sizes if file.startswith((*layout.others, "tokenizer_2/")) and file.endswith(_SMALL)]
    weights = [file for part in networks for file in weights_in(sizes, part)]
    folder = _download(name, small, None, layout.remedy)
    pending = {file: sizes[file] for file in weights if not (folder / file).exists()}
    return Source(name, folder, small + weights, pending, layout.remedy)


def fetch(name: str, patterns: list[str]) -> Path:
    """A folder, or these files of a hub repository. One file that is in the cache needs no network."""
    if folder := local_folder(name):
        return folder
    cached = hub.try_to_load_from_cache(name, patterns[0]) if len(patterns) == 1 else None
    if isinstance(cached, str):
        return Path(cached).parents[patterns[0].count("/")]
    log.warning("Downloading %s from %s, once.", ", ".join(patterns), name)
    return _download(name, patterns, None)


def transformer_class(name: str) -> str | None:
    """That of a folder's or a repository's transformer. None if it has none, or cannot be reached."""
    config = "transformer/config.json"
    with suppress(Exception):  # the loader of U-Nets meets the same fault next, and names it
        if folder := local_folder(name):
            return json.loads((folder / config).read_bytes())["_class_name"]
        if not isinstance(hub.try_to_load_from_cache(name, "unet/config.json"), str):
            path = hub.try_to_load_from_cache(name, config)
            path = path if isinstance(path, str) else hub.hf_hub_download(name, config)
            return json.loads(Path(path).read_bytes())["_class_name"]
    return None


def _is_whole(files: Collection[str], layout: Layout) -> bool:
    """False after an interrupted download."""
    for part in [*layout.networks, *(part for part in layout.optional if f"{part}config.json" in files)]:
        weights = weights_in(files, part)
        shards = re.search(r"-of-(\d+)", " ".join(weights))
        if len(weights) != (int(shards[1]) + 1 if shards else 1) or not any(w.endswith("tensors") for w in weights):
            return False
    return all(any(file.startswith(part) for file in files) for part in layout.others)


def _download(name: str, files: list[str], revision: str | None, remedy: str = ANY_REMEDY) -> Path:
    try:
        return Path(hub.snapshot_download(name, allow_patterns=files, revision=revision))
    except Exception as error:
        raise _unfetchable(name, error, remedy) from error


def _unfetchable(name: str, error: Exception, remedy: str) -> MeshreelError:
    if isinstance(error, LocalEntryNotFoundError) and isinstance(error.__cause__, Exception):
        return _unfetchable(name, error.__cause__, remedy)
    if isinstance(error, OfflineModeIsEnabled):
        why = "it is not in the cache, and HF_HUB_OFFLINE is set"
    elif isinstance(error, GatedRepoError):
        why = "it is gated; accept its terms on huggingface.co and run `hf auth login`"
    elif isinstance(error, RepositoryNotFoundError):
        why = "there is no such folder, and the hub has no public model of that name"
    elif isinstance(error, HfHubHTTPError):
        why = f"the hub answered {error.response.status_code} {error.response.reason_phrase}"
    else:
        why = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return MeshreelError(f"Cannot fetch {name}: {why}.\n{remedy}")
