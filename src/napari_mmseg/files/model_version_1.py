"""A saved model of format version 1, rewritten as version 2."""

from dataclasses import replace
from typing import Any

from napari_mmseg.core.mixture import Smoothing
from napari_mmseg.core.settings import Settings
from napari_mmseg.files.records import to_plain
from napari_mmseg.methods.residual import temperature_for

_FEATURES = {"texture": "texture", "mm-paper-superpixels": "colour", "byy": "windows"}  # by preset; else values
_OLD_LIMIT = 100  # the default of max_iterations, when most iterations were not counted
_PLACE = ("z", "y", "x", "size")


def migrated(old: dict[str, Any]) -> dict[str, Any]:
    """It was fitted without ⟨u⟩, and so labels without it."""
    classes, values, mixture, count = old["classes"], dict(old["settings"]), old["mixture"], len(old["owners"])
    if values.get("preset", "default") in ("default", "texture") and values.get("max_iterations") == _OLD_LIMIT:
        del values["max_iterations"]
    settings, measured = Settings(**values), {} if mixture is None else mixture["measured"]
    smoothing = Smoothing(int(measured.get("blur_steps", 0)), measured.get("strength", 0.0))
    if settings.preset == "default":  # its strength was 3(1 + 1/excess)
        smoothing = replace(smoothing, temperature=temperature_for(3 / max(smoothing.strength - 3, 1e-9)))
    return {
        "settings": values,
        "n_channels": old["n_channels"],
        "classes": classes,
        "mixture": {
            "means": [[]] * count if mixture is None else mixture["means"],
            "covariances": [[]] * count if mixture is None else mixture["covariances"],
            "weights": old["weights"],
            "owners": old["owners"],
            "shrinkage": 1 - measured.get("individuality", 0.0),
        },
        "features": None if mixture is None else _features(mixture, settings.preset, count),
        "smoothing": to_plain(smoothing.scaled(settings.effective_smoothness)),
    }


def _features(mixture: dict[str, Any], preset: str, count: int) -> dict[str, Any]:
    """The fields of every feature set, of which the named one takes its own."""
    measured = mixture["measured"]
    bands = range(sum(name.startswith("black_") for name in measured))
    has_places = "region_0_size" in measured
    return {
        "name": _FEATURES.get(preset, "values"),
        "projection": mixture["projection"],
        "reach": measured.get("reach", 1),
        "shading": mixture["shading"],
        "fill": None,
        "exposure": {end: [measured[f"{end}_{band}"] for band in bands] for end in ("black", "white")},
        "pitch": measured.get("pitch", 1),
        "places": [[measured[f"region_{j}_{name}"] for name in _PLACE] for j in range(count)] if has_places else None,
    }
