"""Weights in prompts, as Stable Diffusion's users write them: (word:1.3), (word), [word], and \\( for a bracket."""

import re

STEP = 1.1
_PIECE = re.compile(r"\\([()\[\]])|([(\[])|(?::\s*([+-]?(?:\d+[.,]?\d*|[.,]\d+))\s*)?(\))|(\])|(.)", re.DOTALL)


def weighted(prompt: str) -> list[tuple[str, float]]:
    """Runs of text and their weights. A bracket without a partner is text."""
    pieces: list[tuple[str, float]] = []
    opened: dict[str, list[int]] = {"(": [], "[": []}
    for match in _PIECE.finditer(prompt):
        escaped, opening, number, round_end, square_end, _ = match.groups()
        partners = opened["(" if round_end else "["]
        if opening:
            opened[opening].append(len(pieces))
        if (round_end or square_end) and partners:
            start, factor = (
                partners.pop(),
                float(number.replace(",", ".")) if number else STEP if round_end else 1 / STEP,
            )
            pieces[start:] = [("", 1.0), *((text, weight * factor) for text, weight in pieces[start + 1 :])]
        else:
            pieces.append((escaped or match[0], 1.0))
    runs: list[tuple[str, float]] = []
    for text, weight in pieces:
        if runs and runs[-1][1] == weight:
            runs[-1] = runs[-1][0] + text, weight
        elif text:
            runs.append((text, weight))
    return runs
