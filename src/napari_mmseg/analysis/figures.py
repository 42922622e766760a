"""Figures that sum up a table of objects for its whole image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_AVERAGED = ("area", "volume", "diameter", "roundness", "mean")


def means_of(table: Mapping[str, Any]) -> dict[str, float]:
    """Return the average size, roundness and intensities of the objects, under headings such as "average area"."""
    headings = (heading for heading in table if heading.partition(" ")[0] in _AVERAGED)
    return {f"average {heading}": average(table[heading]) for heading in headings}


def average(column: Any) -> float:
    """Return the mean of the finite values, or NaN if there are none."""
    values = np.asarray(column, float)
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else np.nan
