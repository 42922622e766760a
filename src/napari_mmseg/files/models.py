"""A saved model: one versioned JSON file of numbers and text."""

import json
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.core.appearance import Appearance
from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.pixel_size import PixelSize
from napari_mmseg.core.settings import MAX_CLASSES, Settings
from napari_mmseg.corrections.base import Correction
from napari_mmseg.corrections.registry import CORRECTIONS
from napari_mmseg.features.bank import Bank
from napari_mmseg.features.registry import BANKS, FEATURE_SETS
from napari_mmseg.features.values import Values
from napari_mmseg.files import model_version_1, model_version_2
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.records import check_keys_like, from_plain, parse_json, to_plain
from napari_mmseg.learning.ensemble import Ensemble
from napari_mmseg.learning.pixel_classifier import PixelClassifier, Votes
from napari_mmseg.learning.threshold_splits import ThresholdSplit

FORMAT, VERSION = "napari-mmseg model", 3
_MAX_BYTES = 1 << 27


def write_model(model: Model, path: str | PathLike[str]) -> None:
    text = json.dumps(plain_model(model), allow_nan=False, indent=1)
    with atomic_path(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8", newline="\n")


def plain_model(model: Model) -> dict[str, Any]:
    """What a model file holds, as JSON values."""
    return {"format": FORMAT, "version": VERSION} | _plain(model)


def read_model(path: str | PathLike[str]) -> Model:
    if Path(path).stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is not a saved model: it is far too large.")
    try:
        stored = parse_json(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not a saved model, or it is damaged: {error}.") from None
    return model_from_plain(stored, path)


def model_from_plain(stored: Any, path: str | PathLike[str]) -> Model:
    """`path` names the file in errors."""
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved napari-mmseg model.")
    version = stored.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{path} has format version {version}, from a newer napari-mmseg. Upgrade to open it.")
    try:
        _require(version in (1, 2, VERSION), "its version is not valid")
        if version == 1:
            stored = model_version_1.migrated(stored)
        if version in (1, 2):
            stored = model_version_2.migrated(stored)
        model = _model(stored)
        if version == VERSION:
            check_keys_like(stored, plain_model(model) | {"settings": None})  # `Settings` checks its own keys.
        return model
    except KeyError as error:
        raise ValueError(f"The model {path} is damaged: it lacks {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"The model {path} is damaged: {str(error).rstrip('.')}.") from None


def _plain(model: Model) -> dict[str, Any]:
    # The thread count belongs to a machine, and does not change a result.
    stored = to_plain(model) | {"settings": model.settings.model_dump(exclude={"threads"})}
    if (features := model.features) is not None:
        stored["features"] = {"name": features.name} | stored["features"]
    if isinstance(features, Values):
        stored["features"]["corrections"] = [{"name": each.name} | to_plain(each) for each in features.corrections]
    if isinstance(features, PixelClassifier):
        stored["features"]["bank"]["name"] = features.bank.name
        stored["features"]["start"] = _plain(features.base_model)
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
    smoothing = from_plain(Smoothing, stored["smoothing"], lengths)
    appearance = from_plain(Appearance | None, stored.get("appearance"), {"C": n_channels})
    names = from_plain(tuple[str, ...], stored.get("channel_names", ()), {}, "channel name")
    _require(len(names) in (0, n_channels), "its channel names do not match")
    size = from_plain(PixelSize | None, stored.get("pixel_size"), {})
    settings = Settings(**stored["settings"])
    return Model(settings, n_channels, classes, mixture, features, smoothing, appearance, names, size)


def _features(stored: dict[str, Any], lengths: dict[str, int]) -> FeatureSet:
    if stored["name"] == PixelClassifier.name:
        return _pixel_classifier(stored, lengths)
    _require(stored["name"] in FEATURE_SETS, "its features are of an unknown kind")
    features = from_plain(FEATURE_SETS[stored["name"]], stored | {"corrections": []}, lengths)
    if isinstance(features, Values):
        return replace(features, corrections=tuple(_correction(each, lengths) for each in stored["corrections"]))
    return features


def _correction(stored: dict[str, Any], lengths: dict[str, int]) -> Correction:
    kinds = {kind.name: kind for kind in CORRECTIONS}
    _require(stored["name"] in kinds, "a correction is of an unknown kind")
    return from_plain(kinds[stored["name"]], stored, lengths)


def _pixel_classifier(stored: dict[str, Any], lengths: dict[str, int]) -> PixelClassifier:
    """Read what strokes taught, which includes a feature bank and a whole base model."""
    bank, base_model = _bank(stored["bank"], lengths), _model(stored["start"])
    # The mixture of a learnt model has class weights but no Gaussians, so its count of features F is 0.
    _require(base_model.n_channels == lengths["C"] and lengths["F"] == 0, "its parts do not match")
    _require(bank.n_features == lengths["B"], "its features do not match its channels")
    ensemble = from_plain(Ensemble, stored["classifier"], lengths)
    splits = from_plain(tuple[ThresholdSplit, ...], stored["peaks"], lengths | {"L": 2 * len(bank.colours)})
    votes = from_plain(Votes, stored["votes"], lengths, "votes")
    octaves = from_plain(int, stored.get("doublings", 0), {}, "smoothing")  # Older models have no pooling.
    return PixelClassifier(bank, ensemble, base_model, splits, votes, bool(stored["keeps_borders"]), octaves)


def _bank(stored: dict[str, Any], lengths: dict[str, int]) -> Bank:
    banks = {bank.name: bank for bank in BANKS.values()}
    _require(stored["name"] in banks, "its features are of an unknown kind")
    return from_plain(banks[stored["name"]], stored, lengths)


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
