"""Nested regions, and how they are carried from the canvas to the image with every level still connected."""

from dataclasses import dataclass

import numpy as np
import scipy
import skimage

from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.sites.borders import Borders, connected_groups, find_borders

_SPECK = 1e-3  # of the pixels inside
_CERTAIN = 10.0  # log-odds, for a border that the mask draws
_UNDECIDED = 1e-6


@dataclass(frozen=True, eq=False)
class Tree:
    """A hierarchy of regions: the finest ones, and the order in which they merge."""

    regions: np.ndarray  # a map of the finest regions, from 0; its values outside the mask mean nothing
    merges: np.ndarray  # (regions − 1, 2) in order: the groups that hold these two regions are joined
    odds: np.ndarray  # (regions − 1,) the rising log-odds that the border which each merge removes is real

    @property
    def n_regions(self) -> int:
        return len(self.merges) + 1

    @property
    def n_likely(self) -> int:
        """The number of regions that are left when every remaining border is more likely real than not."""
        return 1 + int(np.count_nonzero(self.odds > 0))

    def groups(self, count: int) -> np.ndarray:
        """Return the group of each finest region at the level that has `count` groups."""
        return connected_groups(self.merges[: self.n_regions - count], self.n_regions)

    def pruned(self) -> "Tree":
        """Drop the finest levels, until the regions can be numbered in one byte."""
        done = max(0, self.n_regions - MAX_CLASSES)
        groups = connected_groups(self.merges[:done], self.n_regions)
        return Tree(groups[self.regions], groups[self.merges[done:]], self.odds[done:])

    def parting_odds(self) -> np.ndarray:
        """Return a (regions, regions) table of the log-odds of the merge that first joins two regions."""
        table, groups = np.full((self.n_regions, self.n_regions), -_CERTAIN), np.arange(self.n_regions)
        for (kept, joined), odds in zip(self.merges, self.odds, strict=True):
            first, second = np.flatnonzero(groups == groups[kept]), np.flatnonzero(groups == groups[joined])
            table[first[:, None], second] = table[second[:, None], first] = odds
            groups[second] = groups[kept]
        return table


def reconnected(tree: Tree, inside: np.ndarray) -> Tree:
    """Rebuild the tree on the connected pieces into which resampling or a mask has cut its regions.

    Pieces that touch merge when their regions did. Pieces that the mask keeps apart merge last. Tiny ones are an
    exception: they rejoin their regions before any likely border is removed.
    """
    pieces = skimage.measure.label((tree.regions + 1) * inside, connectivity=1) - 1
    sizes = np.bincount(pieces[inside])
    count, speck = len(sizes), _SPECK * sizes.sum()
    parents = np.empty(count, int)
    parents[pieces[inside]] = tree.regions[inside]
    is_main = _leaders(parents, sizes) == np.arange(count)
    borders = find_borders(pieces, inside)
    parting = np.clip(tree.parting_odds(), -_CERTAIN, _CERTAIN)

    is_stray = ~is_main & (sizes < speck)
    attachments = _attachments(borders, is_stray)
    # A stray piece joins the region that it is attached to. Otherwise it would link that region to its old one.
    parents = parents[_leaders(connected_groups(borders.ends[attachments], count), sizes - sizes.max() * is_stray)]
    touching = parting[*parents[borders.ends].T]
    touching[attachments] = -2 * _CERTAIN
    islands = connected_groups(borders.ends, count)
    others, mains = np.flatnonzero(~is_main), np.flatnonzero(is_main)
    on_speck = np.bincount(islands, sizes)[islands[others]] < speck
    # With more specks than labels, they cannot be regions of their own.
    fits = tree.n_likely + islands.max() <= MAX_CLASSES
    to_main = np.where(on_speck, _UNDECIDED if fits else -2 * _CERTAIN, 2 * _CERTAIN)
    between = mains[np.transpose(np.triu_indices(len(mains), 1))]
    apart = parting[*parents[between].T] + (3 * _CERTAIN if fits else 0)

    ends = np.concatenate([borders.ends, np.stack([others, _leaders(parents, is_main)[others]], axis=1), between])
    odds = np.concatenate([touching, to_main, apart])
    used = _lightest_forest(ends, odds, count)
    return Tree(pieces, ends[used], np.clip(odds[used], -_CERTAIN, _CERTAIN)).pruned()


def _leaders(groups: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return, for each element, the index of the highest-ranking element in its group."""
    leaders, rising = np.empty(groups.max() + 1, int), np.argsort(ranks, kind="stable")
    leaders[groups[rising]] = rising
    return leaders[groups]


def _attachments(borders: Borders, is_stray: np.ndarray) -> np.ndarray:
    """Choose the longest borders that attach each stray piece to one other piece, without joining two that are not
    strays.
    """
    nodes = np.where(is_stray, np.cumsum(is_stray), 0)
    return _lightest_forest(nodes[borders.ends], -borders.lengths, nodes.max() + 1)


def _lightest_forest(ends: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the links in a minimum spanning forest, lightest first."""
    order = np.argsort(weights, kind="stable")
    order = order[ends[order, 0] != ends[order, 1]]
    pairs, ranks = np.unique(np.sort(ends[order], axis=1) @ [count, 1], return_index=True)
    # Ranks from 1 stand in for the weights, since SciPy reads 0 as no link.
    spanning = scipy.sparse.csgraph.minimum_spanning_tree(
        scipy.sparse.csr_matrix((ranks + 1, np.divmod(pairs, count)), (count, count))
    )
    return order[np.sort(spanning.data).astype(int) - 1]
