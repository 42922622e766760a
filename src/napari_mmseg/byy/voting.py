"""Label each superpixel with one component of the mixture, and absorb the regions that are too small."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_mmseg.byy.harmony import log_joint, posterior, quadratic_terms
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.borders import connected_groups
from napari_mmseg.core.sites.canvas import PICTURE_PIXELS
from napari_mmseg.core.sites.superpixels import Superpixels, Tiling

_SMALLEST_REGION = 1000 / PICTURE_PIXELS  # of a frame's pixels inside the mask
_PIECE = 1 << 12


@dataclass(eq=False)
class Voting:
    """The pixels of each superpixel vote for the Gaussian that labels it."""

    superpixels: Superpixels
    features: list[np.ndarray]  # per frame, (F, pixels inside)
    mixture: Mixture
    keeps_all: bool  # no component may be left without a superpixel

    @cached_property
    def votes(self) -> np.ndarray:
        """The mean posterior of each component over each superpixel, as (K, sites)."""
        frames = zip(self.superpixels.tilings, self.features, strict=True)
        return np.hstack([tiling.sums(_posterior(rows, self.mixture)) / tiling.areas for tiling, rows in frames])

    @cached_property
    def winners(self) -> np.ndarray:
        """The component of each superpixel, counted from 0, after small regions have been absorbed."""
        firsts = np.split(self.votes.argmax(axis=0), self.superpixels.firsts[1:])
        winners = np.concatenate(list(map(_cleaned, self.superpixels.tilings, self.features, firsts)))
        return _keep_every_component(winners, self.votes) if self.keeps_all else winners

    def maps(self) -> Maps:
        """Return maps with one component per Gaussian."""
        painted = self.superpixels.painted
        return Maps(lambda: painted(self.winners + 1, np.uint8), posterior=lambda: painted(self.votes))


def regions_of(labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Number the connected groups of sites that share a label, from 0."""
    return connected_groups(pairs[labels[pairs[:, 0]] == labels[pairs[:, 1]]], len(labels))


def clean_up(labels: np.ndarray, pairs: np.ndarray, areas: np.ndarray, sums: np.ndarray, least: float) -> np.ndarray:
    """While the smallest region is under `least`, it takes the label of the neighbour with the nearest mean feature.

    `sums` is (F, sites).
    """
    regions = regions_of(labels, pairs)
    of_regions = np.empty(regions.max() + 1, int)
    of_regions[regions] = labels
    sizes, totals = np.bincount(regions, areas), np.array([np.bincount(regions, row) for row in sums]).T
    waiting = sizes.copy()
    while waiting[smallest := waiting.argmin()] < least:
        waiting[smallest] = np.inf
        ends = regions[pairs]
        neighbours = np.setdiff1d(ends[(ends == smallest).any(axis=1)], smallest)
        if len(neighbours):
            offsets = totals[neighbours] / sizes[neighbours, None] - totals[smallest] / sizes[smallest]
            host = neighbours[(offsets**2).sum(axis=1).argmin()]
            # Taking the host's label also joins it to every other neighbour that has that label.
            joined = np.append(neighbours[of_regions[neighbours] == of_regions[host]], smallest)
            regions[np.isin(regions, joined)] = host
            sizes[host], totals[host], waiting[joined] = sizes[joined].sum(), totals[joined].sum(axis=0), np.inf
            waiting[host] = sizes[host]
    return of_regions[regions]


def _cleaned(tiling: Tiling, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    least = _SMALLEST_REGION * tiling.areas.sum()
    return clean_up(labels, tiling.pairs, tiling.areas, tiling.sums(features), least)


def _keep_every_component(winners: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Give a component that won nothing the superpixel where it came closest, unless that empties another one."""
    for loser in np.setdiff1d(np.arange(len(votes)), winners):
        spare = np.bincount(winners)[winners] > 1
        if spare.any():
            winners[np.where(spare, votes[loser], -1).argmax()] = loser
    return winners


def _posterior(features: np.ndarray, mixture: Mixture) -> np.ndarray:
    pieces = (features[:, start : start + _PIECE] for start in range(0, features.shape[1], _PIECE))
    return np.hstack([posterior(log_joint(mixture, quadratic_terms(piece))) for piece in pieces])
