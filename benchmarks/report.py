"""Tables in Markdown, and sheets of captioned pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from meshreel.io.video import Pixels

Row = Mapping[str, float | None]


def mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def print_table(columns: Mapping[str, Row]) -> None:
    print(f"\n| | {' | '.join(columns)} |\n" + "|---" * (len(columns) + 1) + "|")
    for name in next(iter(columns.values())):
        cells = ["not measured" if (value := c[name]) is None else _figure(value) for c in columns.values()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _figure(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def labelled(pixels: Pixels, caption: str) -> Pixels:
    image = Image.fromarray(np.pad(pixels, ((16, 0), (0, 0), (0, 0))))
    ImageDraw.Draw(image).text((4, 8), caption, fill="white", anchor="lm", font_size=11)
    return np.asarray(image)


def save_sheet(strips: Sequence[Pixels], path: Path) -> None:
    width = max(strip.shape[1] for strip in strips)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.vstack([np.pad(s, ((0, 0), (0, width - s.shape[1]), (0, 0))) for s in strips])).save(path)
    print(path)
