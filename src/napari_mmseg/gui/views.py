"""A state of a fit as pictures and a table, ready for the screen."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from napari.utils.colormaps import ensure_colormap

from napari_mmseg.analysis.classes import class_table, rim_shares
from napari_mmseg.analysis.frames import Frame, frame_of
from napari_mmseg.analysis.soft_maps import SoftMaps, sketched_labels
from napari_mmseg.core.image import Image
from napari_mmseg.core.model import Model
from napari_mmseg.core.moments import frame_moments
from napari_mmseg.core.regions import Region
from napari_mmseg.core.settings import MAX_CLASSES
from napari_mmseg.core.state import Progress, State
from napari_mmseg.document.marks import Painting
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.tiles import Tiles
from napari_mmseg.gui.kinds import STACKS
from napari_mmseg.scale.looking import look_at, within_memory
from napari_mmseg.scale.state import TiledState

WEIGHT_COLOURMAP = "viridis"
_DIMMED = 0.12  # the opacity of the other classes while some are highlighted
_SPARE_COLOURS = 8  # for new classes that are painted on the labels


@dataclass(frozen=True)
class Wishes:
    """What the user wants of a view."""

    highlighted: frozenset[int] = frozenset()  # class ids
    has_stacks: bool = False  # the posterior and π of each class, as layers


@dataclass(frozen=True, eq=False)
class View:
    """What is on screen. Parts that are not known, or not yet, are None."""

    source: LayerSource
    frame: Frame
    maps: SoftMaps | None = None
    is_whole: bool = False  # a map that it lacks is one that the preset lacks
    shading: np.ndarray | None = None
    progress: Progress | None = None
    excluded: np.ndarray | None = None  # true on the artefacts that were left out
    intensity: np.ndarray | None = None
    rim_shares: dict[int, float] = field(default_factory=dict)  # by class id. The background has the largest.
    is_of_tiles: bool = False  # Its maps are then of the part on screen alone, and come later than the rest.

    @property
    def lacks_posterior(self) -> bool:
        return self.maps is not None and self.maps.posterior is None


def view_of(source: LayerSource, state: State, wishes: Wishes, is_last: bool = True) -> View:
    """Slow, so for the worker's thread. The shading comes only with the last view of a run."""
    if isinstance(state, TiledState):
        return tiled_view(source, state, None)
    view = _with_maps(source, state, wishes, is_last)
    return _measured(view, state, view.frame.pictures["labels"])


def _with_maps(source: LayerSource, state: State, wishes: Wishes, is_last: bool) -> View:
    maps = SoftMaps.of(state if is_last else state.copy(), sketched=not is_last)
    frame = frame_of(state, maps, muted_ids(state.model, wishes.highlighted))
    planes = zip(STACKS, (maps.posterior, maps.local_weights), strict=True) if wishes.has_stacks else ()
    pictures = frame.pictures | {key: maps.per_class(values) for key, values in planes if values is not None}
    shading, image = state.shading if is_last else None, state.image
    return View(
        source, replace(frame, pictures=pictures), maps, is_last, shading, None, image.excluded, image.intensity
    )


def tiled_view(source: LayerSource, state: State, tiles: Tiles | None) -> View:
    table = (
        class_table(state, source.table_unit, source.channel_names, tiles.moments) if tiles and tiles.moments else None
    )
    frame = Frame(state.model, state.history, {"labels": tiles.levels} if tiles else {}, table)
    # Reading the rim of an image in tiles would take long, so the largest class stands in for the background.
    shares = dict(zip((tag.class_id for tag in state.model.classes), table["share"], strict=True)) if table else {}
    return View(source, frame, None, True, rim_shares=shares, is_of_tiles=True)


def region_view(result: Result, region: Region, wishes: Wishes) -> Iterator[Progress | View]:
    """Yield the progress, and then the view of one region of a result in tiles. Its table is that of the whole."""
    state = result.state
    assert isinstance(state, TiledState)
    region = within_memory(state, region)
    seen = yield from look_at(state, region)
    view, whole = (
        _with_maps(result.source.part(region), seen, wishes, True),
        tiled_view(result.source, state, result.tiles),
    )
    shares = whole.rim_shares or _rim_shares(seen.labels, seen.image, seen.model)
    yield replace(view, frame=replace(view.frame, table=whole.frame.table), rim_shares=shares, is_of_tiles=True)


def result_view(result: Result, edits: Painting, wishes: Wishes) -> View:
    """Slow. The labels and the table include the user's edits. The result must be in memory."""
    view, painted = view_of(result.source, result.state, wishes), result.painted(edits)
    return view if painted is result else _measured(view, painted.state, painted.state.labels)


def quick_view(result: Result, edits: Painting) -> View:
    """The labels alone, which the main thread can afford. They are coarse if the fine ones would take long."""
    if result.is_tiled:
        return tiled_view(result.source, result.state, result.tiles)
    state, labels = result.state, sketched_labels(result.state)
    if edits:
        labels = labels.copy()
        np.put(labels, *edits.as_labels(state.model).on(result.source))
    return labels_view(result.source, state, labels)


def labels_view(source: LayerSource, state: State, labels: np.ndarray) -> View:
    frame = Frame(state.model, state.history, {"labels": labels})
    return View(source, frame, rim_shares=_rim_shares(labels, state.image, state.model))


def muted_ids(model: Model, highlighted: Collection[int]) -> set[int]:
    class_ids = {tag.class_id for tag in model.classes}
    return class_ids - set(highlighted) if class_ids & set(highlighted) else set()


def class_colours(model: Model, hidden: Collection[int], highlighted: Collection[int]) -> list[str]:
    """Return the colour of each label as #rrggbbaa. A highlighted class is tinted even if it is hidden."""
    opacities = dict.fromkeys(muted_ids(model, highlighted), _DIMMED) | dict.fromkeys({*hidden} - {*highlighted}, 0.0)
    tags = model.classes + model.spare_tags(min(_SPARE_COLOURS, MAX_CLASSES - len(model.classes)))
    return [f"{tag.colour}{round(255 * opacities.get(tag.class_id, 1)):02x}" for tag in tags]


def top_weight(model: Model) -> float:
    """Return the end of the colour scale of ω. Classes with equal weights lie in its middle."""
    return max(min(2 / len(model.classes), 1), float(model.global_weights.max()))


def weight_colours(model: Model) -> list[str]:
    """Return the colour of each label's ω."""
    colours = ensure_colormap(WEIGHT_COLOURMAP).map(model.global_weights / top_weight(model))
    return ["#" + bytes((255 * colour[:3]).round().astype(np.uint8)).hex() for colour in colours]


def _measured(view: View, state: State, labels: np.ndarray) -> View:
    """Return the view with these labels, and with the table and the rim's shares that follow from them."""
    measured, names = view.source.measured(state)
    table = class_table(state, view.source.table_unit, names, frame_moments(labels, measured.image, state.n_classes))
    frame = replace(view.frame, pictures=view.frame.pictures | {"labels": labels}, table=table)
    return replace(view, frame=frame, rim_shares=_rim_shares(labels, state.image, view.frame.model))


def _rim_shares(labels: np.ndarray, image: Image, model: Model) -> dict[int, float]:
    """By class id."""
    if model.features is None or len(model.classes) < 2:  # Regions have no background, and nor has a single class.
        return {}
    shares = rim_shares(labels, image, len(model.classes)).tolist()
    return {tag.class_id: share for tag, share in zip(model.classes, shares, strict=False)}
