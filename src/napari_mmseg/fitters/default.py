"""Scientific images, with nothing to set."""

from napari_mmseg.fitters.mm_paper import apply, fit, resume

__all__ = ["apply", "fit", "resume"]
