"""The report's plots of each figure by condition, as coordinates for its template."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy

from napari_mmseg.batch.conditions import condition_headings
from napari_mmseg.files.formats import natural_key
from napari_mmseg.files.plate_map import Row

_MOST_PLOTS = 40
_FEWEST_REPEATS = 3  # With two, the interval is 13 standard errors wide, and says nothing.


def condition_plots(figures: Mapping[str, dict[str, Any]], columns: Mapping[str, Row]) -> dict[str, Any] | None:
    """Both arguments are by the name of the result. Return None if the images have neither conditions nor wells."""
    headings = condition_headings(columns[name] for name in figures)
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in figures:
        groups[tuple(columns[name].get(heading, "") for heading in headings)].append(name)
    if not any(map(any, groups)):
        return None
    titled = [(", ".join(filter(None, key)) or "(none)", groups[key]) for key in sorted(groups, key=_in_order)]
    # The fields of a well share its cells and its pipetting, so they count as one repeat.
    wells = {name: (row.get("plate"), row["well"]) if row.get("well") else name for name, row in columns.items()}
    plots = list(_plots(figures, titled, wells))
    return {"by": ", ".join(headings), "plots": plots, "has_wells": any(row.get("well") for row in columns.values())}


def mean_and_interval(values: list[float], repeats: list[Any]) -> tuple[float, float | None, int]:
    """Return the mean of the repeats' means, half the width of its 95% interval by Student's t, and their number."""
    pooled = defaultdict(list)
    for value, repeat in zip(values, repeats, strict=True):
        pooled[repeat].append(value)
    means, n = np.array([np.mean(each) for each in pooled.values()]), len(pooled)
    half = float(scipy.special.stdtrit(n - 1, 0.975) * means.std(ddof=1) / n**0.5) if n >= _FEWEST_REPEATS else None
    return float(means.mean()), half, n


def _plots(
    figures: Mapping[str, dict[str, Any]], groups: list[tuple[str, list[str]]], wells: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    headings = dict.fromkeys(heading for row in figures.values() for heading, value in row.items() if value is not None)
    for heading in sorted(headings, key=_is_average)[:_MOST_PLOTS]:
        rows: list[dict[str, Any]] = []
        for title, names in groups:
            if dots := {name: figures[name][heading] for name in names if figures[name].get(heading) is not None}:
                mean, half, n = mean_and_interval(list(dots.values()), [wells[name] for name in dots])
                rows.append({"title": title, "dots": dots, "mean": mean, "half": half, "n": n})
        ends = [row["mean"] + side * (row["half"] or 0) for row in rows for side in (-1, 1)]
        values = [0, *ends, *(value for row in rows for value in row["dots"].values())]
        low, high = min(values), max(values)
        yield {
            "heading": heading,
            "is_average": _is_average(heading),
            "rows": rows,
            "low": low,
            "span": high - low or 1,
        }


def _is_average(heading: str) -> bool:
    return heading.startswith("average ")


def _in_order(condition: tuple[str, ...]) -> list[tuple]:
    """Sort doses by their value, so that 0.25 comes before 0.5, and put what is empty last."""
    keys = []
    for cell in condition:
        try:
            number = float(cell.replace(",", "."))
        except ValueError:
            number = np.inf
        keys.append((not cell, number, natural_key(cell.casefold())))
    return keys
