"""Where the classes leave more than noise unexplained, let their means drift across the image."""

from dataclasses import replace

import numpy as np

from napari_mmseg.core.mahalanobis import whitening_of
from napari_mmseg.corrections.local_means import LocalMeans
from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.fitting import Fit
from napari_mmseg.methods.residual import class_means, covariance, residual_planes

_POINTS = 1 << 14


def follow_drift(fit: Fit, split: np.ndarray | None) -> Stage[Fit]:
    """A fit that goes on under local means. `split` has other flat labels for the first two components, if any."""
    mixture, values, labels = fit.mixture, fit.planes.values, fit.field.labels()
    first_means, first_covariances = mixture.means.copy(), mixture.covariances.copy()
    if split is not None:
        labels = np.where(
            labels > 2, labels, split if np.mean(split == labels, where=labels > 0) > 0.5 else (3 - split) % 3
        )
        labels = labels.astype(np.uint8)
    sizes = np.bincount(labels, minlength=len(mixture) + 1)[1:]
    means = np.where(sizes[:, None] > 10, class_means(values, labels, len(mixture)), mixture.means)
    pooled = covariance(residual_planes(values, labels, means), fit.grid.n_sites) + fit.floor
    weights = mixture.weights.copy()
    if split is not None:
        # Both move along the line between them, until it is halved where `split` divides the sites.
        way = means[1] - means[0]
        normal, sites = np.linalg.solve(pooled, way), fit.grid.subsample((labels == 1) | (labels == 2), _POINTS)
        places = normal @ (values[:, sites] - means[0, :, None]) / (normal @ way)
        first_means[:2] = means[:2] + way * (np.quantile(places, sizes[0] / sizes[:2].sum()) - 0.5)
        first_covariances[:2], weights[:2] = pooled, weights[:2].mean()
    local = LocalMeans(means, whitening_of(pooled), first_means, whitening_of(first_covariances))
    drifting = fit.with_features(replace(fit.template.feature_set(), local_means=local))
    tied = np.tile(pooled, (len(means), 1, 1))
    drifting.start(replace(mixture, means=means, covariances=tied, weights=weights, shrinkage=1.0), fit.field.smoothing)
    fit.log.event = "with local means" + ", by ratios" * (split is not None)
    drifting.sweep()
    yield drifting.state()
    return drifting
