"""The region adjacency graph of a label image."""

from dataclasses import dataclass

import numpy as np
import scipy


@dataclass(frozen=True, eq=False)
class Borders:
    """The borders between touching regions. Each is made of contacts, which are pairs of adjacent pixels."""

    ends: np.ndarray  # (borders, 2) the two regions, the lower first
    lengths: np.ndarray  # (borders,) in contacts
    pixels: np.ndarray  # (2, contacts) flat indices, in the order of the ends
    owners: np.ndarray  # (contacts,) the border that each contact belongs to

    def mean(self, per_contact: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, per_contact, len(self.ends)) / self.lengths


def find_borders(regions: np.ndarray, inside: np.ndarray | None = None) -> Borders:
    """Find the borders between regions that are numbered from 0. Both pixels of a contact must be `inside`."""
    found = []
    for axis in range(regions.ndim):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        differs = np.zeros(regions.shape, bool)
        np.not_equal(regions[before], regions[after], out=differs[before])
        if inside is not None:
            differs[before] &= inside[before] & inside[after]
        first = np.flatnonzero(differs)
        found.append([first, first + int(np.prod(regions.shape[axis + 1 :]))])
    pixels = np.hstack(found)
    sides = regions.ravel()[pixels].astype(np.int64)
    width = sides.max(initial=0) + 1
    keys, owners, lengths = np.unique(
        sides.min(axis=0) * width + sides.max(axis=0), return_inverse=True, return_counts=True
    )
    pixels = np.where(sides[0] < sides[1], pixels, pixels[::-1])
    return Borders(np.stack(np.divmod(keys, width), axis=1), lengths.astype(float), pixels, owners)


def border_map(borders: Borders, strengths: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Draw each border's strength on the pixels at both of its sides, as float32. The strongest border wins."""
    drawn = np.zeros(shape, np.float32)
    for side in borders.pixels:
        np.maximum.at(drawn.ravel(), side, strengths[borders.owners].astype(np.float32))
    return drawn


def connected_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """Number the connected components, from 0, of a graph that has `count` nodes and these pairs as its edges."""
    return scipy.sparse.csgraph.connected_components(
        scipy.sparse.csr_matrix((np.ones(len(pairs)), pairs.T), (count, count)), directed=False
    )[1]
