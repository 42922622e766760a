"""What a figure or an export takes from the work on an image."""

import numpy as np

from napari_mmseg.batch.exporting import object_groups
from napari_mmseg.core.state import Steps
from napari_mmseg.document.layers import Origin
from napari_mmseg.document.recipes import file_names
from napari_mmseg.document.result import Result
from napari_mmseg.document.work import ImageWork
from napari_mmseg.exports.figure import class_groups
from napari_mmseg.exports.groups import Group
from napari_mmseg.exports.picture import Picture
from napari_mmseg.files.calibration import Calibration


def export_calibration(result: Result) -> Calibration:
    """Return the file's own calibration if its axes fit the labels, since other programs follow the file."""
    origin, ours = result.source.layer.origin, Calibration.of_state(result.state)
    return origin.calibration if isinstance(origin, Origin) and len(origin.calibration.axes) == len(ours.axes) else ours


def axes_of(result: Result) -> str:
    return export_calibration(result).axes


def picture_of(result: Result) -> Picture:
    """Return all the channels of the image, whether or not they were segmented."""
    whole, axes, spacing = result.source.whole or result.source, axes_of(result), result.state.image.spacing
    axis, data = whole.axes["channel_axis"], whole.image()
    channels = [data] if axis is None else list(np.moveaxis(data, axis, 0))
    is_rgb = whole.channel_names == ("red", "green", "blue") and whole.layer.rgb
    names = file_names(whole) if isinstance(whole.layer.origin, Origin) else whole.channel_names
    return Picture(channels, names, is_rgb, axes, (spacing[axes.index("Y")], spacing[axes.index("X")]), whole.unit)


def group_steps(own: ImageWork) -> Steps[list[Group]]:
    """Return the objects as they are exported or, if the user has asked for none, the classes."""
    result = own.painted()
    if not own.objects.is_wanted:
        return class_groups(result.state)
    measured = yield from own.objects.measuring(result)
    options = own.objects.options_for(result)
    name = "objects" if own.objects.imported is not None else options.in_words(result.state.model)
    return object_groups(name, options, measured, axes_of(result), result.state.image.time_axis)
