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
from napari_mmseg.batch.ledger import Record
from napari_mmseg.batch.recipe import Measured
from napari_mmseg.core.state import State
from napari_mmseg.files.tiff_write import rgb_of

Sign = tuple[float, str]  # how much it adds to the concern, and a phrase that says what was seen

_SIDE = 400  # of a picture, in pixels
_MOST_PIXELS = 1 << 24  # beyond this, the posterior is not worth its memory
_LIBRARIES = ("napari-mmseg", "numpy", "scipy", "scikit-image", "numba")
# An image is marked at twice the uncertainty of the median image, or if this share of its pixels would have to change
# class to give it the median image's shares. The two signs add up. `benchmarks/review.py` measures them.
_SHARE_DISTANCE = 0.2
# This is added to both uncertainties before they are divided, so that a folder of sure results marks none.
_UNCERTAINTY_FLOOR = 0.005


@dataclass(frozen=True)
class Verdict:
    name: str
    concern: float  # From 1, the image is marked for a look.
    reasons: tuple[str, ...]  # why it is marked
    notes: tuple[str, ...]  # facts worth knowing, which do not predict wrong labels


def evidence(measured: Measured, outline: str) -> dict[str, Any]:
    """Return what a result's record keeps for the review. A result in tiles has no uncertainty in it."""
    state = measured.result
    found: dict[str, Any] = {"outline": outline, "gain": state.image.gain}
    found |= {"versions": _versions(), "is_corrected": measured.is_corrected}
    if state.image.exclusion is not None:
        found["excluded"] = state.image.exclusion.description
    if isinstance(state.image.inside, np.ndarray) and state.labels.size <= _MOST_PIXELS:
        with suppress(ValueError):  # The preset has no posterior.
            found["uncertainty"] = _mean_uncertainty(state)
    return found


def ranked(records: Mapping[str, Record]) -> list[Verdict]:
    """Return a verdict on each result, with the least trustworthy first."""
    kinds = uncertainty_signs(records), share_signs(records)
    verdicts = []
    for name, record in records.items():
        signs = sorted((kind[name] for kind in kinds if name in kind), reverse=True)
        concern = sum(level for level, _ in signs)
        reasons = tuple(reason for level, reason in signs if concern >= 1 and level >= concern / 4)
        verdicts.append(Verdict(name, concern, reasons, _notes(record)))
    return sorted(verdicts, key=lambda verdict: -verdict.concern)


def uncertainty_signs(records: Mapping[str, Record]) -> dict[str, Sign]:
    """Compare each result's uncertainty with the folder's median, since its size alone says little about the error."""
    values = {name: record.review["uncertainty"] for name, record in records.items() if "uncertainty" in record.review}
    if not values:
        return {}
    usual = float(np.median(list(values.values())))
    ratios = {name: (value + _UNCERTAINTY_FLOOR) / (usual + _UNCERTAINTY_FLOOR) for name, value in values.items()}
    return {
        name: (math.log2(ratio), f"its uncertainty is {values[name]:.3f}, and the median image's is {usual:.3f}")
        for name, ratio in ratios.items()
    }


def share_signs(records: Mapping[str, Record]) -> dict[str, Sign]:
    """Compare each result's shares with the folder's medians. That makes sense only if one model gave them all."""
    models = {record.recipe.get("model") for record in records.values()}
    if len(models) != 1 or None in models:
        return {}
    count = min(len(record.table["share"]) for record in records.values())  # A class may be painted into one image.
    shares = np.array([record.table["share"][:count] for record in records.values()])
    usual = np.median(shares, axis=0)
    signs = {}
    for (name, record), own in zip(records.items(), shares, strict=True):
        offsets = np.abs(own - usual)
        k = int(np.argmax(offsets.round(6) - 1e-7 * usual))  # Of two classes that mirror each other, name the rarer.
        reason = f"{record.table['name'][k]} covers {own[k]:.0%} of it, and {usual[k]:.0%} of the median image"
        signs[name] = float(offsets.sum()) / 2 / _SHARE_DISTANCE, reason
    return signs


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


def _mean_uncertainty(state: State) -> float:
    """Average the mean over the pixels with the mean over the classes, so that a small unsure class counts too."""
    labels = state.labels.ravel()
    sums, counts = np.bincount(labels, uncertainty(state).ravel())[1:], np.bincount(labels)[1:]
    return float(sums.sum() / counts.sum() + np.mean(sums[counts > 0] / counts[counts > 0])) / 2


def _notes(record: Record) -> tuple[str, ...]:
    excluded = record.review.get("excluded", "")
    notes = {
        f"artefacts were left out of it ({excluded})": excluded not in ("", "padding"),
        "it has no objects": 0 in record.table.get("objects", ()),
        "it has only one class": sum(map(bool, record.table["pixels"])) == 1,
    }
    return tuple(note for note, applies in notes.items() if applies)
