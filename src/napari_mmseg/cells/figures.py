"""What an assay says about an image, or about one of its frames, as a whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_mmseg.analysis.figures import average
from napari_mmseg.analysis.units import column_of
from napari_mmseg.cells.assay import Assay
from napari_mmseg.cells.steps import Positive, Ratio, Spots


def headline_figures(assay: Assay, table: Mapping[str, Any]) -> dict[str, float]:
    """Return the counts of spots, the median ratios, and the counts and percentages of positive objects."""
    figures: dict[str, float] = {}
    for step in assay.steps:
        if isinstance(step, Spots):
            counts = table[f"{step.name} count"]
            figures |= {f"{step.name} count": int(np.sum(counts)), f"{step.name} per object": average(counts)}
        elif isinstance(step, Ratio):
            heading, values = column_of(table, step.name)
            values = values[np.isfinite(values)]
            figures[f"median {heading}"] = float(np.median(values)) if len(values) else np.nan
        elif isinstance(step, Positive):
            calls = np.array(table[step.name], float)
            figures |= {f"{step.name} count": int(np.nansum(calls)), f"% {step.name}": 100 * average(calls)}
    return figures


def further_means(assay: Assay, table: Mapping[str, Any]) -> dict[str, float]:
    """Return the averages of the net means, and of the sizes and means of the sets."""
    statistics = ("area", "volume", "mean", "net mean")
    starts = ("net mean", *(f"{step.name} {statistic}" for step in assay.set_steps for statistic in statistics))
    return {f"average {heading}": average(column) for heading, column in table.items() if heading.startswith(starts)}
