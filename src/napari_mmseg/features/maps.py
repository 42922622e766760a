"""The features that a result was fitted on, as image-shaped maps to look at."""

import numpy as np

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.state import State
from napari_mmseg.features.colour import colour_maps
from napari_mmseg.features.words import edge_energies


def feature_maps(state: State) -> dict[str, np.ndarray]:
    """float32 maps by name, 0 outside the mask. There are none where the channels were fitted as they are."""
    if (features := state.fitted.features) is None:
        return colour_maps(state.image, Exposure.of_image(state.image), _grain)
    return features.maps(state.image, state.settings)


def has_maps(state: State) -> bool:
    return state.fitted.features is None or type(state.fitted.features).maps is not FeatureSet.maps


def _grain(colours: np.ndarray) -> dict[str, np.ndarray]:
    """What the regions of a photograph are told apart by, beside their colour."""
    energies = edge_energies(colours[0, 0])[:, None]
    anisotropy = energies[1:].reshape(-1, 4, *energies.shape[1:]).std(axis=1).mean(axis=0)
    return {"texture contrast": energies.mean(axis=0), "texture anisotropy": anisotropy}
