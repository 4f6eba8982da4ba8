"""How far frames lie from the true ones, on the whole picture and on the subject."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from meshreel.io.video import Pixels
from meshreel.scene.arrays import Bools

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# The variance of rounding to 8 bits. With it as the least error, an exact frame scores 58.9 dB and not infinity.
ROUNDING = 1 / 12

type Scores = dict[int, dict[str, float]]  # for each frame, each measure


def psnr(errors: NDArray[np.float32]) -> float:
    return float(10 * np.log10(255**2 / max(ROUNDING, float(np.square(errors).mean()))))


def ssim_map(first: Pixels, second: Pixels) -> NDArray[np.float32]:  # [H, W]
    """Of luma, in a Gaussian window of 1.5 pixels."""
    a = first @ LUMA
    b = second @ LUMA
    mean_a, mean_b, squares, products = (
        ndimage.gaussian_filter(x, 1.5, radius=5) for x in (a, b, a * a + b * b, a * b)
    )
    mean_squares = mean_a**2 + mean_b**2
    brightness = (2 * mean_a * mean_b + (0.01 * 255) ** 2) / (mean_squares + (0.01 * 255) ** 2)
    structure = (2 * (products - mean_a * mean_b) + (0.03 * 255) ** 2) / (squares - mean_squares + (0.03 * 255) ** 2)
    return brightness * structure


def score(
    frames: Mapping[int, Pixels], truth: Mapping[int, Pixels], subject: Mapping[int, Bools], cuts: Collection[int] = ()
) -> Scores:
    """The change error is the RMS, in 8-bit levels, of the change since the frame before less the true change.

    A frame has none if the one before is not among `frames`, or lies across a cut.
    """
    errors = {number: pixels.astype(np.float32) - truth[number] for number, pixels in frames.items()}
    scores: Scores = {}
    for number, error in errors.items():
        similarity = ssim_map(frames[number], truth[number])
        mask = subject[number]
        scores[number] = {
            "PSNR": psnr(error),
            "PSNR, subject": psnr(error[mask]),
            "SSIM": float(similarity.mean()),
            "SSIM, subject": float(similarity[mask].mean()),
        }
        if number - 1 in errors and number not in cuts:
            squares = np.square(error - errors[number - 1])
            scores[number]["Change error"] = float(squares.mean() ** 0.5)
            scores[number]["Change error, subject"] = float(squares[mask | subject[number - 1]].mean() ** 0.5)
    return scores


def averaged(scores: Scores, numbers: Collection[int]) -> dict[str, float]:
    """As if only these frames had been scored."""
    values: dict[str, list[float]] = {}
    for number in numbers:
        for name, value in scores[number].items():
            if number - 1 in numbers or not name.startswith("Change"):
                values.setdefault(name, []).append(value)
    return {name: float(np.mean(column)) for name, column in values.items()}
