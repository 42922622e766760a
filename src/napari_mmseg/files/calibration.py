"""Where an image's pixels are in the world, carried from the file that was read to the files that are written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_mmseg.state import State

# Each unit's symbol, then its size in metres and its other spellings. The first of those is OME-Zarr's.
LENGTHS: dict[str, tuple[float, tuple[str, ...]]] = {
    "pm": (1e-12, ("picometer",)),
    "Å": (1e-10, ("angstrom", "\u212b")),
    "nm": (1e-9, ("nanometer", "nanometre")),
    "µm": (1e-6, ("micrometer", "micrometre", "micron", "um", "\u03bcm")),
    "mm": (1e-3, ("millimeter", "millimetre")),
    "cm": (1e-2, ("centimeter", "centimetre")),
    "inch": (0.0254, ("inch", "in", "inches")),
    "ft": (0.3048, ("foot", "feet")),
    "m": (1.0, ("meter", "metre")),
    "km": (1e3, ("kilometer", "kilometre")),
}
# The same for time, with OME-Zarr's spelling first and NIfTI's or ImageJ's second.
TIMES = {"µs": ("microsecond", "usec"), "ms": ("millisecond", "msec"), "s": ("second", "sec")} | {
    "min": ("minute", "min"),
    "h": ("hour", "hr"),
}
_SYMBOLS = {name: symbol for symbol, (_, names) in LENGTHS.items() for name in names} | {
    name: symbol for symbol, names in TIMES.items() for name in names
}
_NO_UNIT = ("", "pixel", "px", "unknown", "none", "dimensionless")


@dataclass(frozen=True, eq=False)
class Calibration:
    """For an array without channels. What a file does not state is left out of `steps` and `origin`."""

    axes: str  # a letter of TZYX per axis
    steps: Mapping[str, float] = field(default_factory=dict)  # by letter; T is the frame interval
    unit: str | None = None
    time_unit: str | None = None
    origin: Mapping[str, float] = field(default_factory=dict)  # of the first pixel, by letter
    nifti_header: Any = None
    geotiff_tags: tuple[tuple[Any, ...], ...] = ()
    zarr_layout: Any = None

    @classmethod
    def of_state(cls, state: State, unit: str | None = None) -> "Calibration":
        """With the spacing that the result was made with. The last spatial axis is X."""
        image = state.image
        spatial = [axis for axis in range(len(image.shape)) if axis != image.time_axis]
        # Beyond three, axes of length 1 need no name.
        while len(spatial) > 3:
            spatial.remove(next(axis for axis in spatial if image.shape[axis] == 1))
        letters = dict(zip(spatial, "ZYX"[-len(spatial) :], strict=True))
        axes = "".join(letters.get(axis, "T" if axis == image.time_axis else "1") for axis in range(len(image.shape)))
        return cls(axes, {letter: image.spacing[axis] for axis, letter in letters.items()}, unit_symbol(unit))

    @property
    def spatial_axes(self) -> str:
        return "".join(letter for letter in self.axes if letter in "ZYX")

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """Per spatial axis, or None unless all are known: half a calibration would give volumes that are made up."""
        if any(letter not in self.steps for letter in self.spatial_axes):
            return None
        return tuple(self.steps[letter] for letter in self.spatial_axes)

    def with_spacing(self, spacing: Sequence[float] | None, unit: str | None) -> "Calibration":
        """With what the user gave in place of what the file states. One number serves every axis."""
        if spacing is None:
            return self if unit is None else replace(self, unit=unit_symbol(unit))
        letters = self.spatial_axes
        if len(spacing) not in (1, len(letters)):
            raise ValueError(f"--spacing needs one number, or {len(letters)} for the axes {letters}.")
        steps = dict(self.steps) | dict(zip(letters, np.resize(spacing, len(letters)).tolist(), strict=True))
        # A NIfTI file's labels keep its affine, or they would no longer lie on it.
        return replace(
            self, steps=steps, unit=unit_symbol(unit) or self.unit, origin={}, geotiff_tags=(), zarr_layout=None
        )

    def arranged(self, array: Any, order: str) -> Any:
        """The array with exactly the axes of `order`, those that it lacks having length 1."""
        if array.ndim != len(self.axes):
            raise ValueError(f"An array of shape {array.shape} does not have the axes {self.axes}.")
        array = array[tuple(slice(None) if letter in order else 0 for letter in self.axes)]
        present = [letter for letter in self.axes if letter in order]
        array = array.transpose([present.index(letter) for letter in order if letter in present])
        return array[tuple(slice(None) if letter in present else None for letter in order)]


def unit_symbol(unit: object) -> str | None:
    """One spelling for each unit that is known; others are kept as they are."""
    name = str(unit or "").strip()
    plain = name.lower().removesuffix("s")
    if plain in _NO_UNIT and name != "s":
        return None
    return _SYMBOLS.get(name) or _SYMBOLS.get(name.lower()) or (len(plain) > 2 and _SYMBOLS.get(plain)) or name


def in_one_unit(sizes: Mapping[str, tuple[Any, object]]) -> tuple[dict[str, float], str | None]:
    """Pixel sizes with a unit each, in the unit of X. Those that are absent, zero or not comparable are dropped."""
    stated = {letter: (float(size), unit_symbol(unit)) for letter, (size, unit) in sizes.items() if size}
    stated = {letter: (abs(size), unit) for letter, (size, unit) in stated.items() if 0 < abs(size) < math.inf}
    common = stated["X"][1] if "X" in stated else None
    steps = {}
    for letter, (size, unit) in stated.items():
        if unit == common:
            steps[letter] = size
        elif unit in LENGTHS and common in LENGTHS:
            steps[letter] = size * LENGTHS[unit][0] / LENGTHS[common][0]
    return steps, common
