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
    least_channels: int = 1


_COMMON = ("n_classes", "max_classes", "threads", "max_iterations")
_WEIGHTS = (*_COMMON, "epsilon", "use_local_weights", "use_global_weights")
_DESCENT = (*_WEIGHTS, "smoothness", "use_line_process", "features")
_ON_SUPERPIXELS = (48, 2)


def _on_cue(method: str, memory: int = 32, least_channels: int = 1) -> Preset:
    """Its count is set beforehand, so the settings that decide a count do not apply."""
    settings = tuple(name for name in _DESCENT if name not in ("epsilon", "use_global_weights"))
    return Preset(method, (*settings, "seed"), (memory, 8), {"max_classes": 6}, True, True, least_channels)


PRESETS: dict[str, Preset] = {
    "default": Preset("values", (*_DESCENT, "seed", "correct_shading"), (16, 8), works_in_tiles=True),
    "texture": Preset("texture", (*_DESCENT, "texture_scale"), (300, 8), {"max_classes": 20}),
    "dark-objects": _on_cue("darkest shade"),
    "bright-objects": _on_cue("brightest shade"),
    "shades": _on_cue("shades"),
    "local-contrast": _on_cue("local contrast"),
    "dark-lines": _on_cue("dark lines", 72),
    "bright-lines": _on_cue("bright lines", 72),
    "roughness": _on_cue("roughness"),
    "patterns": _on_cue("patterns", 56),
    "colour": _on_cue("hues", least_channels=2),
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

# The presets that `suggest` tries, in order, and what each tells apart.
SUGGESTED = {
    "default": "Classes by brightness and colour, as many as are found.",
    "dark-objects": "The darkest of three shades, against the rest.",
    "bright-objects": "The brightest of three shades, against the rest.",
    "shades": "Four shades of brightness.",
    "colour": "Two hues, whatever their brightness.",
    "local-contrast": "Small things that are darker, or else brighter, than their surroundings.",
    "dark-lines": "Thin dark lines, such as vessels, cracks and membranes.",
    "roughness": "Rough areas against smooth ones.",
    "patterns": "Three textures, by the strength, coarseness and direction of their detail.",
    "bright-lines": "Thin bright lines, such as fibres and neurites.",
}
MOST_SUGGESTIONS = 9
