"""The last step of the BYY pipeline, which gives each connected region a label of its own.

The model then has one component per region. That component copies the region's Gaussian, takes a share of its weight,
and records the region's place: its centre and size. The density is unchanged. On another image, a region takes the
label of the stored region with the same Gaussian and the nearest place.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from napari_mmseg.byy.voting import Voting, regions_of
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.settings import MAX_CLASSES


def region_maps(voting: Voting, parents: np.ndarray, places: np.ndarray) -> Maps:
    """Return maps with one component per stored region, given the (J,) Gaussians and (J, 4) places of those regions."""

    @cache
    def nearest_components() -> np.ndarray:
        """Return (K, sites): of each Gaussian's components, the one whose place is nearest to the site's region."""
        regions, found_places = _find_regions(voting)
        distances = ((places[:, None] - found_places) ** 2).sum(axis=-1)
        families = (np.flatnonzero(parents == parent) for parent in range(len(voting.votes)))
        return np.array([family[distances[family].argmin(axis=0)] for family in families])[:, regions]

    def components() -> np.ndarray:
        winners = voting.winners
        return voting.superpixels.painted(nearest_components()[winners, np.arange(len(winners))] + 1, np.uint8)

    def posterior() -> np.ndarray:
        votes = np.zeros((len(parents), voting.superpixels.count))
        np.put_along_axis(votes, nearest_components(), voting.votes, axis=0)
        return voting.superpixels.painted(votes)

    return Maps(components, posterior=posterior)


def final_classes(voting: Voting, model: Model, first_free_id: int) -> tuple[Maps, Model]:
    """Return the maps and the model with one class per region.

    A time-lapse, or an image with more regions than there are labels, keeps one class per Gaussian instead. A Gaussian
    that wins no superpixel, such as one that models edges, joins the class where most of its votes lie.
    """
    losers = np.setdiff1d(np.arange(len(model.mixture)), voting.winners)
    regions, places = _find_regions(voting)
    if len(voting.features) > 1 or len(places) + len(losers) > MAX_CLASSES:
        component_class = np.arange(len(model.mixture))
        component_class[losers] = _hosts(voting.winners, voting.votes[losers])
        return voting.maps(), model.reassigned(component_class)

    count, hosts = len(places), _hosts(regions, voting.votes[losers])
    parents = np.append(voting.winners[np.unique(regions, return_index=True)[1]], losers)
    component_class = np.append(np.arange(count), hosts)
    areas = places[component_class, -1] ** 2
    weights = model.mixture.weights[parents] * areas / np.bincount(parents, areas)[parents]
    tags = list(ClassTag.of_ids(range(first_free_id, first_free_id + count)))
    for parent in np.unique(voting.winners):  # its largest region keeps its colour
        tags[int((areas * (parents == parent)).argmax())] = model.classes[parent]
    mixture = replace(model.mixture.subset(parents), component_class=component_class, weights=weights)
    features = replace(model.feature_set(), places=places[component_class])
    final = replace(model, classes=tuple(tags), mixture=mixture, features=features)
    return region_maps(voting, parents, places[component_class]), final


def gaussians_of(model: Model) -> tuple[Mixture, np.ndarray]:
    """Return the mixture without the regions' copies, and the (J,) index of each component's Gaussian in it."""
    mixture = model.mixture
    firsts = parents = np.arange(len(mixture))
    if model.feature_set().places is not None:
        firsts, parents = np.unique(mixture.means, axis=0, return_index=True, return_inverse=True)[1:]
    return replace(mixture.subset(firsts), weights=np.bincount(parents, mixture.weights)), parents


def _find_regions(voting: Voting) -> tuple[np.ndarray, np.ndarray]:
    """Return each site's region, and each region's place: its centre, and the root of its share of the frame."""
    tilings = voting.superpixels.tilings
    regions = regions_of(voting.winners, voting.superpixels.pairs)
    shares = np.concatenate([tiling.areas / tiling.areas.sum() for tiling in tilings])
    totals = np.bincount(regions, shares)
    centres = [np.bincount(regions, shares * along) / totals for along in np.hstack([t.centres() for t in tilings])]
    return regions, np.column_stack([*centres, np.sqrt(totals)])


def _hosts(classes: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return, for each row of votes, the class of sites in which most of them lie."""
    return np.array([np.bincount(classes, row).argmax() for row in votes], int)
