"""The pipeline's last step: each connected region gets a label of its own.

The model then has a component per region, which copies its Gaussian, takes a share of its weight and records its
place. The density is unchanged, and on another image a region takes the id of the likest stored one.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_mmseg.byy.voting import VotedMaps, regions_of
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.settings import MAX_CLASSES


@dataclass(eq=False)
class RegionMaps(Maps):
    voted: VotedMaps
    parents: np.ndarray  # (J,) each component's Gaussian
    places: np.ndarray  # (J, 4)

    @cached_property
    def seats(self) -> np.ndarray:
        """(K, sites): for each Gaussian, its component whose place is nearest to that of the site's region."""
        regions, places = _find_regions(self.voted)
        distances = ((self.places[:, None] - places) ** 2).sum(axis=-1)
        families = (np.flatnonzero(self.parents == parent) for parent in range(len(self.voted.votes)))
        return np.array([family[distances[family].argmin(axis=0)] for family in families])[:, regions]

    def compute_components(self) -> np.ndarray:
        winners = self.voted.winners
        return self.voted.superpixels.painted(self.seats[winners, np.arange(len(winners))] + 1, np.uint8)

    def posterior(self) -> np.ndarray:
        votes = np.zeros((len(self.parents), self.seats.shape[1]))
        np.put_along_axis(votes, self.seats, self.voted.votes, axis=0)
        return self.voted.superpixels.painted(votes)


def final_classes(voted: VotedMaps, model: Model, first_free_id: int) -> tuple[Maps, Model]:
    """A class per region. A time series keeps one set of classes, and so does a mask with too many islands.

    A Gaussian that wins no superpixel, such as one for edges, joins the class where most of its votes lie.
    """
    losers = np.setdiff1d(np.arange(len(model.mixture)), voted.winners)
    regions, places = _find_regions(voted)
    if len(voted.features) > 1 or len(places) + len(losers) > MAX_CLASSES:
        component_class = np.arange(len(model.mixture))
        component_class[losers] = _hosts(voted.winners, voted.votes[losers])
        return voted, model.reassigned(component_class)

    count, hosts = len(places), _hosts(regions, voted.votes[losers])
    parents = np.append(voted.winners[np.unique(regions, return_index=True)[1]], losers)
    component_class = np.append(np.arange(count), hosts)
    areas = places[component_class, -1] ** 2
    weights = model.mixture.weights[parents] * areas / np.bincount(parents, areas)[parents]
    tags = list(ClassTag.of_ids(range(first_free_id, first_free_id + count)))
    for parent in np.unique(voted.winners):  # its largest region keeps its colour
        tags[int((areas * (parents == parent)).argmax())] = model.classes[parent]
    mixture = replace(model.mixture.subset(parents), component_class=component_class, weights=weights)
    features = replace(model.feature_set(), places=places[component_class])
    final = replace(model, classes=tuple(tags), mixture=mixture, features=features)
    return RegionMaps(voted, parents, places[component_class]), final


def gaussians_of(model: Model) -> tuple[Mixture, np.ndarray]:
    """The mixture without the copies that regions make, and the (J,) index of each component's Gaussian in it."""
    mixture = model.mixture
    firsts = parents = np.arange(len(mixture))
    if model.feature_set().places is not None:
        firsts, parents = np.unique(mixture.means, axis=0, return_index=True, return_inverse=True)[1:]
    return replace(mixture.subset(firsts), weights=np.bincount(parents, mixture.weights)), parents


def _find_regions(voted: VotedMaps) -> tuple[np.ndarray, np.ndarray]:
    """Each site's region, and each region's place: its centre, and the square root of its share of the frame."""
    tilings = voted.superpixels.tilings
    regions = regions_of(voted.winners, voted.superpixels.pairs)
    shares = np.concatenate([tiling.areas / tiling.areas.sum() for tiling in tilings])
    totals = np.bincount(regions, shares)
    centres = [np.bincount(regions, shares * along) / totals for along in np.hstack([t.centres() for t in tilings])]
    return regions, np.column_stack([*centres, np.sqrt(totals)])


def _hosts(classes: np.ndarray, votes: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(classes, row).argmax() for row in votes], int)
