"""Many files in, a folder of results out."""

from napari_mmseg.batch.job import Job
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import load_recipe, save_recipe
from napari_mmseg.batch.run import Outcome, segment_files
from napari_mmseg.batch.selection import MaskStep, Objects, Range
from napari_mmseg.batch.spot_check import FolderSpotCheck

__all__ = [
    "FolderSpotCheck",
    "Job",
    "MaskStep",
    "Objects",
    "Outcome",
    "Range",
    "Recipe",
    "load_recipe",
    "save_recipe",
    "segment_files",
]
