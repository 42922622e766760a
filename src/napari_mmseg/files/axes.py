"""What each axis of a file is: as the file states, or as the user does. Nothing is guessed."""

from dataclasses import replace

import numpy as np

from napari_mmseg.files.calibration import Calibration
from napari_mmseg.files.stored import UNKNOWN, Stored, UnknownAxes

_SPACE = "ZYX"
_MIN_OPAQUE_SHARE = 0.25
_LETTERS = {name: name[0].upper() for name in ("t", "time", "z", "c", "channel", "y", "x")} | dict.fromkeys(
    ("band", "wavelength"), "C"
)


def letter_of(name: object) -> str:
    """Of an axis that a file names in words."""
    return _LETTERS.get(str(name).lower(), UNKNOWN)


def with_axes(stored: Stored, given: str | None) -> Stored:
    """With a letter for every axis, and without those of length 1."""
    if given is not None and len(given) == len(stored.axes):
        return _squeezed(_renamed(stored, given.upper()))
    stored = _squeezed(stored)
    if given is not None:
        return _renamed(stored, given.upper())
    shape = stored.data.shape
    if UNKNOWN in stored.axes or len(set(stored.axes)) < len(shape):
        problem = (
            f"The file does not say whether the axes of its shape {shape} are depth (Z), time (T) or channels (C)."
        )
        raise UnknownAxes(problem, _suggestions(stored.axes, shape))
    if stored.alpha_is_a_guess and not _looks_like_alpha(stored):
        problem = f"The file calls the last of the samples in its shape {shape} alpha, but they look like data."
        raise UnknownAxes(problem, [*_suggestions(stored.axes.replace("S", UNKNOWN), shape), stored.axes])
    return stored


def _squeezed(stored: Stored) -> Stored:
    shape, axes = stored.data.shape, stored.axes
    if len(shape) < 2:
        raise ValueError(f"The image needs 2 or 3 spatial axes, but its shape is {shape}.")
    # A NIfTI file's affine is for all three of its spatial axes.
    needed = "YX" if stored.calibration.nifti_header is None else _SPACE
    kept = [size != 1 or letter in needed for size, letter in zip(shape, axes, strict=True)]
    if sum(kept) < 2:
        kept[-2:] = True, True
    index = tuple(slice(None) if keep else 0 for keep in kept)
    without_samples = tuple(part for part, letter in zip(index, axes, strict=True) if letter != "S")
    axes = "".join(letter for letter, keep in zip(axes, kept, strict=True) if keep)
    stored = replace(
        stored,
        data=stored.data[index],
        axes=axes,
        valid=None if stored.valid is None else stored.valid[without_samples],
        levels=tuple(level[index] for level in stored.levels),
        unnamed=tuple(scale for scale, keep in zip(stored.unnamed, kept, strict=False) if keep),
    )
    return _renamed(stored, "YX") if axes == 2 * UNKNOWN else stored


def _renamed(stored: Stored, axes: str) -> Stored:
    shape = stored.data.shape
    if len(axes) != len(shape) or len(set(axes)) < len(axes) or not set("YX") <= set(axes) <= set("TZCYXS"):
        raise ValueError(
            f"--axes {axes} does not fit the shape {shape}. "
            f"Give {len(shape)} different letters: Y, X, and any of T (time), Z (depth) and C (channels)."
        )
    if "S" in stored.axes and axes[stored.axes.index("S")] != "S":
        is_rgb = stored.colour == "rgb" and stored.axes.endswith("S") and axes.endswith("C")
        valid = None if stored.valid is None else np.expand_dims(stored.valid, stored.axes.index("S"))
        stored = replace(stored, colour="rgb" if is_rgb else "plain", alpha=None, valid=valid)
    return stored if axes == stored.axes else replace(stored, axes=axes, calibration=_moved(stored, axes), unnamed=())


def _moved(stored: Stored, axes: str) -> Calibration:
    """A scale stays with its axis while that is spatial, and with its letter if the axis had none."""
    old = stored.calibration
    moves = {was: now for was, now in zip(stored.axes, axes, strict=True) if was in _SPACE and now in _SPACE}
    scales = {letter: scale for letter, scale in old.scales.items() if letter not in moves}
    scales |= {now: old.scales[was] for was, now in moves.items() if was in old.scales}
    scales |= {now: scale for now, scale in zip(axes, stored.unnamed, strict=False) if scale}
    is_placed = all(was == now for was, now in zip(stored.axes, axes, strict=True) if was in _SPACE or now in _SPACE)
    is_transposed = any(was != now for was, now in moves.items())
    keeps_channels = stored.axes.find("C") == axes.find("C")
    return Calibration.stated(
        scales,
        affine=old.affine if is_placed else None,
        nifti_header=old.nifti_header,
        tiff_orientation=old.tiff_orientation,
        geotiff_tags=old.geotiff_tags,
        itk_grid=None if is_transposed else old.itk_grid,
        is_bottom_up=old.is_bottom_up and not is_transposed,
        wavelengths=old.wavelengths if keeps_channels else (),
        wavelength_unit=old.wavelength_unit,
    )


def _suggestions(axes: str, shape: tuple[int, ...]) -> list[str]:
    if UNKNOWN not in axes and len(set(axes)) == len(axes):
        return [axes]
    if set(axes) == {UNKNOWN}:
        # A short last axis is hardly X.
        planes, cubes = (_suggestions(end.rjust(len(axes), UNKNOWN), shape) for end in ("YX", "YXC"))
        return cubes + planes if shape[-1] < min(shape[-3:-1]) / 4 else planes + cubes
    free = [letter for letter in "TZC" if letter not in axes]
    if axes.count(UNKNOWN) == 1:
        likeliest = "CZT" if axes.endswith(UNKNOWN) else "ZTC"
        return [axes.replace(UNKNOWN, letter) for letter in likeliest if letter in free] or ["TZCYX"]
    for letter in free[-axes.count(UNKNOWN) :]:
        axes = axes.replace(UNKNOWN, letter, 1)
    return ["TZCYX" if UNKNOWN in axes else axes]


def _looks_like_alpha(stored: Stored) -> bool:
    """Real alpha is opaque over a fair part of what is visible. A fourth fluorescence channel is not."""
    alpha = np.take(stored.data, stored.alpha or 0, stored.axes.index("S"))
    if not isinstance(alpha, np.ndarray):
        alpha = np.asarray(alpha.blocks[tuple(count // 2 for count in alpha.numblocks)])
    opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1
    visible = alpha[alpha != 0]
    return bool(np.isin(visible, (255, opaque)).sum() >= _MIN_OPAQUE_SHARE * visible.size or np.ptp(alpha) == 0)
