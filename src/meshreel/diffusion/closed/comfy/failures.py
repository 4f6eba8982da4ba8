"""Puts a server's complaints about a workflow into plain words."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from meshreel.diffusion.closed.comfy.workflow import Workflow, describe_node

MOST_LISTED = 5
Answer = Mapping[str, Any]


def refusal(workflow: Workflow, answer: Answer) -> str | None:
    """From the answer to a new job. Faults that do not reach our output are no reason to stop."""
    faults = [
        _fault(workflow, key, error)
        for key, node in _node_errors(answer).items()
        if "error" in answer or workflow.output in node.get("dependent_outputs", [workflow.output])
        for error in node.get("errors", [])
    ]
    if faults:
        return "\n  ".join([f"ComfyUI cannot run {workflow.name}:", *faults[:MOST_LISTED]])
    if "error" not in answer:
        return None
    error = answer["error"] if isinstance(answer["error"], dict) else {"message": answer["error"]}
    key = re.search(r"#([\w:]+)", str(error.get("details")))
    # Older servers have no type of error for this.
    if key and (error.get("type") == "missing_node_type" or "does not exist" in str(error.get("message"))):
        return (
            f"ComfyUI lacks the {describe_node(workflow.graph, key[1])} of {workflow.name}.\n"
            "Install that custom node or update ComfyUI, and start it again."
        )
    return f"ComfyUI cannot run {workflow.name}: {_words(error)}."


def is_about_uploads(answer: Answer, uploads: Sequence[str]) -> bool:
    """Whether a loader misses a file that was just sent."""
    details = [str(error.get("details")) for node in _node_errors(answer).values() for error in node.get("errors", [])]
    return any(f"Invalid image file: {name}" in text for name in uploads for text in details)


def failure(workflow: Workflow, record: Answer) -> str | None:
    """From a job's record in the history."""
    events = dict((record.get("status") or {}).get("messages", []))
    if "execution_interrupted" in events:
        return "The job was cancelled in ComfyUI. Run the same command to go on: the pictures so far are kept."
    if error := events.get("execution_error"):
        node = describe_node(workflow.graph, str(error.get("node_id")))
        cause = _line(error.get("exception_message") or error.get("exception_type"))
        return f"{workflow.name} failed in its {node}: {cause}.\nComfyUI's log has more."
    return None


def _node_errors(answer: Answer) -> Answer:
    return answer.get("node_errors") or {}  # an empty one is a list in some versions


def _fault(workflow: Workflow, key: str, error: Answer) -> str:
    node = describe_node(workflow.graph, key)
    extra = error.get("extra_info") or {}
    if error.get("type") != "value_not_in_list" or "received_value" not in extra:
        return f"{node}: {_words(error)}."
    wanted = str(extra["received_value"])
    nearest = difflib.get_close_matches(wanted, _choices(extra.get("input_config")), 1, 0.4)
    remedy = f"The nearest that it has is {nearest[0]!r}." if nearest else "Install it there, or choose another."
    return f"{node}: the server has no {extra.get('input_name')} {wanted!r}. {remedy}"


def _choices(config: Any) -> list[str]:
    """An input's config is its choices and its options, or "COMBO" and options that hold them. Long ones are None."""
    match config:
        case [list() as choices, *_] | [_, {"options": list() as choices}]:
            return [str(choice) for choice in choices]
    return []


def _words(error: Answer) -> str:
    return ": ".join(_line(error[key]) for key in ("message", "details") if error.get(key))


def _line(text: object) -> str:
    """A server's words reach a terminal, so its control characters do not."""
    line = str(text).strip().partition("\n")[0][:300].rstrip(". ")
    return "".join(letter for letter in line if letter.isprintable())
