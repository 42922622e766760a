"""Where an image's pixels are in the world, carried from the file that was read to the files that are written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from napari_mmseg.core.state import State
from napari_mmseg.files.place import ItkGrid, affine_of, in_other_unit, steps_of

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


class Scale(NamedTuple):
    """What a file states of one axis. A step that is None or 0 is not stated."""

    step: Any
    unit: object = None
    origin: float = 0.0

    @classmethod
    def in_metres(cls, step: Any) -> "Scale":
        return cls(float(step or 0) * 1e6, "µm")


@dataclass(frozen=True, eq=False)
class Calibration:
    """For an array without channels. What a file does not state is left out of `steps` and `origin`."""

    axes: str  # a letter of TZYX per axis
    steps: Mapping[str, float] = field(default_factory=dict)  # by letter; T is the frame interval
    unit: str | None = None
    time_unit: str | None = None
    origin: Mapping[str, float] = field(default_factory=dict)  # of the first pixel, by letter
    affine: np.ndarray | None = None  # (4, 4), from the indices along X, Y and Z to NIfTI's world, in `unit`
    nifti_header: Any = None
    tiff_orientation: int = 1
    geotiff_tags: tuple[tuple[Any, ...], ...] = ()
    zarr_layout: Any = None
    itk_grid: ItkGrid | None = None  # if ITK reads the format
    is_bottom_up: bool = False  # Fiji shows the first row at the bottom, as it does for an MRC.
    wavelengths: tuple[float, ...] = ()  # of the channels
    wavelength_unit: str | None = None

    @classmethod
    def stated(cls, scales: Mapping[str, Scale], **more: Any) -> "Calibration":
        """From scales by letter, in the unit of X. Steps that are absent, or in a unit of another kind, are dropped."""
        known = {
            letter: Scale(abs(float(step)), unit_symbol(unit), origin)
            for letter, (step, unit, origin) in scales.items()
            if step and 0 < abs(float(step)) < math.inf
        }
        space = {letter: scale for letter, scale in known.items() if letter in "ZYX" and scale.unit not in TIMES}
        unit = unit_symbol(next((space[letter].unit for letter in "XYZ" if letter in space), None))
        steps, origins = {}, {}
        for letter, scale in space.items():
            if factor := conversion(scale.unit, unit):
                steps[letter], origins[letter] = scale.step * factor, float(scale.origin) * factor
        time_unit = unit_symbol(known["T"].unit) if "T" in known and known["T"].unit not in LENGTHS else None
        if time_unit:
            steps["T"] = known["T"].step
        return cls("", steps, unit, time_unit, {letter: at for letter, at in origins.items() if at}, **more)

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
    def scales(self) -> dict[str, Scale]:
        return {
            letter: Scale(step, self.time_unit if letter == "T" else self.unit, self.origin.get(letter, 0.0))
            for letter, step in self.steps.items()
        }

    @property
    def spatial_axes(self) -> str:
        return "".join(letter for letter in self.axes if letter in "ZYX")

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """Per spatial axis, or None unless all are known: half a calibration would give volumes that are made up."""
        if any(letter not in self.steps for letter in self.spatial_axes):
            return None
        return tuple(self.steps[letter] for letter in self.spatial_axes)

    @property
    def to_world(self) -> np.ndarray:
        """The image's place, which every writer uses. A file that states no directions lies along ITK's axes."""
        if self.affine is not None:
            return self.affine
        steps = [self.steps.get(letter, 1.0) for letter in "XYZ"]
        return affine_of(np.diag(steps), [self.origin.get(letter, 0.0) for letter in "XYZ"])

    def with_spacing(self, spacing: Sequence[float] | None, unit: str | None) -> "Calibration":
        """With the user's pixel size, of which one number serves every axis. A unit alone converts the file's."""
        symbol = unit_symbol(unit) or self.unit
        factor = 1.0 if self.unit is None else conversion(self.unit, symbol)
        origin = {letter: at * factor for letter, at in self.origin.items()} if factor else {}
        if spacing is None:
            if not factor:
                raise ValueError(f"The file's pixel size is in {self.unit}, not in {symbol}. Give --spacing as well.")
            steps = {letter: step * (1 if letter == "T" else factor) for letter, step in self.steps.items()}
            affine = None if self.affine is None else in_other_unit(self.affine, factor)
            return replace(self, steps=steps, unit=symbol, origin=origin, affine=affine)
        letters = self.spatial_axes
        if len(spacing) not in (1, len(letters)):
            raise ValueError(f"--spacing needs one number, or {len(letters)} for the axes {letters}.")
        steps = {letter: step for letter, step in self.steps.items() if letter == "T"}
        steps |= dict(zip(letters, np.resize(spacing, len(letters)).tolist(), strict=True))
        affine = None if self.affine is None else self._stretched(self.affine, steps, factor or 1)
        # The NIfTI header and ITK's grid stay as they are, or the labels would no longer lie on the file.
        return replace(self, steps=steps, unit=symbol, origin=origin, affine=affine, geotiff_tags=(), zarr_layout=None)

    def _stretched(self, affine: np.ndarray, steps: Mapping[str, float], factor: float) -> np.ndarray:
        """Return the affine with other steps, and with its own directions and origin. `factor` converts its unit."""
        before = dict(zip("XYZ", steps_of(affine), strict=True)) | dict(self.steps)
        ratios = [steps[letter] / before[letter] if letter in steps and before[letter] else factor for letter in "XYZ"]
        return np.vstack([affine[:3] * [*ratios, factor], affine[3]])

    def with_channels_first(self) -> "Calibration":
        """Return the calibration of a stack of maps, whose first axis is C."""
        return replace(self, axes=f"C{self.axes}", zarr_layout=None)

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


def conversion(unit: Any, to: Any) -> float | None:
    """The factor from one unit's symbol to another's, or None if they are not comparable."""
    if unit == to:
        return 1.0
    return float(f"{LENGTHS[unit][0] / LENGTHS[to][0]:.12g}") if unit in LENGTHS and to in LENGTHS else None
