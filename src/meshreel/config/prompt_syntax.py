"""What A1111 and ComfyUI prompts hold besides words and weights. Each kind works, or is refused by name."""

import math
import re
from collections.abc import Iterator

from meshreel.errors import MeshreelError

# Starts a new chunk of tokens.
BREAK = re.compile(r"\bBREAK\b")

_LORA = re.compile(r"<(?:lora|lyco):([^<>]+)>", re.IGNORECASE)
# A name may start with a Windows drive.
_LORA_FIELDS = re.compile(r"((?:[A-Za-z]:[\\/])?[^:]*)(.*)", re.DOTALL)
# Each pattern, what it is, and the remedy.
_UNSUPPORTED = (
    (_LORA.pattern, "a LoRA, which acts on the whole picture", "Move it to the main prompt, or give it to --lora"),
    (r"<hypernet:[^<>]+>", "a hypernetwork, which meshreel does not load", "Leave it out"),
    (r"<[A-Za-z]\w*:[^<>]+>", "an extension's tag, which meshreel does not know", "Leave it out"),
    (r"\bembedding:[^\s,()]+", "a textual inversion embedding, which meshreel does not load", "Say it in words"),
    (r"\bAND\b", "A1111's composable diffusion, which meshreel does not do", "Write `and`, or use --part"),
    (r"\bADD(?:BASE|COMM|COL|ROW)\b", "a keyword of Regional Prompter, which meshreel does not have", "Use --part"),
    (r"(?<!\\)\{[^{}|]*\|[^{}]*\}", "a random choice, which meshreel does not make", "Pick one"),
    (r"(?<![\w/*-])__[^\W_][\w/*-]*__(?!\w)", "a wildcard, which meshreel does not fill in", "Write out its words"),
)
_STEP_AT_END = re.compile(r":\s*[+-]?(?:\d+(?:\.\d*)?|\.\d+)\s*$")


def split_loras(prompt: str) -> tuple[str, tuple[tuple[str, float], ...]]:
    """The prompt without its <lora:name:weight> tags, and their names and weights."""
    loras = tuple(map(_name_and_weight, _LORA.finditer(prompt)))
    text = _LORA.sub("", prompt).strip() if loras else prompt
    return text, loras


def check_syntax(prompt: str) -> None:
    """Refuses what would otherwise be read as plain words. That includes LoRA tags, so split those off first."""
    for pattern, what, remedy in _UNSUPPORTED:
        if found := re.search(pattern, prompt):
            raise _refusal(found[0], what, remedy)
    for group, own_text in _square_groups(prompt):
        if "|" in own_text:
            raise _refusal(group, "A1111's alternating words, which meshreel does not do", "Pick one, or name both")
        if _STEP_AT_END.search(own_text):
            remedy = "Use one wording for all steps; a weight is written (word:0.5)"
            raise _refusal(group, "A1111's prompt editing, which meshreel does not do", remedy)


def _name_and_weight(tag: re.Match[str]) -> tuple[str, float]:
    """A1111 takes a weight for the text encoder and then one for the U-Net, which here must be the same."""
    name, rest = _LORA_FIELDS.findall(tag[1].strip())[0]
    try:
        (weight,) = {float(field.replace(",", ".")) for field in rest.split(":") if field.strip()} or {1.0}
    except ValueError:
        weight = math.nan
    if not name.strip() or not math.isfinite(weight):
        raise _refusal(tag[0], "not a LoRA's name with one weight", "Write it as <lora:name:0.8>")
    return name.strip(), weight


def _square_groups(prompt: str) -> Iterator[tuple[str, str]]:
    """Each [...], and its text outside the brackets that it holds. A backslash makes the next character plain."""
    opened: list[tuple[int, list[str]]] = []
    for piece in re.finditer(r"\\.|.", prompt, re.DOTALL):
        if piece[0] in "([":
            opened.append((piece.start(), []))
        elif opened and prompt[opened[-1][0]] + piece[0] in ("()", "[]"):
            start, own = opened.pop()
            if piece[0] == "]":
                yield prompt[start : piece.end()], "".join(own)
        elif opened:
            opened[-1][1].append(piece[0][0])


def _refusal(text: str, what: str, remedy: str) -> MeshreelError:
    return MeshreelError(f"`{' '.join(text.split()):.80}` is {what}.\n{remedy}.")
