"""A moment of a fit as pictures of a byte a value, which outlive its state."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_mmseg.analysis.soft_maps import SoftMaps
from napari_mmseg.core.history import History
from napari_mmseg.core.model import Model
from napari_mmseg.core.state import State


@dataclass(frozen=True, eq=False)
class Frame:
    model: Model
    history: History
    # By the names of the state's maps. Local weights are RGBA; edge strength and uncertainty run to 100.
    pictures: dict[str, Any] = field(default_factory=dict)
    table: dict[str, list] | None = None  # of the classes, where someone has measured them

    @property
    def iteration(self) -> int:
        return len(self.history)

    @property
    def n_classes(self) -> int:
        return len(self.model.classes)

    @property
    def nbytes(self) -> int:
        return sum(picture.nbytes for picture in self.pictures.values())


def frame_of(state: State, maps: SoftMaps | None = None, muted: Collection[int] = ()) -> Frame:
    """The maps that the state's model has. The classes whose tracks are `muted` are left out of the local weights."""
    maps = maps or SoftMaps.of(state)
    colours = ["#000000" if tag.class_id in muted else tag.colour for tag in state.model.classes]
    per_site = {
        "local_weights": maps.blended_weights(colours),
        "edge_strength": _percent(maps.edge_strength),
        "uncertainty": _percent(maps.uncertainty()),
    }
    pictures = {name: maps.on_pixels(values) for name, values in per_site.items() if values is not None}
    if "local_weights" in pictures:
        pictures["local_weights"] = pictures["local_weights"][..., None].view(np.uint8)
    return Frame(state.model, state.history, {"labels": maps.on_pixels(maps.labels)} | pictures)


def _percent(shares: np.ndarray | None) -> np.ndarray | None:
    return None if shares is None else (shares * np.float32(100) + np.float32(0.5)).astype(np.uint8)
