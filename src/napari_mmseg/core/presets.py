"""The record of a preset, and the table of all presets by name."""

from dataclasses import dataclass, field
from typing import Any

MOST_SUGGESTIONS = 9

# Groups of settings from which presets make up their own.
COMMON_SETTINGS = ("n_classes", "max_classes", "threads", "max_iterations")
WEIGHT_SETTINGS = (*COMMON_SETTINGS, "epsilon", "use_local_weights", "use_global_weights")
DESCENT_SETTINGS = (*WEIGHT_SETTINGS, "smoothness", "use_line_process", "features")


@dataclass(frozen=True)
class Preset:
    """A way to segment that users choose by name."""

    name: str  # as scripts and the command line give it
    title: str  # as the window lists it
    group: str  # the heading that the window lists it under
    description: str  # one sentence for users on what the preset tells apart
    method: object  # a `methods.base.Method`, which `core` may not import; `methods.method_for` returns it typed
    settings: tuple[str, ...]  # the fields of `Settings` that have an effect
    memory: tuple[int, int]  # the peak of a run in bytes a pixel: a fixed part, and a part per class
    defaults: dict[str, Any] = field(default_factory=dict)  # where they differ from those of `Settings`
    finds_classes: bool = True  # false if it finds regions, which mean nothing in another image
    works_in_tiles: bool = False  # true if a label depends only on the pixels near it
    least_channels: int = 1
    suggestion_rank: float | None = None  # `suggest` tries the lowest rank first, and skips a preset without one


# `methods/presets.py` fills this table when the package is imported. It is here so that `Settings` can read it.
PRESETS: dict[str, Preset] = {}


def register(preset: Preset) -> None:
    """Make a preset available to Python, the command line and the window."""
    if preset.name in PRESETS:
        raise ValueError(f"There is already a preset named {preset.name}.")
    PRESETS[preset.name] = preset


def suggested_presets() -> list[Preset]:
    """Return the presets that `suggest` tries, in order."""
    ranks = {name: preset.suggestion_rank for name, preset in PRESETS.items() if preset.suggestion_rank is not None}
    return [PRESETS[name] for name in sorted(ranks, key=lambda name: ranks[name])]
