"""The regions of a photograph: watershed superpixels, merged by colour, texture and the borders between them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.history import History
from napari_mmseg.core.image import Image
from napari_mmseg.core.maps import Maps
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.model import ClassTag, Model
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.borders import border_map, find_borders
from napari_mmseg.core.sites.canvas import Canvas, as_frames, assembled, canvases
from napari_mmseg.core.state import Hierarchy, State
from napari_mmseg.methods.base import Method
from napari_mmseg.methods.photo.evidence import measure
from napari_mmseg.methods.photo.merging import merge_all
from napari_mmseg.methods.photo.tree import Tree, reconnected

_SHOWN_LEVELS = 12


class Photo(Method):
    def fit(self, image: Image, settings: Settings) -> Iterator[State]:
        n_frames, depth = as_frames(image.inside, image).shape[:2]
        if n_frames > 1 or depth > 1:
            raise ValueError(
                f"The preset photo takes one flat picture, not shape {image.shape}. If an axis holds colours, name it "
                "as channel_axis. For a volume or a time series, use default, byy or mm-paper-superpixels."
            )
        return _run(image, settings)

    def resume(self, start: State) -> Iterator[State]:
        return iter([replace(start, stop_reason="regions need no refining")])

    def apply(self, image: Image, model: Model) -> Iterator[State]:
        raise ValueError(
            "A photo model describes the regions of one image. For classes that carry over, use byy or default."
        )

    def split(self, state: State, component: int) -> State:
        raise ValueError("This region cannot be split: it is one of the finest that were found.")

    def part(self, state: State, members: np.ndarray) -> np.ndarray:
        """Divide the regions where the hierarchy first separates them, which undoes their last merge."""
        levels = state.hierarchy
        assert levels is not None
        cuts = (levels.level(count)[1].component_class[members] for count in range(2, levels.max_classes + 1))
        return next(groups == groups[0] for groups in cuts if np.ptp(groups))


def _run(image: Image, settings: Settings) -> Iterator[State]:
    (canvas,) = canvases(Exposure.of_image(image).levels(image), image, enlarge=True)
    tree = _grow_tree(canvas, image, settings.seed)
    labels = assembled([canvas], [(tree.regions + 1).astype(np.uint8)], image)  # a component per finest region
    maps = Maps.of_labels(labels, edge_strength=lambda: _border_probabilities(labels, tree))
    shares = np.bincount(labels[image.inside])[1:] / np.count_nonzero(image.inside)
    tags = ClassTag.of_ids(_class_ids(tree.merges, shares))
    finest = Model(settings, image.n_channels, tags, Mixture.of_weights(shares))
    # Each unlikely border that goes lowers the criterion, and each likely one raises it.
    criterion = np.append(0, np.cumsum(tree.odds))[::-1]
    wanted = min(settings.n_classes or tree.n_likely, tree.n_regions)
    hierarchy = Hierarchy(lambda count: (maps, finest.regrouped(tree.groups(count))), criterion, tree.n_likely)
    history = History("log-odds of the merges")
    for count in np.unique(np.geomspace(wanted, tree.n_regions, _SHOWN_LEVELS).round().astype(int))[::-1]:
        model = hierarchy.level(count)[1]
        history = history.recorded(-criterion[count - 1], model, activity="showing the merges")
        yield State(image, maps, model, history, _stop_reason(settings, wanted) if count == wanted else None, hierarchy)


def _class_ids(merges: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Give each finest region a class id, and so a colour. A merged group keeps that of its largest member.

    The regions that survive longest get the lowest ids, whose colours differ most.
    """
    largest, class_ids = np.arange(len(shares)), np.zeros(len(shares), int)
    for left, pair in zip(range(len(merges), 0, -1), merges, strict=True):
        loser, winner = sorted(largest[pair], key=lambda region: (shares[region], region))
        class_ids[loser], largest[largest == loser] = left, winner
    return class_ids


def _border_probabilities(labels: np.ndarray, tree: Tree) -> np.ndarray:
    """Draw each border with the probability that it is real, as judged by the merge that removes it."""
    borders = find_borders(labels, labels > 0)
    odds = tree.parting_odds()[*(borders.ends - 1).T]
    return border_map(borders, scipy.special.expit(odds), labels.shape)


def _grow_tree(canvas: Canvas, image: Image, seed: int) -> Tree:
    superpixels, graph = measure(canvas, seed)
    tree = Tree(superpixels[None], *merge_all(graph)).pruned()
    inside = as_frames(image.inside, image)[0][canvas.box]
    if canvas.is_resampled or not inside.all():
        return reconnected(replace(tree, regions=canvas.lifted(tree.regions)), inside)
    return tree


def _stop_reason(settings: Settings, count: int) -> str:
    if settings.n_classes is None:
        return "only likely borders are left"
    return "reached the given count" if count == settings.n_classes else "the picture has no more regions"
