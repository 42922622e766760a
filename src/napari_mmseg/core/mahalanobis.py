"""Distances in standard deviations. F features."""

import numpy as np


def whitening_of(covariances: np.ndarray) -> np.ndarray:
    """Lower triangular (..., F, F) matrices that turn these covariances into the identity."""
    return np.linalg.inv(np.linalg.cholesky(covariances))


def squared_lengths(ways: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Of (..., F) vectors, each under its own (..., F, F) covariance."""
    return (ways * np.linalg.solve(covariances, ways[..., None])[..., 0]).sum(axis=-1)
