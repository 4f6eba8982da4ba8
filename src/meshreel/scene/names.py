"""Names of clips, cameras and objects, as files hold them and as users type them."""

import difflib
import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from meshreel.errors import MeshreelError

MOST_LISTED = 20


def find_name(typed: str, names: Sequence[str], kind: str) -> str:
    """The exact name, or the only one that differs just in case, outer spaces or Unicode composition."""
    if typed in names:
        return typed
    alike = [name for name in names if _plain(name) == _plain(typed)]
    if len(alike) == 1:
        return alike[0]
    if not names:
        raise MeshreelError(f"There is no {kind} {typed!r}: the file has none.")
    if len(names) > MOST_LISTED:
        names = difflib.get_close_matches(typed, names, len(names), cutoff=0)
    raise MeshreelError(f"There is no {kind} {typed!r}. Choose from {listing(names)}.")


def find_names(typed: str, names: Sequence[str], kind: str) -> list[str]:
    """Like `find_name`, but a `*` stands for any text."""
    if "*" in typed and typed not in names:
        pattern = re.sub(r"[\[?]", r"[\g<0>]", _plain(typed))
        if matches := [name for name in names if fnmatch.fnmatchcase(_plain(name), pattern)]:
            return matches
    return [find_name(typed, names, kind)]


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(repr, names[:MOST_LISTED])) + more


def distinct(names: Iterable[str]) -> list[str]:
    """Number repeated names as Blender does: Cube, Cube.001."""
    repeats: Counter[str] = Counter()
    result: dict[str, None] = {}
    for name in names:
        candidate = name
        while candidate in result:
            repeats[name] += 1
            candidate = f"{name}.{repeats[name]:03}"
        result[candidate] = None
    return list(result)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
