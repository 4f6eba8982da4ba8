"""What is wanted of a frame beyond its 8-bit picture. It is plain data, and goes to workers as it is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finish:
    is_float: bool = False  # linear colour in float32
    passes: frozenset[str] = frozenset()


PLAIN = Finish()
