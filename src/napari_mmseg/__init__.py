"""Segment an image into its classes, with no training, threshold or class count to give."""

from napari_mmseg.api import iterate, segment
from napari_mmseg.model import Model, load_model
from napari_mmseg.settings import Settings
from napari_mmseg.state import State

__all__ = ["Model", "Settings", "State", "iterate", "load_model", "segment"]
