"""The presets: all that is known about each, in one record."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    method: str  # a key of `methods.METHODS`
    settings: tuple[str, ...]  # those that have an effect
    memory: tuple[int, int]  # the peak of a run in bytes a pixel: a fixed part, and a part per class
    defaults: dict[str, Any] = field(default_factory=dict)  # where they differ from those of `Settings`
    finds_classes: bool = True  # or else regions, which mean nothing in another image
    works_in_tiles: bool = False  # a label depends on the pixels near it alone


_COMMON = ("n_classes", "max_classes", "threads", "max_iterations")
_WEIGHTS = (*_COMMON, "epsilon", "use_local_weights", "use_global_weights")
_DESCENT = (*_WEIGHTS, "smoothness", "use_line_process", "features")
_ON_SUPERPIXELS = (48, 2)

PRESETS: dict[str, Preset] = {
    "default": Preset("values", (*_DESCENT, "seed", "correct_shading"), (16, 8), works_in_tiles=True),
    "texture": Preset("texture", (*_DESCENT, "texture_scale"), (300, 8), {"max_classes": 20}),
    "photo": Preset("photo", ("n_classes", "seed"), _ON_SUPERPIXELS, finds_classes=False),
    "mm-paper": Preset("paper", (*_WEIGHTS, "seed"), (32, 16), {"max_classes": 7, "max_iterations": 300}),
    "mm-paper-superpixels": Preset(
        "paper on superpixels",
        (*_WEIGHTS, "seed", "n_superpixels"),
        _ON_SUPERPIXELS,
        {"max_classes": 15, "max_iterations": 30},  # as in the paper; later, π goes flat
    ),
    "byy": Preset(
        "harmony",
        (*_COMMON, "seed", "n_superpixels"),
        _ON_SUPERPIXELS,
        {"max_classes": 20, "max_iterations": 500, "n_superpixels": 600},
    ),
}
