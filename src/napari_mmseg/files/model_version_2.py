"""A saved model of format version 2, rewritten as version 3."""

from typing import Any


def migrated(old: dict[str, Any]) -> dict[str, Any]:
    """Return the model with its flicker and shading as a list of corrections.

    A model of version 2 labels every pixel, and may have a class for artefacts. So it leaves none out.
    """
    features = old["features"]
    if features is not None and features["name"] == "values":
        corrections = [{"name": name} | features[name] for name in ("flicker", "shading") if features.get(name)]
        features = features | {"corrections": corrections}
    if features is not None and features["name"] == "taught":
        features = features | {"start": migrated(features["start"])}
    return old | {"settings": old["settings"] | {"exclude_artefacts": False}, "features": features}
