"""What is kept of each result to judge it by, and the order in which results deserve a look."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from napari_mmseg.analysis.soft_maps import uncertainty
from napari_mmseg.analysis.units import common_unit, heading_in, split_heading
from napari_mmseg.batch.ledger import Record
from napari_mmseg.batch.recipe import Measured
from napari_mmseg.files.tiff_write import rgb_of
from napari_mmseg.matching import stray_share

_SIDE = 400  # of a picture, in pixels
_MOST_PIXELS = 1 << 24  # beyond this, the posterior is not worth its memory
_LIBRARIES = ("napari-mmseg", "numpy", "scipy", "scikit-image", "numba")
# Each sign of trouble is divided by the level from which it is mentioned.
_DOUBT, _STRAYS, _GAIN, _UNUSUAL, _SIZE = 0.15, 0.05, 1.5, 4.0, 1.5
_LEAST_SPREAD, _FEWEST = 0.02, 4  # of a class's share among the images; images to compare


@dataclass(frozen=True)
class Verdict:
    name: str
    concern: float  # from 1, a reason is given
    reasons: tuple[str, ...]


def evidence(measured: Measured, outline: str) -> dict[str, Any]:
    """For a result's record. A result in tiles has only its gain."""
    state = measured.result
    found: dict[str, Any] = {"outline": outline, "gain": state.image.gain}
    if (objects := measured.tables.get("objects")) and len(objects["pixels"]):
        diameters = next(column for name, column in objects.items() if name.startswith("diameter"))
        found["diameter"] = float(np.quantile(diameters, 0.5, weights=objects["pixels"], method="inverted_cdf"))
    found |= {"versions": _versions(), "is_corrected": measured.is_corrected}
    if state.image.exclusion is not None:
        found["excluded"] = state.image.exclusion.description
    if not isinstance(state.image.inside, np.ndarray):
        return found
    if state.model.appearance is not None:
        found["strays"] = stray_share(state.model.appearance, state.image)
    if state.labels.size <= _MOST_PIXELS:
        with suppress(ValueError):  # the preset has no posterior
            labels, chances = state.labels.ravel(), uncertainty(state)
            found["doubt"] = float(
                (np.bincount(labels, chances.ravel()) / np.maximum(np.bincount(labels), 1))[1:].max()
            )
    return found


def ranked(records: Mapping[str, Record]) -> list[Verdict]:
    """The least trustworthy first. Shares are compared only where one model gave them all."""
    unusual, sizes = _unusual_shares(records), _unusual_sizes(records)
    verdicts = []
    for name, record in records.items():
        doubt, strays, gain = (record.review.get(*key) for key in (("doubt", 0), ("strays", 0), ("gain", 1)))
        excluded = record.review.get("excluded", "")
        signs = [
            (float(excluded not in ("", "padding")), f"artefacts were left out of it ({excluded})"),
            (doubt / _DOUBT, f"in its least certain class, about {doubt:.0%} of the pixels may be wrong"),
            (strays / _STRAYS, f"{strays:.0%} of its pixels are like none of the classes"),
            (abs(math.log(gain, _GAIN)), f"it is at {gain:.3g} times the model's scale"),
            (float(0 in record.table.get("objects", ())), "it has no objects"),
            *unusual.get(name, ()),
            *sizes.get(name, ()),
        ]
        signs += [(1.0, "it has only one class")] * (sum(map(bool, record.table["pixels"])) == 1)
        signs.sort(reverse=True)
        verdicts.append(Verdict(name, signs[0][0], tuple(reason for level, reason in signs if level >= 1)))
    return sorted(verdicts, key=lambda verdict: -verdict.concern)


def write_picture(path: Path, measured: Measured) -> None:
    """The middle plane as a JPEG: the image, and beside it the objects' outlines or the classes."""
    state = measured.result
    image = state.image
    axes = sorted(sorted(range(len(image.shape)), key=lambda axis: axis in image.spatial_axes)[-2:])
    step = max(max(image.shape[axis] for axis in axes) // _SIDE, 1)
    cut = tuple(slice(None, None, step) if axis in axes else size // 2 for axis, size in enumerate(image.shape))
    inside, channels = image.inside[cut], image.channels[(slice(None), *cut)].astype(np.float64)
    values = np.where(inside, channels, 0)
    values = values if len(values) == 3 else np.repeat(values.mean(axis=0, keepdims=True), 3, axis=0)
    low, high = np.percentile(values[:, inside], (0.2, 99.8)) if inside.any() else (0, 1)
    plain = np.moveaxis(np.clip((values - low) / (high - low or 1), 0, 1) * 255 * inside, 0, -1)
    # To the picture's size before outlines are drawn, so that they stay one pixel wide.
    zoom = _SIDE / max(inside.shape)
    near = np.ix_(*((np.arange(max(round(size * zoom), 1)) / zoom).astype(int) for size in inside.shape))
    plain = plain[near]
    if measured.objects is None:
        marked = 0.6 * plain + 0.4 * rgb_of(["#000000", *state.model.colours])[state.labels[cut][near]]
    else:
        ids = measured.objects[cut][near].astype(np.int64)
        is_edge = (np.diff(ids, axis=0, prepend=ids[:1]) != 0) | (np.diff(ids, axis=1, prepend=ids[:, :1]) != 0)
        marked = np.where(is_edge[..., None], (255, 200, 0), plain)
    PIL.Image.fromarray(np.hstack([plain, marked]).astype(np.uint8)).save(path, quality=80, subsampling=0)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def _unusual_sizes(records: Mapping[str, Record]) -> dict[str, list[tuple[float, str]]]:
    """By the object that holds the median pixel, so that one blot or unsplit clump shows."""
    reviews = {name: record.review for name, record in records.items() if "diameter" in record.review}
    headings = {name: review.get("sizes", {}).get("heading", "") for name, review in reviews.items()}
    unit = common_unit(split_heading(heading)[1] for heading in headings.values())
    sizes = {name: review["diameter"] * heading_in(headings[name], unit)[1] for name, review in reviews.items()}
    if len(sizes) < _FEWEST:
        return {}
    ratios = dict(zip(sizes, np.divide(list(sizes.values()), np.median(list(sizes.values()))).tolist(), strict=True))
    return {
        name: [(abs(math.log(ratio, _SIZE)), f"its objects are {ratio:.2g} times as wide as the median image's")]
        for name, ratio in ratios.items()
    }


def _unusual_shares(records: Mapping[str, Record]) -> dict[str, list[tuple[float, str]]]:
    models = {record.recipe.get("model") for record in records.values()}
    if len(records) < _FEWEST or len(models) > 1 or None in models:
        return {}
    count = min(len(record.table["share"]) for record in records.values())  # a class may be painted into one
    shares = np.array([record.table["share"][:count] for record in records.values()])
    usual = np.median(shares, axis=0)
    offsets = np.abs(shares - usual) / np.maximum(1.48 * np.median(np.abs(shares - usual), axis=0), _LEAST_SPREAD)
    found = {}
    for (name, record), own, offset in zip(records.items(), shares, offsets, strict=True):
        k = int(np.argmax(offset.round(6) - 1e-7 * usual))  # of two that mirror each other, the rarer
        reason = f"{record.table['name'][k]} covers {own[k]:.0%} of it, and {usual[k]:.0%} of the median image"
        found[name] = [(float(offset[k]) / _UNUSUAL, reason)]
    return found
