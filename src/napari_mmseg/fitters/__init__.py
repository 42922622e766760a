"""A module per preset, which picks its sites, its features and how they are fitted."""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

import numpy as np

from napari_mmseg.image import Image
from napari_mmseg.model import Model
from napari_mmseg.settings import Settings
from napari_mmseg.state import State


class Fitter(Protocol):
    """Each function yields at least one state, and gives the last a `stop_reason`.

    What a preset cannot do raises a `ValueError` that names one that can.
    """

    def fit(self, image: Image, settings: Settings, strokes: np.ndarray | None) -> Iterator[State]:
        """Find the classes."""

    def resume(self, start: State, strokes: np.ndarray | None) -> Iterator[State]:
        """Go on from the classes of a state, which keep their tags."""

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        """Label with the model's classes held fixed."""


def fitter_for(preset: str) -> Fitter:
    """Imported on demand, so that a command does not wait for the libraries of other presets."""
    return cast(Fitter, import_module(f"{__name__}.{preset.replace('-', '_')}"))
