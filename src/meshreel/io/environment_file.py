"""A look's ground and distance, as they stand in its file."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from meshreel.scene.environment import Environment

TENSORS: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "surroundings": ("uint8", ("surroundings height", "surroundings width", 3)),
}


def environment_header(environment: Environment) -> dict[str, Any]:
    return {"pitch": environment.pitch}


def environment_arrays(environment: Environment) -> dict[str, NDArray[Any]]:
    return {"surroundings": environment.strip}


def build_environment(header: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]) -> Environment:
    return Environment(tensors["surroundings"], float(header["pitch"]))
