"""What a new step of an assay starts with, and the channels that it can choose from."""

import numpy as np

from napari_mmseg.analysis.frames_in_blocks import steps_of
from napari_mmseg.analysis.units import column_of, without_pixels
from napari_mmseg.cells.stains import STAIN_NAMES
from napari_mmseg.cells.steps import Cells, Channel, Positive, Ratio, Ring, Spots, Step
from napari_mmseg.cells.thresholds import suggested_threshold
from napari_mmseg.core.moments import channel_suffixes
from napari_mmseg.document.work import Work

_RING_WIDTH, _RING_GAP, _SPOT_DIAMETER = 3, 1, 5  # pixels


def channels_to_offer(work: Work) -> list[tuple[str, Channel]]:
    """Return each measured channel's text, and how a step names it. An only channel goes by its number."""
    source, stains = work.own.require_result().source, work.own.objects.assay.stains
    names = (source.whole or source).channel_names
    if len(names) == 1:
        return [("the image", 1)]
    headings = [
        *(suffix[1:] for suffix in channel_suffixes(len(names), names)),
        *(STAIN_NAMES[stains] if stains else ()),
    ]
    return [(name, name) for name in headings]


def default_step(kind: type[Step], work: Work, table: dict[str, list]) -> Step:
    """Return a step that goes on from the earlier ones. `table` has the objects as they have been measured."""
    result, assay = work.own.require_result(), work.own.objects.assay
    pixel = float(steps_of(result.state.image).min())
    if kind is Ring:
        return Ring(width=_short(_RING_WIDTH * pixel), gap=_short(_RING_GAP * pixel))
    if kind is Cells:
        return Cells(reach=_short(float(np.median(column_of(table, "diameter")[1] if table["object"] else pixel))))
    # The signal is the second stain, or else the first channel that the objects were not found in.
    channels = [channel for _, channel in channels_to_offer(work)]
    others = [each for each in channels if each not in result.source.channel_names]
    signal = channels[-1] if assay.stains else (others or channels)[0]
    if kind is Spots:
        return Spots(diameter=_short(_SPOT_DIAMETER * pixel), channel=signal)
    statistic = "net mean" if assay.subtract_background else "mean"
    mean, first = (statistic + (f" {each}" if isinstance(each, str) else "") for each in (signal, channels[0]))
    if kind is Ratio:
        regions = [step.name for step in assay.steps if isinstance(step, Ring | Cells)]
        return Ratio(mean, f"{regions[-1]} {mean}" if regions else first)
    columns = [
        step.name + " count" * isinstance(step, Spots) for step in assay.steps if isinstance(step, Ratio | Spots)
    ]
    heading, values = column_of(table, columns[-1] if columns else mean)
    return Positive(without_pixels(heading), suggested_threshold(values))


def _short(length: float) -> float:
    """Round up to three digits, since a ring that is a little short of three pixels is only two pixels wide."""
    unit = 10.0 ** (np.floor(np.log10(length)) - 2)
    return float(f"{np.ceil(length / unit - 1e-6) * unit:.3g}")
