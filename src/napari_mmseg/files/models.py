"""A saved model: one versioned JSON file of numbers and text."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.core.appearance import Appearance
from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.features.bank import Bank
from napari_mmseg.features.registry import FEATURE_SETS
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.model_version_1 import migrated
from napari_mmseg.files.records import from_plain, to_plain
from napari_mmseg.learning.classifier import Classifier
from napari_mmseg.learning.peaks import Peak
from napari_mmseg.learning.taught import Taught, Votes

FORMAT, VERSION = "napari-mmseg model", 2
_MAX_BYTES = 1 << 27


def write_model(model: Model, path: str | PathLike[str]) -> None:
    text = json.dumps(plain_model(model), allow_nan=False, indent=1)
    with atomic_path(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def plain_model(model: Model) -> dict[str, Any]:
    """What a model file holds, as JSON values."""
    return {"format": FORMAT, "version": VERSION} | _plain(model)


def read_model(path: str | PathLike[str]) -> Model:
    if Path(path).stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is not a saved model: it is far too large.")
    try:
        stored = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(f"{path} is not a saved model, or it is damaged: it is not valid JSON.") from None
    return model_from_plain(stored, path)


def model_from_plain(stored: Any, path: str | PathLike[str]) -> Model:
    """`path` names the file in errors."""
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved napari-mmseg model.")
    version = stored.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{path} has format version {version}, from a newer napari-mmseg. Upgrade to open it.")
    try:
        _require(version in (1, VERSION), "its version is not valid")
        return _model(migrated(stored) if version == 1 else stored)
    except KeyError as error:
        raise ValueError(f"The model {path} is damaged: it lacks {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"The model {path} is damaged: {str(error).rstrip('.')}.") from None


def _plain(model: Model) -> dict[str, Any]:
    # The thread count belongs to a machine, and does not change a result.
    stored = to_plain(model) | {"settings": model.settings.model_dump(exclude={"threads"})}
    if (features := model.features) is not None:
        stored["features"] = {"name": features.name} | stored["features"]
    if isinstance(features, Taught):
        stored["features"]["bank"]["name"], stored["features"]["start"] = features.bank.name, _plain(features.start)
    return stored


def _model(stored: dict[str, Any]) -> Model:
    classes = from_plain(tuple[ClassTag, ...], stored["classes"], {})
    n_channels = stored["n_channels"]
    _require(isinstance(n_channels, int) and n_channels > 0, "its channel count is not valid")
    lengths = {"C": n_channels, "J": len(stored["mixture"]["owners"])}
    mixture = from_plain(Mixture, stored["mixture"], lengths)
    is_matched = 0 < len(mixture) <= MAX_CLASSES and set(mixture.component_class) == set(range(len(classes)))
    _require(is_matched, "its classes do not match")
    _require((mixture.weights >= 0).all() and mixture.weights.any(), "its weights are not valid")
    _require((np.linalg.eigvalsh(mixture.covariances) > 0).all(), "a covariance is not positive")
    features = None if stored["features"] is None else _features(stored["features"], lengths)
    _require(not isinstance(features, Bank), "it lacks its classifier")
    smoothing = from_plain(Smoothing, stored["smoothing"], lengths)
    appearance = from_plain(Appearance | None, stored.get("appearance"), {"C": n_channels})
    names = from_plain(tuple[str, ...], stored.get("channel_names", ()), {}, "channel name")
    _require(len(names) in (0, n_channels), "its channel names do not match")
    return Model(Settings(**stored["settings"]), n_channels, classes, mixture, features, smoothing, appearance, names)


def _features(stored: dict[str, Any], lengths: dict[str, int]) -> FeatureSet:
    if stored["name"] == Taught.name:
        return _taught(stored, lengths)
    _require(stored["name"] in FEATURE_SETS, "its features are of an unknown kind")
    return from_plain(FEATURE_SETS[stored["name"]], stored, lengths)


def _taught(stored: dict[str, Any], lengths: dict[str, int]) -> Taught:
    """It holds a feature set and a model of its own."""
    bank, start = _features(stored["bank"], lengths), _model(stored["start"])
    _require(start.n_channels == lengths["C"] and lengths["F"] == 0, "its parts do not match")
    if not isinstance(bank, Bank) or bank.n_features != lengths["B"]:
        raise ValueError("its features do not match its channels")
    classifier = from_plain(Classifier, {"forest_share": Classifier.forest_share} | stored["classifier"], lengths)
    peaks = from_plain(tuple[Peak, ...], stored["peaks"], lengths | {"L": 2 * len(bank.colours)})
    votes = from_plain(Votes, stored["votes"], lengths, "votes")
    doublings = from_plain(int, stored.get("doublings", 0), {}, "smoothing")
    return Taught(bank, classifier, start, peaks, votes, bool(stored["keeps_borders"]), doublings)


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
