"""The feature sets that a saved model can name."""

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.features.bank import Intensities
from napari_mmseg.features.colour import Colour
from napari_mmseg.features.cued import Cued
from napari_mmseg.features.deep import Deep
from napari_mmseg.features.filters import Filters
from napari_mmseg.features.texture import Texture
from napari_mmseg.features.values import Values
from napari_mmseg.features.windows import Windows

FEATURE_SETS: dict[str, type[FeatureSet]] = {
    kind.name: kind for kind in (Values, Texture, Cued, Colour, Windows, Intensities, Filters, Deep)
}
