"""The one error that meshreel raises for input that it cannot use."""

from importlib.util import find_spec


class MeshreelError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy in one or two lines."""


def require(module: str, purpose: str, extra: str) -> None:
    """Name the command that installs an optional library, if it is missing."""
    if find_spec(module) is None:
        from importlib.metadata import requires

        packages = [text.partition(";")[0].strip() for text in requires("meshreel") or () if f"'{extra}'" in text]
        quoted = " ".join(f'"{package}"' for package in packages)
        raise MeshreelError(f"{purpose} needs the [{extra}] extra. Run: pip install {quoted}")
