"""Each pixel of a photograph as one of a few colours and one of a few textures, learned from that photograph."""

from dataclasses import dataclass

import numpy as np
import scipy

from napari_mmseg.core.kmeans import kmeans, nearest

N_WORDS = 32
_SAMPLE = 2000
_CHROMA_GAIN = 2  # shadows change lightness within an object far more than they change its colour
_COLOUR_BLUR = 0.6
_LIKE_COLOUR = 6.0  # ΔE within which two colours share their counts
_TEXTURE_SCALES = ((0.7, 1.0), (2.0, 2.5))  # σ, and the gain that evens out the responses
_FAINT = 0.15  # a filter response, in L*, that is no texture


@dataclass(frozen=True, eq=False)
class Words:
    of_pixels: np.ndarray  # (Y, X)
    sharing: np.ndarray  # (N_WORDS, N_WORDS) how a pixel's count is spread over the words; each row sums to 1

    def counts(self, groups: np.ndarray, n_groups: int, inside: np.ndarray) -> np.ndarray:
        """(n_groups, N_WORDS): how many of each group's pixels inside have each word."""
        counts = np.bincount((groups * N_WORDS + self.of_pixels)[inside], minlength=n_groups * N_WORDS)
        return counts.reshape(n_groups, N_WORDS).astype(float)


def emphasised(colours: np.ndarray) -> np.ndarray:
    """(planes, Y, X) Lab, with more weight on colour than on lightness."""
    return np.concatenate([colours[:1], _CHROMA_GAIN * colours[1:]])


def colour_words(colours: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> Words:
    planes = scipy.ndimage.gaussian_filter(emphasised(colours), _COLOUR_BLUR, axes=(1, 2))
    words, centres = _cluster(planes, inside, rng)
    sharing = np.eye(N_WORDS)
    distances = ((centres[:, None] - centres) ** 2).sum(axis=-1)
    sharing[: len(centres), : len(centres)] = np.exp(-distances / (2 * _LIKE_COLOUR**2))
    return Words(words, sharing / sharing.sum(axis=1, keepdims=True))


def texture_words(lightness: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> Words:
    words = _cluster(edge_energies(lightness), _halved(inside.astype(np.float32)) > 0, rng)[0]
    return Words(words.repeat(2, 0).repeat(2, 1)[: inside.shape[0], : inside.shape[1]], np.eye(N_WORDS))


def edge_energies(lightness: np.ndarray) -> np.ndarray:
    """At half size: the log of the local edge strength in four directions at two scales, and of the finest grain."""
    responses = [lightness - scipy.ndimage.gaussian_filter(lightness, 1)]
    for sigma, gain in _TEXTURE_SCALES:
        down, across = slopes(gain * scipy.ndimage.gaussian_filter(lightness, sigma))
        responses += [down, across, (down + across) * 0.5**0.5, (down - across) * 0.5**0.5]
    energies = np.array([_halved(np.abs(response)) for response in responses])
    return np.log(scipy.ndimage.gaussian_filter(energies, 1, axes=(1, 2)) + _FAINT)


def slopes(planes: np.ndarray) -> list[np.ndarray]:
    """Central differences along the last two axes."""
    return [scipy.ndimage.correlate1d(planes, [-0.5, 0, 0.5], axis) for axis in (-2, -1)]


def _halved(plane: np.ndarray) -> np.ndarray:
    even = np.pad(plane, [(0, size % 2) for size in plane.shape], mode="edge")
    rows = even[::2] + even[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) / 4


def _cluster(planes: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    points = np.ascontiguousarray(planes.reshape(len(planes), -1).T, np.float64)
    centres = kmeans(points[rng.choice(np.flatnonzero(inside), _SAMPLE)], N_WORDS, rng)
    return nearest(points, centres).reshape(inside.shape), centres
