"""Segment an image into its classes, with no training, threshold or class count to give."""

from napari_mmseg.api import iterate, load_model, segment, suggest
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import State

__all__ = ["Model", "Settings", "State", "iterate", "load_model", "segment", "suggest"]
