"""An image's channels, and the colours and contrast in which they are shown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ImageColor

from napari_mmseg.core.palette import CHANNEL_COLOURS
from napari_mmseg.exports.groups import Plane
from napari_mmseg.files.read import ImageFile

Read = Callable[[Any], np.ndarray]  # gives the same part of a plane from any channel

_CLIPPED = 0.1  # the percentage of a channel's pixels that its contrast leaves out at each end
_BLACK = "#000000"


@dataclass(frozen=True)
class Display:
    """How a figure shows one channel: values from `low` to `high` run through `colours`."""

    channel: int | str  # its name, or its number from 1
    colours: tuple[str, ...]
    low: float
    high: float
    gamma: float = 1.0

    def __post_init__(self) -> None:
        if len(list(map(ImageColor.getrgb, self.colours))) < 2:
            raise ValueError("A channel's display needs two colours or more.")
        if not (-math.inf < self.low < self.high < math.inf and 0 < self.gamma < math.inf):
            raise ValueError("A channel's display needs finite limits that rise, and a gamma above 0.")

    def of(self, values: np.ndarray) -> np.ndarray:
        levels = np.nan_to_num((values.astype(np.float32) - self.low) / (self.high - self.low)).clip(0, 1) ** self.gamma
        stops = np.array([ImageColor.getrgb(colour)[:3] for colour in self.colours])
        table = np.column_stack([np.interp(np.arange(256), np.linspace(0, 255, len(stops)), each) for each in stops.T])
        return table.round().astype(np.uint16)[np.rint(255 * levels).astype(np.uint8)]


@dataclass(frozen=True, eq=False)
class Picture:
    """An image's channels, each of which may be lazy and has the shape of the labels."""

    channels: Sequence[Any]
    names: Sequence[str] | None
    is_rgb: bool
    axes: str
    steps: tuple[float, float]  # the pixel's height and width
    unit: str | None

    @classmethod
    def of(cls, image: ImageFile) -> "Picture":
        axis, steps = image.channel_axis, image.calibration.steps if image.spacing else {}
        channels = [image.data] if axis is None else list(np.moveaxis(image.data, axis, 0))
        sides = steps.get("Y", 1.0), steps.get("X", 1.0)
        return cls(channels, image.channel_names, image.rgb, image.calibration.axes, sides, image.unit)

    def plane(self, z: int | None = None, t: int | None = None) -> Plane:
        """The middle slice and the middle frame are the defaults."""
        sizes = {"Z": 1, "T": 1} | dict(zip(self.axes, self.channels[0].shape, strict=True))
        for letter, place in (("Z", z), ("T", t)):
            if place is not None and not 0 <= place < sizes[letter]:
                raise ValueError(f"{letter.lower()} must be from 0 to {sizes[letter] - 1}, not {place}.")
        return Plane(self.axes, sizes["Z"] // 2 if z is None else z, sizes["T"] // 2 if t is None else t)


@dataclass(frozen=True, eq=False)
class Colouring:
    """Turns any part of a picture into colours. Its contrast is fixed once, so that all the parts look alike."""

    sources: Sequence[Sequence[Any]]  # for each display, the channels whose mean it shows
    displays: Sequence[Display]
    names: Sequence[str]  # of the displays, for a legend. A colour image needs none.

    @classmethod
    def of(cls, picture: Picture, read: Read, display: Sequence[Display] = ()) -> "Colouring":
        """Without a `display`, every channel is shown, with the contrast of the part that `read` gives."""
        names = list(picture.names or (f"channel {number}" for number in range(1, len(picture.channels) + 1)))
        sources: list[Sequence[Any]] = [[channel] for channel in picture.channels]
        if picture.is_rgb and not display:
            # One limit for all three channels keeps the hues.
            values = np.stack([read(channel) for channel in picture.channels])
            top = 255 if values.dtype == np.uint8 else max(_limits(values)[1], 1e-30)
            return cls(sources, [Display(1, (_BLACK, tint), 0, top) for tint in ("red", "lime", "blue")], [])
        if display:
            shown = [_index(each.channel, names) for each in display]
            sources, names = [sources[index] for index in shown], [names[index] for index in shown]
        else:
            if len(names) > len(CHANNEL_COLOURS):
                sources, names = [picture.channels], ["mean of the channels"]
            tints = CHANNEL_COLOURS.values() if len(sources) > 1 else ["#ffffff"]
            limits = (_limits(_mean(channels, read)) for channels in sources)
            display = [Display(1, (_BLACK, tint), *own) for own, tint in zip(limits, tints, strict=False)]
        return cls(sources, display, ["values"] if len(picture.channels) == 1 else names)

    def rgb(self, read: Read) -> np.ndarray:
        """Return the part that `read` gives as 8-bit RGB."""
        light = sum(each.of(_mean(channels, read)) for each, channels in zip(self.displays, self.sources, strict=True))
        return np.minimum(light, 255).astype(np.uint8)


def _mean(channels: Sequence[Any], read: Read) -> np.ndarray:
    return read(channels[0]) if len(channels) == 1 else np.asarray(sum(read(each) / len(channels) for each in channels))


def _index(channel: int | str, names: list[str]) -> int:
    if channel not in (*names, *range(1, len(names) + 1)):
        raise ValueError(f"The figure is to show the channel {channel}, but the image has {', '.join(names)}.")
    return channel - 1 if isinstance(channel, int) else names.index(channel)


def _limits(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)].astype(float)
    low, high = np.percentile(finite, (_CLIPPED, 100 - _CLIPPED), method="nearest") if len(finite) else (0, 1)
    return float(low), float(high if high > low else max(finite.max(), low + max(abs(low), 1)))
