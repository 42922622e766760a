"""Units of length in the headings of tables, such as "area (µm²)", and conversions between them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from napari_mmseg.files.calibration import LENGTHS, conversion

_ROUNDING = 1e-12
_EXPONENTS = {1: "", 2: "²", 3: "³"}
_HEADING = re.compile(rf"(.+) \(({'|'.join(LENGTHS)})([²³]?)\)")
_SIZE = re.compile(rf"(.+) \(({'|'.join(LENGTHS)}|px)([²³]?)\)")


def heading_of(name: str, unit: str | None, power: int = 1) -> str:
    """Return a heading with a power of the unit. A power of 0 is for what is not a size."""
    return f"{name} ({unit}{_EXPONENTS[power]})" if unit and power else name


def split_heading(heading: str) -> tuple[str, str | None, int]:
    """Return the arguments of `heading_of`. A heading without a known unit of length is all name."""
    if (match := _HEADING.fullmatch(heading)) is None:
        return heading, None, 0
    return match[1], match[2], list(_EXPONENTS.values()).index(match[3]) + 1


def size_of(heading: str) -> tuple[str, str | None, int]:
    """As `split_heading`, but "px" also counts as a unit."""
    match = _SIZE.fullmatch(heading)
    return (heading, None, 0) if match is None else (match[1], match[2], list(_EXPONENTS.values()).index(match[3]) + 1)


def without_pixels(heading: str) -> str:
    """Return a heading as a recipe should name it. The table of a file without a pixel size names no unit."""
    return re.sub(r" \((per )?px[²³]?\)$", "", heading)


def column_of(table: Mapping[str, Any], name: str) -> tuple[str, np.ndarray]:
    """Return the heading and the values of a column. If `name` has a unit, the values are converted to it."""
    unit = split_heading(name)[1]
    matches = [heading for heading in table if heading_in(heading, unit)[0] == name]
    matches += [heading for heading in table if heading.rpartition(" (")[0] == name]
    if not matches:
        raise ValueError(f"The objects have no column {name}. They have {', '.join(table)}.")
    return matches[0], heading_in(matches[0], unit)[1] * np.array(table[matches[0]], float)


def converted(value: float, factor: float) -> float:
    """Return the product without its rounding error, so that 0.07 µm is 70 nm."""
    return value if factor == 1 else float(f"{value * factor:.15g}")


def in_range(values: np.ndarray, low: float | None, high: float | None) -> np.ndarray:
    """Tell which values lie in a range. A value at an end does, however the arithmetic in its unit has rounded it."""
    low = -np.inf if low is None else low - _ROUNDING * abs(low)
    high = np.inf if high is None else high + _ROUNDING * abs(high)
    return (low <= values) & (values <= high)


def heading_in(heading: str, unit: str | None) -> tuple[str, float]:
    """Return the heading in another unit, and the factor for its values. One that cannot be converted stays."""
    name, own, power = split_heading(heading)
    factor = conversion(own, unit) if own else None
    return (heading, 1.0) if factor is None else (heading_of(name, unit, power), factor**power)


def common_unit(units: Iterable[str | None]) -> str | None:
    """Choose one unit of length for images that differ: µm if any has it, and otherwise the commonest."""
    counts = Counter(unit for unit in units if unit is not None and unit in LENGTHS)
    if "µm" in counts:
        return "µm"
    return max(counts, key=lambda unit: (counts[unit], LENGTHS[unit][0]), default=None)
