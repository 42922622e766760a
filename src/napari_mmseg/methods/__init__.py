"""The ways to fit an image. Each preset names one."""

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.methods.base import Method
from napari_mmseg.methods.cues import OnCue, farthest, highest, lowest, outstanding
from napari_mmseg.methods.default.method import Default
from napari_mmseg.methods.harmony import Harmony
from napari_mmseg.methods.paper import PaperOnPixels, PaperOnSuperpixels
from napari_mmseg.methods.photo.method import Photo
from napari_mmseg.methods.texture.method import Textures

METHODS: dict[str, Method] = {
    "values": Default(),
    "texture": Textures(),
    "darkest shade": OnCue("root of brightness", 3, apart=lowest),
    "brightest shade": OnCue("root of brightness", 3, apart=highest),
    "shades": OnCue("shades", 4),
    "local contrast": OnCue("local contrast", 3, apart=farthest),
    "dark lines": OnCue("dark lines", 6, apart=outstanding),
    "bright lines": OnCue("bright lines", 6, apart=outstanding),
    "roughness": OnCue("roughness", 2),
    "patterns": OnCue("patterns", 3),
    "hues": OnCue("hues", 2),
    "photo": Photo(),
    "paper": PaperOnPixels(),
    "paper on superpixels": PaperOnSuperpixels(),
    "harmony": Harmony(),
}


def method_for(settings: Settings) -> Method:
    return METHODS[PRESETS[settings.preset].method]
