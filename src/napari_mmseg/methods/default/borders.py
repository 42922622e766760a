"""The last refinement, which keeps the classes and puts each border halfway between the values on its two sides.

The scale of values helps to decide which objects belong to a class. But an optical blur mixes the recorded values, so
on any other scale the halfway point of an edge is in the wrong place, and objects come out too large or too small.
So the fit goes on with the recorded values, from the means of its classes. An image whose classes leave only white
noise unexplained has sharp edges and even classes, so its fit stays as it is.
"""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.projection import Projection, project_points
from napari_mmseg.core.sites.noise import covariance
from napari_mmseg.corrections.local_means import LocalMeans
from napari_mmseg.corrections.scale import Scale
from napari_mmseg.corrections.soft_edges import measure_soft_edges
from napari_mmseg.features.values import Values
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.default.count import Solution
from napari_mmseg.methods.residual import class_means, residual_planes
from napari_mmseg.methods.steps import UNCHANGED
from napari_mmseg.mm.pooled import is_rare

_CLIPPING = 1.0  # of the local means' residuals, in gaps between classes


def place_borders(solution: Solution) -> Stage[tuple[Solution, str]]:
    """Drop the scale of values, if the image needs local means or has soft edges that pass through a third class.

    Classes that were split by their spread have no step between them, and are left alone.
    """
    fit, mixture = solution.fit, solution.fit.mixture
    if len(solution.level) == 1 or mixture.shrinkage < 1 or not fit.settings.effective_smoothness or fit.log.spare < 1:
        return solution, UNCHANGED
    scaled: Values = fit.template.feature_set()
    scale = next((each for each in scaled.corrections if isinstance(each, Scale)), None)
    linear = replace(scaled, corrections=tuple(each for each in scaled.corrections if each is not scale))
    unscaled = fit.with_features(linear)

    labels, values = fit.field.labels(), unscaled.planes.values
    means = class_means(values, labels, len(mixture))
    rare = is_rare(np.bincount(labels, minlength=len(mixture) + 1)[1:])
    means[rare] = _unscaled(mixture.means[rare], scaled.projection, scale)
    pooled = covariance(residual_planes(values, labels, means), fit.grid.n_sites) + fit.floor
    changes = []
    soft_edges = measure_soft_edges(unscaled.planes, labels, means)
    if soft_edges is not None:
        linear = replace(linear, soft_edges=soft_edges)
        changes.append("sharpened edges")
    # A white residual means that the classes do not drift.
    if not solution.level.assessment.is_white:
        first_whitening = whitening_of(mixture.covariances)
        linear = replace(
            linear,
            local_means=LocalMeans(means, whitening_of(pooled), mixture.means, first_whitening, _CLIPPING, scale),
        )
        changes.append("local means")
    if not changes:
        return solution, UNCHANGED

    placed = fit.with_features(linear)
    smoothing = replace(fit.field.smoothing, edge_scale=unscaled.edge_scale * fit.settings.smoothness**2)
    placed.start(replace(mixture, means=means, covariances=np.tile(pooled, (len(means), 1, 1))), smoothing)
    outcome = f"with {' and '.join(changes)}"
    fit.log.jump(outcome)
    yield from placed.settle(most_sweeps=1)
    return replace(solution, fit=placed), outcome


def _unscaled(means: np.ndarray, projection: Projection, scale: Scale | None) -> np.ndarray:
    """Return (J, F) means as they would be without the scale of values."""
    if scale is None:
        return means
    channels = projection.inverse() @ means.T + projection.offset[:, None]
    return project_points(scale.inverted(channels), projection).T
