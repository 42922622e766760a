"""The steps before the descent, which decide which pixels are fitted and on what scale."""

from dataclasses import dataclass, replace

import numpy as np

from napari_mmseg.core.image import Raster
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.overview import Overview, overview_of
from napari_mmseg.core.sites.sample import Sample
from napari_mmseg.corrections.base import Correction, corrected_survey
from napari_mmseg.corrections.exclusion import without_artefacts
from napari_mmseg.corrections.survey import Survey
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.log import Log
from napari_mmseg.methods.steps import UNCHANGED, Step


@dataclass(frozen=True, eq=False)
class Request:
    """What a run was given."""

    raster: Raster
    settings: Settings
    log: Log


@dataclass(frozen=True, eq=False)
class Specimen(Request):
    """A request whose image has its artefacts masked out."""

    overview: Overview


@dataclass(frozen=True, eq=False)
class Prepared:
    """The specimen with the corrections that have been chosen so far."""

    specimen: Specimen
    sample: Sample  # with the image's own values, as the features expect them
    corrections: tuple[Correction, ...]
    survey: Survey  # with the corrected values


def leave_out_artefacts(request: Request) -> Stage[tuple[Specimen, str]]:
    whole = yield from overview_of(request.raster, request.settings.threads)
    raster, overview = without_artefacts(request.raster, whole, request.settings)
    outcome = UNCHANGED if request.settings.exclude_artefacts else "switched off"
    if raster is not request.raster and raster.exclusion is not None:
        share = 1 - np.count_nonzero(overview.image.inside) / np.count_nonzero(whole.image.inside)
        outcome = f"{raster.exclusion.description}, {share:.2%} of the pixels"
    return Specimen(raster, request.settings, request.log, overview), outcome


def measure_noise(specimen: Specimen) -> Stage[tuple[Prepared, str]]:
    """Draw the sample, and find how far apart pixels must be for their noise to be independent."""
    yield from ()
    survey = Survey.of(specimen.raster, specimen.overview, specimen.settings.threads)
    outcome = "neighbours are adjacent" if survey.reach == 1 else f"neighbours are {survey.reach} pixels apart"
    return Prepared(specimen, survey.sample, (), survey), outcome


def correction_step(kind: type[Correction]) -> Step[Prepared, Prepared]:
    """Return the step that estimates one kind of correction, and adds it if the image needs it."""

    def add_correction(prepared: Prepared) -> Stage[tuple[Prepared, str]]:
        yield from ()
        if kind.is_lighting and not prepared.specimen.settings.correct_shading:
            return prepared, "switched off"
        correction = kind.estimate(prepared.survey)
        if correction is None:
            return prepared, UNCHANGED
        survey = corrected_survey(prepared.survey, [correction])
        return replace(prepared, corrections=(*prepared.corrections, correction), survey=survey), correction.describe()

    return Step(kind.activity, add_correction)
