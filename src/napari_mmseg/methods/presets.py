"""The list of presets, in the order in which the window and the command line offer them."""

from pkgutil import resolve_name

from napari_mmseg.core.presets import COMMON_SETTINGS, DESCENT_SETTINGS, WEIGHT_SETTINGS, Preset, register
from napari_mmseg.methods.default.method import Default
from napari_mmseg.methods.harmony import Harmony
from napari_mmseg.methods.paper import PaperOnPixels, PaperOnSuperpixels
from napari_mmseg.methods.photo.method import Photo
from napari_mmseg.methods.texture.method import Textures

_SUPERPIXEL_MEMORY = (48, 2)
_GENERAL, _PUBLISHED = "For most images", "Published methods"

_DEFAULT = Preset(
    name="default",
    title="Brightness and colour",
    group=_GENERAL,
    description="Classes by brightness and colour, as many as are found.",
    method=Default(),
    settings=(*DESCENT_SETTINGS, "seed", "exclude_artefacts", "correct_shading"),
    memory=(16, 8),
    works_in_tiles=True,
    suggestion_rank=0,
)
_TEXTURE = Preset(
    name="texture",
    title="Texture",
    group=_GENERAL,
    description="Classes that differ in pattern, as many as are found.",
    method=Textures(),
    settings=(*DESCENT_SETTINGS, "texture_scale"),
    memory=(300, 8),
    defaults={"max_classes": 20},
)
_PHOTO = Preset(
    name="photo",
    title="Regions of a photograph",
    group=_GENERAL,
    description="The regions of a photograph.",
    method=Photo(),
    settings=("n_classes", "seed"),
    memory=_SUPERPIXEL_MEMORY,
    finds_classes=False,
)
_MM_PAPER = Preset(
    name="mm-paper",
    title="MM mixture, as published",
    group=_PUBLISHED,
    description="The MM mixture as published, on pixels.",
    method=PaperOnPixels(),
    settings=(*WEIGHT_SETTINGS, "seed"),
    memory=(32, 16),
    defaults={"max_classes": 7, "max_iterations": 300},
)
_MM_PAPER_SUPERPIXELS = Preset(
    name="mm-paper-superpixels",
    title="MM mixture on superpixels",
    group=_PUBLISHED,
    description="The MM mixture as published, on the superpixels of a photograph.",
    method=PaperOnSuperpixels(),
    settings=(*WEIGHT_SETTINGS, "seed", "n_superpixels"),
    memory=_SUPERPIXEL_MEMORY,
    defaults={"max_classes": 15, "max_iterations": 30},  # as in the paper; more iterations make π flat
)
_BYY = Preset(
    name="byy",
    title="BYY harmony learning",
    group=_PUBLISHED,
    description="Bayesian Ying-Yang harmony learning, on the superpixels of a photograph.",
    method=Harmony(),
    settings=(*COMMON_SETTINGS, "seed", "n_superpixels"),
    memory=_SUPERPIXEL_MEMORY,
    defaults={"max_classes": 20, "max_iterations": 500, "n_superpixels": 600},
)


def register_suggestion(reference: str) -> None:
    """Register the record that "module:NAME" names in the package `methods.suggestions`."""
    register(resolve_name(f"napari_mmseg.methods.suggestions.{reference}"))


register(_DEFAULT)
register(_TEXTURE)
register(_PHOTO)
register(_MM_PAPER)
register(_MM_PAPER_SUPERPIXELS)
register(_BYY)
register_suggestion("shades:DARK_OBJECTS")
register_suggestion("shades:BRIGHT_OBJECTS")
register_suggestion("shades:SHADES")
register_suggestion("local_contrast:LOCAL_CONTRAST")
register_suggestion("lines:DARK_LINES")
register_suggestion("lines:BRIGHT_LINES")
register_suggestion("textures:ROUGHNESS")
register_suggestion("textures:PATTERNS")
register_suggestion("colour:COLOUR")
