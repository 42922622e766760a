"""Tracked objects as the contents of layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from napari.utils.colormaps import Colormap

from napari_mmseg.analysis.classes import measured_axes, named_axes
from napari_mmseg.analysis.tracks import N_COLOURS, track_colour
from napari_mmseg.analysis.units import heading_of
from napari_mmseg.document.result import Result
from napari_mmseg.gui.kinds import Content

_MOST_COLOURS = 2**16 - 2  # napari draws labels through a table of at most 16 bits.


def colours_by_track(table: Mapping[str, Any]) -> list[str] | None:
    """Return the colour of each object's track by the object's number, if no number is used in two tracks."""
    if not len(table.get("parent track", ())) or max(table["object"]) > _MOST_COLOURS:
        return None
    tracks = np.ones(max(table["object"]) + 1, int)
    tracks[table["object"]] = table["track"]
    palette = [track_colour(track) for track in range(1, N_COLOURS + 1)]
    is_unique = np.array_equal(tracks[table["object"]], table["track"])
    return [palette[place] for place in (tracks[1:] - 1) % N_COLOURS] if is_unique else None


def tracks_content(table: Mapping[str, Any], result: Result) -> Content | None:
    """Return a Tracks layer's content. There is none without tracks, and napari needs time as the first axis."""
    source, image = result.source, result.state.with_axis_names(result.source.axis_names).image
    if not len(table.get("parent track", ())) or image.time_axis != 0:
        return None
    places = np.zeros((len(table["track"]), len(image.shape)))
    places[:, 0] = table["frame"]
    for axis, name in zip(measured_axes(image), named_axes(image), strict=True):
        places[:, axis] = np.divide(table[heading_of(name, source.table_unit)], image.spacing[axis])
    if channel_axis := source.placement.channel_axis:  # The layer has no channel axis in the first place.
        places = np.insert(places, channel_axis, 0, axis=1)
    data = np.column_stack([table["track"], places])[np.lexsort((table["frame"], table["track"]))]
    palette = Colormap([track_colour(track) for track in range(1, N_COLOURS + 1)], name="tracks", interpolation="zero")
    pairs = zip(table["track"], table["parent track"], strict=True)
    keywords = {
        "graph": {track: [parent] for track, parent in pairs if parent},
        "features": {"colour": ((data[:, 0] - 1) % N_COLOURS + 0.5) / N_COLOURS},
        "colormaps_dict": {"colour": palette},
        "color_by": "colour",
    }
    return Content(source, data, keywords=keywords)
