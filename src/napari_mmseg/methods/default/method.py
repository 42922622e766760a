"""The pipeline of `default`: prepare the image, descend once, and refine the result.

The preparation sees no classes. The descent is the only fit, and every iteration of it is yielded. A refinement starts
from the classes that the descent found. It may add a class or move borders, but it never fits the image afresh.
`MixtureMethod` then labels the whole image.
"""

import numpy as np

from napari_mmseg.core.image import Raster
from napari_mmseg.core.model import Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import Hierarchy
from napari_mmseg.corrections.base import corrected_survey
from napari_mmseg.corrections.registry import CORRECTIONS
from napari_mmseg.corrections.survey import Survey
from napari_mmseg.features.grid_features import GridFeatures
from napari_mmseg.features.values import Values
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.adaptation import adapt_lighting
from napari_mmseg.methods.default.borders import place_borders
from napari_mmseg.methods.default.channels import weigh_channels
from napari_mmseg.methods.default.count import choose_count, reach_given_count
from napari_mmseg.methods.default.descent import run_descent
from napari_mmseg.methods.default.preparation import Request, correction_step, leave_out_artefacts, measure_noise
from napari_mmseg.methods.default.rare import add_rare_classes
from napari_mmseg.methods.default.spread import split_by_spread
from napari_mmseg.methods.descent import DESCENDING
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.hierarchy import hierarchy_of
from napari_mmseg.methods.log import Log
from napari_mmseg.methods.mixture import MixtureMethod
from napari_mmseg.methods.steps import Step

LEAVE_OUT = Step("leaving out artefacts", leave_out_artefacts)
MEASURE_NOISE = Step("measuring the noise", measure_noise)
DESCEND = Step(DESCENDING, run_descent)
CHOOSE_COUNT = Step("choosing the count", choose_count)
REFINEMENTS = [
    Step("looking for a difference in spread", split_by_spread),
    Step("looking for rare classes", add_rare_classes),
    Step("reaching the given count", reach_given_count),
    Step("placing the borders", place_borders),
]


class Default(MixtureMethod):
    objective_name = "score"  # This is minus the criterion, since the paper's lower bound cannot compare counts.

    def search(self, raster: Raster, settings: Settings, log: Log) -> Stage[tuple[Fit, Hierarchy]]:
        specimen = yield from LEAVE_OUT.run(Request(raster, settings, log), log)
        prepared = yield from MEASURE_NOISE.run(specimen, log)
        for correction in CORRECTIONS:
            prepared = yield from correction_step(correction).run(prepared, log)
        descent = yield from DESCEND.run(prepared, log)
        solution = yield from CHOOSE_COUNT.run(descent, log)
        for refinement in REFINEMENTS:
            solution = yield from refinement.run(solution, log)
        found = settings.n_classes or solution.fit.mixture.n_classes
        return solution.fit, hierarchy_of(descent.fit, descent.levels, found)

    def floor(self, survey: Survey, features: GridFeatures) -> np.ndarray:
        assert isinstance(features, Values)
        projection, floor = weigh_channels(corrected_survey(survey, features.corrections))
        to_features = features.projection.matrix @ projection.inverse()
        return to_features @ floor @ to_features.T + 1e-6 * np.eye(len(to_features))

    def adapt(self, raster: Raster, model: Model) -> Stage[Model]:
        return adapt_lighting(raster, model)
