"""The feature sets and feature banks, by the names that settings and saved models use for them."""

from napari_mmseg.core.feature_set import FeatureSet
from napari_mmseg.core.settings import BANK_DESCRIPTIONS
from napari_mmseg.features.bank import Bank
from napari_mmseg.features.colour import Colour
from napari_mmseg.features.cued import Cued
from napari_mmseg.features.deep import Deep
from napari_mmseg.features.filters import Filters
from napari_mmseg.features.intensities import Intensities
from napari_mmseg.features.texture import Texture
from napari_mmseg.features.values import Values
from napari_mmseg.features.windows import Windows

# A method fits its classes on one of these feature sets. The keys are the names in saved models.
FEATURE_SETS: dict[str, type[FeatureSet]] = {kind.name: kind for kind in (Values, Texture, Cued, Colour, Windows)}
# Strokes learn from one of these banks. The keys are the values of the setting `features`.
BANKS: dict[str, type[Bank]] = {}


def register_bank(bank: type[Bank]) -> None:
    """Make a bank known to the setting `features`, and so to the window and the command line, and to saved models."""
    BANKS[bank.setting_name()] = bank
    BANK_DESCRIPTIONS[bank.setting_name()] = bank.description


register_bank(Intensities)
register_bank(Filters)
register_bank(Deep)
