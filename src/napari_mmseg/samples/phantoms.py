"""Stand-ins for the test images of the MM paper. Each function returns the image and its true labels."""

import numpy as np


def three_classes(decibels: float = 18, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Two half-planes under a disc, after the paper's figure 5."""
    rows, columns = np.indices((128, 128))
    truth = np.where(np.hypot(rows - 64, columns - 64) < 31, 2, columns >= 64)
    return _with_noise(np.array([60.0, 120.0, 180.0]), truth, decibels, np.random.default_rng(seed))


def mondrian(decibels: float = 20, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Rectangles in five greys, after the paper's figure 2."""
    rng = np.random.default_rng(seed)
    rows, columns = (np.searchsorted(np.arange(1, 5) * 38 + rng.integers(-9, 10, 4), np.arange(192)) for _ in "yx")
    truth = rng.permutation(np.arange(25) % 5).reshape(5, 5)[np.ix_(rows, columns)]
    return _with_noise(np.linspace(30, 230, 5), truth, decibels, rng)


def _with_noise(
    levels: np.ndarray, truth: np.ndarray, decibels: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """White noise at SNR = mean(signal²) / σ²."""
    clean = levels[truth]
    sigma = np.sqrt(np.mean(clean**2) / 10 ** (decibels / 10))
    return (clean + rng.normal(0, sigma, truth.shape)).astype(np.float32), (truth + 1).astype(np.uint8)
