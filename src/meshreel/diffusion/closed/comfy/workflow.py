"""A ComfyUI workflow in API format, and which of its inputs are ours to fill."""

import copy
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meshreel.diffusion.closed.names import SHIPPED
from meshreel.errors import MeshreelError, errors_of

Graph = dict[str, dict[str, Any]]  # by node id: its `class_type`, `inputs` and `_meta`

SHIPPED_FOLDER = Path(__file__).parent / "workflows"
MOST_BYTES = 20_000_000
USUAL_SIDE = 1024

PICTURES = ("image", "depth", "normal", "mask", "reference")
_TEXTS = ("text", "prompt", "value", "string", "text_g", "text_l", "clip_l", "t5xxl")
# Each title, and the names that nodes give to the input that it fills.
ROLES: Mapping[str, tuple[str, ...]] = {
    "prompt": _TEXTS,
    "negative": _TEXTS,
    "seed": ("seed", "noise_seed", "value"),
    "strength": ("denoise", "value"),
    "size": ("width", "height"),
    "output": (),
    **dict.fromkeys(PICTURES, ("image",)),
}
_SYNONYMS = {"negative prompt": "negative", "positive prompt": "prompt", "positive": "prompt", "denoise": "strength"}
_SAVERS = ("SaveImage", "PreviewImage")


@dataclass(frozen=True)
class Workflow:
    name: str  # without its folder
    graph: Graph
    nodes: Mapping[str, list[str]]  # by role, in the order of their titles

    @property
    def output(self) -> str:
        return self.nodes["output"][0]

    @property
    def side(self) -> int:
        """Of the square with the area that the workflow was saved with."""
        empty = [key for key, node in self.graph.items() if re.fullmatch(r"Empty\w*LatentImage", node["class_type"])]
        for key in [*self.nodes["size"], *empty]:
            sides = [self.graph[key]["inputs"].get(name) for name in ROLES["size"]]
            if all(isinstance(side, int) and 16 <= side <= 8192 for side in sides):
                return 16 * round(math.sqrt(math.prod(sides)) / 16)
        return USUAL_SIDE

    def filled(self, values: Mapping[tuple[str, str], Any]) -> Graph:
        """`values` are by role and node. That of a size is a width and a height."""
        graph = copy.deepcopy(self.graph)
        for (role, key), value in values.items():
            for name in _open_inputs(graph[key], role):
                graph[key]["inputs"][name] = value[ROLES[role].index(name)] if role == "size" else value
        return graph


def read_workflow(name: str) -> Workflow:
    is_shipped = name.lower().startswith(SHIPPED)
    path = _shipped(name) if is_shipped else Path(name).expanduser()
    with errors_of(name):
        graph = _read_graph(path)
        return Workflow(name if is_shipped else path.name, graph, _find_roles(graph))


def describe_node(graph: Graph, key: str) -> str:
    node = graph.get(key, {})
    kind = node.get("class_type")
    return f"node {key} ({title_of(node)!r}, {kind})" if title_of(node) not in ("", kind) else f"node {key} ({kind})"


def title_of(node: Mapping[str, Any]) -> str:
    meta = node.get("_meta")
    return str(meta.get("title", "")) if isinstance(meta, dict) else ""


def _shipped(name: str) -> Path:
    paths = {SHIPPED + path.stem: path for path in sorted(SHIPPED_FOLDER.glob("*.json"))}
    if name.lower() not in paths:
        raise MeshreelError(f"There is no workflow {name!r}. Give {', '.join(paths)} or your own .json file.")
    return paths[name.lower()]


def _read_graph(path: Path) -> Graph:
    if not path.is_file():
        raise MeshreelError("There is no such file.")
    if path.stat().st_size > MOST_BYTES:
        raise MeshreelError(f"It is over {MOST_BYTES // 10**6} MB, which is too large for a workflow.")
    try:
        saved = json.loads(path.read_bytes())  # which knows UTF-16 and byte order marks
    except (ValueError, RecursionError) as error:
        raise MeshreelError(f"It is not valid JSON: {error}.\nExport it from ComfyUI again.") from error
    if isinstance(saved, dict) and isinstance(saved.get("nodes"), list):
        raise MeshreelError(
            "It is in the editor's format, which a server cannot run.\n"
            "Open it in ComfyUI, and choose File > Export (API) in place of Save."
        )
    if isinstance(saved, dict) and isinstance(saved.get("prompt"), dict) and "inputs" not in saved["prompt"]:
        saved = saved["prompt"]  # a whole request, as scripts keep them
    if not (isinstance(saved, dict) and saved and all(_is_node(node) for node in saved.values())):
        raise MeshreelError("It is not a ComfyUI workflow. In ComfyUI, choose File > Export (API).")
    for key, node in saved.items():
        if not isinstance(node.get("class_type"), str):
            raise MeshreelError(
                f"Node {key} has no type, since it was not installed when the workflow was exported.\n"
                "Install the missing nodes in ComfyUI, and export it again."
            )
    return saved


def _is_node(node: object) -> bool:
    return isinstance(node, dict) and isinstance(node.get("inputs"), dict)


def _find_roles(graph: Graph) -> dict[str, list[str]]:
    nodes: dict[str, list[str]] = {role: [] for role in ROLES}
    for key in sorted(graph, key=lambda key: title_of(graph[key]).lower()):
        for role in _roles_in(title_of(graph[key])):
            if ROLES[role] and not _open_inputs(graph[key], role):
                raise MeshreelError(
                    f"Its {describe_node(graph, key)} has no unlinked input for the {role}: none of "
                    f"{', '.join(ROLES[role])}.\nGive that title to the node where the {role} comes from."
                )
            nodes[role].append(key)
    nodes["output"] = nodes["output"] or [key for key, node in graph.items() if node["class_type"] in _SAVERS]
    if len(nodes["output"]) != 1:
        raise MeshreelError('Title exactly one node "output": the Save Image or Preview Image that has the result.')
    if not (nodes["image"] or nodes["depth"] or nodes["normal"]):
        raise MeshreelError(
            'No node is titled "image", "depth" or "normal", so it would never see the scene.\n'
            "In ComfyUI, double-click the title of a Load Image node to rename it."
        )
    return nodes


def _roles_in(title: str) -> list[str]:
    """A title may name several, as in "seed, strength". One with any other word is the user's own."""
    text = " ".join(word for word in re.findall(r"[^\W\d_]+", title.lower()) if word not in ("meshreel", "and"))
    roles = re.sub(rf"\b({'|'.join(_SYNONYMS)})\b", lambda match: _SYNONYMS[match[0]], text).split()
    return roles if set(roles) <= ROLES.keys() else []


def _open_inputs(node: Mapping[str, Any], role: str) -> list[str]:
    """A linked input holds a list: the node that it comes from, and which of its outputs."""
    return [name for name in ROLES[role] if not isinstance(node["inputs"].get(name, []), list)]
