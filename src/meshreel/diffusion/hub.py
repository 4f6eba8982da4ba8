"""Finds a model's files: bundled, in a folder, in the hub's cache, or on the hub. Only the files needed are fetched."""

import re
from collections.abc import Collection, Sequence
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
from meshreel.settings import DEFAULT_CONTROLNET

POCKET = Path(__file__).parents[1] / "pocket"
CARD = "meshreel.json"
OFFLINE_HINT = "`--model pocket` works offline."


@dataclass(frozen=True)
class Layout:
    """The subfolders of a kind of model, each with its closing slash."""

    kind: str
    networks: Sequence[str]
    others: Sequence[str] = ()
    optional: Sequence[str] = ()


PIPELINE = Layout("diffusers model", ("unet/", "vae/", "text_encoder/"), ("tokenizer/", "scheduler/"), ("controlnet/",))
CONTROLNET = Layout("ControlNet", ("",))


def local_folder(name: str) -> Path | None:
    """None for a hub id."""
    path = POCKET if name == "pocket" else Path(name).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise MeshreelError(f"{name} is a single file. Give a diffusers folder or a hub id.")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or path.suffix in (".safetensors", ".ckpt"):
        raise MeshreelError(
            f"There is no model folder {name!r}, nor is that a hub id such as owner/name.\n{OFFLINE_HINT}"
        )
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
    return [path.relative_to(folder).as_posix() for pattern in ("*", "*/*") for path in folder.glob(pattern)]


def check_layout(name: str, files: Collection[str], layout: Layout) -> None:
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

    def download(self) -> None:
        if self.pending:
            _download(self.name, list(self.pending), self.folder.name)


def locate(name: str, layout: Layout) -> Source:
    """Asks the network only when the cache lacks something, and then fetches no weights yet."""
    if (folder := local_folder(name)) is not None:
        check_layout(name, list_files(folder), layout)
        return Source(name, folder, list_files(folder), {})
    cached = hub.try_to_load_from_cache(name, f"{layout.networks[0]}config.json")
    if isinstance(cached, str):
        folder = Path(cached).parents[layout.networks[0].count("/")]
        if _is_whole(files := list_files(folder), layout):
            return Source(name, folder, files, {})
    try:
        info = hub.model_info(name, files_metadata=True, timeout=20)
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        raise _unfetchable(name, error) from error
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
    check_layout(name, sizes, layout)
    networks = [*layout.networks, *layout.optional]
    small = [file for file in sizes if file in (CARD, *(f"{part}config.json" for part in networks))]
    small += [file for file in sizes if file.startswith(tuple(layout.others)) and file.endswith((".json", ".txt"))]
    weights = [file for part in networks for file in weights_in(sizes, part)]
    folder = _download(name, small, None)
    return Source(
        name, folder, small + weights, {file: sizes[file] for file in weights if not (folder / file).exists()}
    )


def fetch(name: str, patterns: list[str]) -> Path:
    """A folder, or these files of a hub repository, from the cache when the hub cannot be reached."""
    return local_folder(name) or _download(name, patterns, None)


def locate_controlnet(main: Source, name: str | None) -> tuple[Source, str]:
    """The named ControlNet, or else the model's own, or else the default; and its subfolder."""
    if name is None and "controlnet/config.json" in main.files:
        return main, "controlnet/"
    return locate(name or DEFAULT_CONTROLNET, CONTROLNET), ""


def _is_whole(files: Collection[str], layout: Layout) -> bool:
    """False after an interrupted download."""
    for part in [*layout.networks, *(part for part in layout.optional if f"{part}config.json" in files)]:
        weights = weights_in(files, part)
        shards = re.search(r"-of-(\d+)", " ".join(weights))
        if len(weights) != (int(shards[1]) + 1 if shards else 1) or not any(w.endswith("tensors") for w in weights):
            return False
    return all(any(file.startswith(part) for file in files) for part in layout.others)


def _download(name: str, files: list[str], revision: str | None) -> Path:
    try:
        return Path(hub.snapshot_download(name, allow_patterns=files, revision=revision))
    except Exception as error:
        raise _unfetchable(name, error) from error


def _unfetchable(name: str, error: Exception) -> MeshreelError:
    if isinstance(error, LocalEntryNotFoundError) and isinstance(error.__cause__, Exception):
        return _unfetchable(name, error.__cause__)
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
    return MeshreelError(f"Cannot fetch {name}: {why}.\n{OFFLINE_HINT}")
