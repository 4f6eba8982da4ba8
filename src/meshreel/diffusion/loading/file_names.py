"""What a model's file name says. Its weights tell neither that it needs few steps, nor what a ControlNet follows."""

import re
from pathlib import PurePosixPath

# Words that say which family, version or format a file is of, and nothing of its subject.
TECHNICAL = r"\d+|v|sd|sdv|sdxl|xl|fp|bf|pruned|ema|emaonly|converted|weights|models?|safetensors|diffusers|comfyui"
# The names that libraries give to every file they save.
_GENERIC = r"(pytorch_lora_weights|diffusion_pytorch_model|adapter_model|model)(\.fp16)?"


def words_of(name: str) -> str:
    """In lower case, a space apart: `fox/dreamXL_v21Turbo.safetensors` gives `dream xl v 21 turbo`.

    A file with a generic name goes by its folders, as in `lcm/SD1.5/pytorch_lora_weights.safetensors`.
    """
    # The hub's cache holds a repository in models--owner--name/snapshots/commit.
    path = PurePosixPath(re.sub(r"models--[^/]*--([^/]+)/snapshots/\w+", r"\1", name.replace("\\", "/")))
    stem = path.name.removesuffix(".safetensors")
    if not re.fullmatch(_GENERIC, stem):
        return _split(stem)
    folder = _split(path.parent.name)
    return f"{_split(path.parent.parent.name)} {folder}".strip() if only(TECHNICAL, folder) else folder


def only(vocabulary: str, words: str) -> bool:
    """Whether each of the words matches the pattern."""
    return all(re.fullmatch(vocabulary, word) for word in words.split())


def _split(text: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text.replace("LoRA", "Lora"))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))
