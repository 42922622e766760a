"""A saved model: one versioned JSON file of numbers and text."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from napari_mmseg.features.shading import Shading
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.model import ClassTag, Mixture, Model, Projection
from napari_mmseg.settings import MAX_CLASSES, Settings

FORMAT, VERSION = "napari-mmseg model", 1
_MAX_BYTES = 1 << 27


def write_model(model: Model, path: str | PathLike[str]) -> None:
    # The thread count belongs to a machine, and does not change a result.
    settings = model.settings.model_dump(exclude={"threads"})
    stored = {"format": FORMAT, "version": VERSION} | vars(model) | {"settings": settings}
    text = json.dumps(stored, default=_plain, allow_nan=False, indent=1)
    with atomic_path(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


def read_model(path: str | PathLike[str]) -> Model:
    if Path(path).stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is not a saved model: it is far too large.")
    try:
        stored = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(f"{path} is not a saved model, or it is damaged: it is not valid JSON.") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved napari-mmseg model.")
    version = stored.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{path} has format version {version}, from a newer napari-mmseg. Upgrade to open it.")
    try:
        _require(version == VERSION, "its version is not valid")
        return _model(stored)
    except KeyError as error:
        raise ValueError(f"The model {path} is damaged: it lacks {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"The model {path} is damaged: {str(error).rstrip('.')}.") from None


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else vars(value)


def _model(stored: dict[str, Any]) -> Model:
    classes = tuple(ClassTag(**tag) for tag in stored["classes"])
    owners = _numbers(stored, "owners", None)
    weights = _numbers(stored, "weights", len(owners))
    n_channels = stored["n_channels"]
    _require(isinstance(n_channels, int) and n_channels > 0, "its channel count is not valid")
    _require(0 < len(owners) <= MAX_CLASSES and set(owners) == set(range(len(classes))), "its classes do not match")
    _require((weights >= 0).all() and weights.any(), "its weights are not valid")
    mixture = None if stored["mixture"] is None else _mixture(stored["mixture"], len(owners))
    return Model(Settings(**stored["settings"]), n_channels, classes, owners.astype(int), weights, mixture)


def _mixture(stored: dict[str, Any], n_components: int) -> Mixture:
    matrix = _numbers(stored["projection"], "matrix", None, None)
    n_features, n_planes = matrix.shape
    covariances = _numbers(stored, "covariances", n_components, n_features, n_features)
    _require((np.linalg.eigvalsh(covariances) > 0).all(), "a covariance is not positive")
    return Mixture(
        Projection(_numbers(stored["projection"], "offset", n_planes), matrix),
        _numbers(stored, "means", n_components, n_features),
        covariances,
        {name: float(_numbers(stored["measured"], name)) for name in stored["measured"]},
        None if stored["shading"] is None else _shading(stored["shading"], n_planes),
    )


def _shading(stored: dict[str, Any], n_planes: int) -> Shading:
    coefficients = _numbers(stored, "coefficients", *[len(stored["coefficients"])] * np.ndim(stored["coefficients"]))
    direction, pivot = (_numbers(stored, name, n_planes) for name in ("direction", "pivot"))
    return Shading(coefficients, direction, float(_numbers(stored, "gain")), pivot)


def _numbers(stored: dict[str, Any], name: str, *shape: int | None) -> np.ndarray:
    """Finite numbers of a shape in which None is any length."""
    array = np.array(stored[name], float)
    fits = array.ndim == len(shape) and all(want in (None, has) for want, has in zip(shape, array.shape, strict=True))
    _require(fits and array.size and np.isfinite(array).all(), f"its {name} are not valid")
    return array


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
