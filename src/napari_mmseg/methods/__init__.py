"""The ways to fit an image. Each preset holds one."""

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.methods import presets  # noqa: F401 (importing the list registers the presets)
from napari_mmseg.methods.base import Method


def method_for(settings: Settings) -> Method:
    """Return the method of the preset that these settings name."""
    method = PRESETS[settings.preset].method
    assert isinstance(method, Method)
    return method
