"""The corrections that `default` tries, in order."""

from napari_mmseg.corrections.base import Correction
from napari_mmseg.corrections.flicker import Flicker
from napari_mmseg.corrections.scale import Scale
from napari_mmseg.corrections.shading import Shading

CORRECTIONS: list[type[Correction]] = [
    Flicker,
    Shading,
    Scale,  # This stays last, since the borders are placed on the values as they were before it.
]
