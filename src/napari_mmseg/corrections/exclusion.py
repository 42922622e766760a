"""Find what an image holds beside its specimen. Those pixels get the label 0, as if the user had masked them."""

from dataclasses import replace
from typing import TypeVar

from napari_mmseg.core.exclusion import Artefact, Exclusion
from napari_mmseg.core.image import Raster
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.overview import Overview
from napari_mmseg.corrections.marks import find_coloured_marks, find_ruled_marks
from napari_mmseg.corrections.padding import find_padding
from napari_mmseg.corrections.specks import find_specks

R = TypeVar("R", bound=Raster)

# Each finder sees the image without what the earlier ones found. Marks are looked for among the extreme values, so a
# brighter speck can hide one until the second look.
_FINDERS = (find_coloured_marks, find_padding, find_ruled_marks, find_specks, find_ruled_marks)


def without_artefacts(raster: R, overview: Overview, settings: Settings) -> tuple[R, Overview]:
    """Return the image and its overview with the artefacts masked out, if the settings ask for that."""
    if not settings.is_on("exclude_artefacts") or len(overview.image.spatial_axes) < 2:
        return raster, overview
    image, artefacts = overview.image, list[Artefact]()
    for find in _FINDERS:
        for artefact in find(image):
            rest = image.inside & ~artefact.mask
            if rest.any():
                image = replace(image, inside=rest)
                artefacts.append(artefact)
    if not artefacts:
        return raster, overview
    return raster.excluding(Exclusion(overview.lattice, tuple(artefacts))), replace(overview, image=image)
