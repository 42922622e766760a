"""Mahalanobis distances between vectors of F features."""

import numpy as np


def whitening_of(covariances: np.ndarray) -> np.ndarray:
    """Return lower triangular (..., F, F) matrices that turn these covariances into the identity."""
    return np.linalg.inv(np.linalg.cholesky(covariances))


def squared_lengths(vectors: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return the squared Mahalanobis length of (..., F) vectors, each under its own (..., F, F) covariance."""
    return (vectors * np.linalg.solve(covariances, vectors[..., None])[..., 0]).sum(axis=-1)
