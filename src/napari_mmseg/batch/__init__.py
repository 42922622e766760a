"""Many files in, a folder of results out."""

from napari_mmseg.batch.job import Job
from napari_mmseg.batch.run import Outcome, segment_files

__all__ = ["Job", "Outcome", "segment_files"]
