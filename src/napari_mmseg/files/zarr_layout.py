"""An OME-Zarr image's axes and levels, which its labels take over."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mmseg.files.calibration import Scale


@dataclass(frozen=True)
class ZarrLayout:
    """What labels need in order to line up with an OME-Zarr image at every level."""

    zarr_format: int
    axes: str
    shapes: tuple[tuple[int, ...], ...]
    multiscale: dict[str, Any]  # the image's entry in `multiscales`


def scales_of(multiscale: dict[str, Any], described: list[dict[str, Any]]) -> list[Scale]:
    """Per axis of the finest level, or none if the image has no transform."""
    owners = (multiscale["datasets"][0], multiscale)
    transforms = [transform for owner in owners for transform in owner.get("coordinateTransformations") or ()]
    steps, origin = np.ones(len(described)), np.zeros(len(described))
    for transform in transforms:
        steps = steps * transform.get("scale", 1)
        origin = origin * transform.get("scale", 1) + transform.get("translation", 0)
    return [Scale(steps[n], axis.get("unit"), origin[n]) for n, axis in enumerate(described) if transforms]
