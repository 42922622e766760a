"""Suggestions that find thin lines with a multiscale Hessian filter."""

import numpy as np

from napari_mmseg.features.cues import GRAIN, Cue, Neighbourhoods, largest_eigenvalue
from napari_mmseg.kernels.separable import TRUNCATE
from napari_mmseg.methods.cues import FilterMethod, outstanding, suggestion

_LINE_SCALES = (2.0, 4.0)  # the σ of each scale
_WIDEST_LINE = 12  # half the width of the widest line, in pixels
_FLANK = 3  # how many pixels from a line's border its full depth is looked for
_REACH = TRUNCATE * (GRAIN + _LINE_SCALES[-1]) + 2 * _WIDEST_LINE
_PIXEL_BYTES = 72


def _dark_lines(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    return _valleys(levels.mean(axis=0), near)


def _bright_lines(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    return _valleys(-levels.mean(axis=0), near)


def _valleys(brightness: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    """Return the square root of the Hessian's largest eigenvalue, at the scale where that is greatest.

    The Hessian is taken of the black top-hat, because a plain step, such as the rim of a field of view, would respond
    too.
    """
    brightness = near.blur(brightness, GRAIN)
    dips, strongest = brightness - near.closing(brightness, _WIDEST_LINE), np.zeros_like(brightness)
    for sigma in _LINE_SCALES:
        hessian = [near.slopes(slope, margin=2) for slope in near.slopes(near.blur(dips, sigma))]
        # σ² makes lines of every width alike, and σ³ would make the noise alike. This lies between.
        np.maximum(strongest, largest_eigenvalue(hessian) * np.float32(sigma**2.5), out=strongest)
    # The blur widens a line. Its true border is where the dip has about half of the depth that it has nearby.
    shares = -dips / np.maximum(near.maximum(-dips, _FLANK), np.float32(1e-6))
    return [np.sqrt(strongest) * np.clip(4 * shares - np.float32(1.2), 0, 1)]


DARK_LINES = suggestion(
    name="dark-lines",
    description="Thin dark lines, such as vessels, cracks and membranes.",
    method=FilterMethod(Cue("dark lines", _dark_lines, _REACH), count=6, foreground=outstanding),
    rank=6,
    pixel_bytes=_PIXEL_BYTES,
)
BRIGHT_LINES = suggestion(
    name="bright-lines",
    description="Thin bright lines, such as fibres and neurites.",
    method=FilterMethod(Cue("bright lines", _bright_lines, _REACH), count=6, foreground=outstanding),
    rank=9,
    pixel_bytes=_PIXEL_BYTES,
)
