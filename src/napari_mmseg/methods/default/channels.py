"""From channels to features, so that a channel counts by the structure that it shows, whatever its unit.

F is the number of features.
"""

import numpy as np

from napari_mmseg.core.limits import MAX_FEATURES
from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.core.projection import Projection, project
from napari_mmseg.core.sites.noise import covariance, noise_covariance
from napari_mmseg.corrections.survey import Survey

_MAJOR_AXES = 4  # This many leading axes are kept however little structure they show, unless it is only JPEG error.
_MINOR = 0.01  # Further axes are dropped if they hold less than this share of the variance that is not noise.
_LEAST_NOISE = 0.003  # as a share of an axis's own variance, so that no clean axis outweighs all the others
_COLOUR_NOISE = 0.5  # the least noise of a colour axis, as a share of that of the noisiest
_BLOCK_ERROR = 5 * 12**0.5  # five grey levels, in standard deviations of rounding
_LEAST_VARIANCE = 1e-6


def weigh_channels(survey: Survey) -> tuple[Projection, np.ndarray]:
    """Return the projection on the features, and the (F, F) covariance below which no class can shrink.

    The features have equal noise, are ordered by their variance, and have a total variance of 1.
    """
    axes, grid = survey.principal_axes.leading(MAX_FEATURES), survey.grid
    components = project(survey.sample.image.channels, axes, grid)
    total, noise = covariance(components, grid.n_sites), noise_covariance(grid, components)
    if not total.any():
        return axes, _LEAST_VARIANCE * np.eye(len(total))
    structure = np.maximum(np.diag(total - noise), 0)
    is_kept = (structure > _MINOR * structure.sum()) | (np.arange(len(total)) < _MAJOR_AXES)
    # JPEG leaves whole blocks a few levels off in hue. An axis on which no pixel strays further than that is dropped.
    block_errors = _BLOCK_ERROR * np.linalg.norm(axes.matrix * survey.rounding, axis=1)
    is_kept[1:] &= np.abs(components[1:]).max(axis=1) > np.minimum(block_errors, np.sqrt(total[0, 0]) * 0.5)[1:]
    kept = np.flatnonzero(is_kept)
    total, noise = total[np.ix_(kept, kept)], noise[np.ix_(kept, kept)]

    unseen = _unseen_colour_noise(noise) if len(survey.points) == 3 else np.zeros_like(noise)
    whitening = whitening_of(noise + unseen + _LEAST_NOISE * total + _LEAST_VARIANCE**2 * np.eye(len(kept)))
    variances, rotation = np.linalg.eigh(whitening @ total @ whitening.T)
    to_features = rotation.T[::-1] @ whitening / np.sqrt(variances.sum())
    # An eigenvector's sign is arbitrary. Each feature is made to rise with the brightness.
    to_features *= np.where(to_features @ total[:, 0] < 0, -1, 1)[:, None]
    matrix = to_features @ axes.matrix[kept]
    rounding = matrix * survey.rounding
    floor = to_features @ unseen @ to_features.T + rounding @ rounding.T + _LEAST_VARIANCE * np.eye(len(kept))
    return Projection(axes.offset, matrix), floor


def _unseen_colour_noise(noise: np.ndarray) -> np.ndarray:
    """Return the noise to add to a colour picture's principal axes.

    Demosaicing and JPEG smooth the noise of the hue into blotches, which neighbouring pixels do not reveal. Without
    this noise, the blotches of a nearly grey picture would pass for clean classes.
    """
    variances, axes = np.linalg.eigh(noise)
    missing = np.maximum(_COLOUR_NOISE * variances.max() - variances, 0)
    return axes * missing @ axes.T
