"""Finds models by name in the folders of ComfyUI, A1111 and Forge."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from meshreel.diffusion.loading.file_names import TECHNICAL, only, words_of
from meshreel.diffusion.loading.single_file import read_metadata
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

FOLDERS = {
    "model": ("checkpoints", "stable-diffusion", "diffusers", "diffusion_models", "unet"),
    "controlnet": ("controlnet", "sd-webui-controlnet", "model_patches"),
    "vae": ("vae",),
    "text_encoder": ("text_encoders", "text_encoder", "clip"),
    "lora": ("loras", "lora", "lycoris"),
    "ip_adapter": ("ipadapter",),
}
_ENDINGS = (".safetensors", ".gguf", ".ckpt", ".pt", ".pth", ".bin")
MOST_LISTED = 12
# All that the name of a ControlNet for whole depth maps may hold. Any other word may mean hands, faces or inpainting.
_DEPTH_WORDS = (
    f"{TECHNICAL}|depth|control(net)?(xl)?|net|cnxl|(?!qr|ip)[a-z]{{1,2}}|midas|anything|full|mid|small|"
    "xinsir|lllyasviel|noobai|noob|eps|illustrious|pony|diffusion|pytorch"
)


def files_of(kind: str, root: str) -> list[Path]:
    """`root` is the program's folder, its `models` folder, or one folder of such files."""
    top = Path(root).expanduser()
    if not top.is_dir():
        raise MeshreelError(f"--models-dir {root} is not a folder.")
    homes = [child for inner in ("", "models", "extensions") for child in (top / inner).glob("*") if child.is_dir()]
    known = {name for names in FOLDERS.values() for name in names}
    sorted_out = any(home.name.lower() in known for home in homes)
    found, visited = [], set()
    for home in [home for home in homes if home.name.lower() in FOLDERS[kind]] if sorted_out else [top]:
        for folder, inner, names in os.walk(home, followlinks=True):  # large files often live on another disk
            if (real := Path(folder).resolve()) in visited or "model_index.json" in names:
                found += [Path(folder)] * (real not in visited)
                inner.clear()
            else:
                found += [Path(folder, name) for name in names if name.lower().endswith(_ENDINGS)]
            visited.add(real)
    return sorted(found)


def find(name: str, kind: str, root: str | None) -> str:
    """A path that exists, `pocket`, and a hub id that the folder lacks stay as they are."""
    if root is None or name == "pocket" or Path(name).expanduser().exists():
        return name
    files, tail = files_of(kind, root), "/" + name.replace("\\", "/").lower()
    matches = [file for file in files if file.as_posix().lower().endswith((tail, *(tail + end for end in _ENDINGS)))]
    matches = [file for file in matches if file.suffix.lower() == _ENDINGS[0]] or matches
    if not matches and kind == "lora":
        matches = [file for file in files if _alias(file) == name.lower()]
    if len(matches) == 1:
        return str(matches[0])
    if not matches and "/" in name:
        return name
    names = [file.relative_to(Path(root).expanduser()).as_posix() for file in matches] or [file.stem for file in files]
    raise MeshreelError(
        f"{root} has {'several' if matches else 'no'} {kind.replace('_', '-')} files called {name!r}.\n"
        f"It has: {', '.join(names[:MOST_LISTED]) or 'none'}{', and more' * (len(names) > MOST_LISTED)}."
    )


def depth_controlnets(root: str) -> list[Path]:
    """The likeliest first: ControlNet 1.1's own, and then a whole one before a cut-down one."""
    named = {file: words_of(str(file)) for file in files_of("controlnet", root) if file.suffix == _ENDINGS[0]}
    depth = {file: words for file, words in named.items() if "depth" in words}
    plain = [file for file, words in depth.items() if only(_DEPTH_WORDS, words)]
    for file in depth if not plain else ():
        log.info("%s may not be for whole depth maps. To use it, give it to --controlnet.", file.name)

    def rank(file: Path) -> tuple[bool, bool]:
        return "v 11 f 1 p" not in depth[file], not {"mid", "small"}.isdisjoint(depth[file].split())

    return sorted(plain, key=rank)


def _alias(file: Path) -> str | None:
    """A1111 writes a LoRA into a prompt by the name that it was trained under."""
    with suppress(MeshreelError):
        return read_metadata(file).get("ss_output_name", "").lower()
    return None
