"""A picture of one plane in its own colours, with outlines, and below it a legend and a scale bar."""

import math
from collections.abc import Sequence
from importlib.resources import files
from os import PathLike
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from napari_mmseg.core.state import State
from napari_mmseg.exports.groups import OBJECT_COLOUR, Group, Plane
from napari_mmseg.exports.picture import Colouring, Display, Picture
from napari_mmseg.files.atomic import atomic_path
from napari_mmseg.files.calibration import conversion
from napari_mmseg.files.read import ImageFile
from napari_mmseg.files.write import TIFF, ending_of

_LEAST_SIDE, _MOST_SIDE = 800, 4096  # The longer side is brought into this range by a whole factor.
_LEAST_WIDTH = 480  # The legend and the scale bar need this much.
_MOST_ENTRIES = 24
_INK = "#000000"


def write_figure(
    path: str | PathLike[str],
    image: ImageFile,
    result: State,
    objects: Any = None,
    *,
    name: str = "objects",
    z: int | None = None,
    t: int | None = None,
    display: Sequence[Display] = (),
) -> None:
    """Write a figure of the image in its own colours, with outlines, a legend and a scale bar.

    Parameters
    ----------
    path : str or path-like
        The file to write: .png, .tif or .tiff. A file that is there is replaced atomically.
    image : ImageFile
        The image, as `read_image` returns it.
    result : State
        Its result. The classes are outlined, unless `objects` are given.
    objects : array of int, optional
        A label image of the objects to outline.
    name : str
        What the legend calls the objects.
    z, t : int, optional
        The slice and the frame, from 0. The default is the middle one.
    display : sequence of Display, optional
        The channels to show, with their colours and contrast. By default all are shown.

    Raises
    ------
    ValueError
        If the ending is unknown, or the labels, the plane or a channel do not fit the image.

    Examples
    --------
    >>> write_figure("cells.png", file, result, find_objects(result, 2), name="nuclei")
    """
    picture = Picture.of(image)
    groups = class_groups(result) if objects is None else [Group(name, OBJECT_COLOUR, objects)]
    draw_figure(path, picture, groups, picture.plane(z, t), display)


def class_groups(result: State) -> list[Group]:
    classes = enumerate(zip(result.model.names, result.model.colours, strict=True), 1)
    labels = result.labels
    return [Group(name, colour, labels, {"object": [label]}) for label, (name, colour) in classes]


def draw_figure(
    path: str | PathLike[str], picture: Picture, groups: Sequence[Group], plane: Plane, display: Sequence[Display]
) -> None:
    """Where outlines meet, those of the first group lie on top."""
    ending_of(path, (".png", *TIFF))
    shape = picture.channels[0].shape
    if misfit := next((group.objects.shape for group in groups if group.objects.shape != shape), None):
        raise ValueError(f"The labels have shape {misfit}, but the image without its channels has {shape}.")
    sides = np.array(plane.shape_in(picture.channels[0]))
    # The figure's pixels are square, whatever those of the image are.
    extents = sides * np.divide(picture.steps, min(picture.steps))
    zoom = math.ceil(_LEAST_SIDE / extents.max()) / math.ceil(extents.max() / _MOST_SIDE)
    sizes = np.maximum(np.rint(extents * zoom), 1).astype(int)
    strides = np.maximum(sides // sizes, 1)
    nearest = np.ix_(
        *(np.arange(size) * side // (size * step) for size, side, step in zip(sizes, sides, strides, strict=True))
    )

    def read(array: Any) -> np.ndarray:
        return plane.read(array, slice(None, None, strides[0]), slice(None, None, strides[1]))

    colouring = Colouring.of(picture, read, display)
    pixels = colouring.rgb(read)[nearest]
    # Each label image is read once, since that of a result in tiles is computed as it is read.
    planes = {key: read(objects) for key, objects in {id(group.objects): group.objects for group in groups}.items()}
    edges = {key: _edges(labels[nearest], round(sizes.max() / 600)) for key, labels in planes.items()}
    for group in reversed(groups):
        is_edge = edges[id(group.objects)]
        is_own = group.own(planes[id(group.objects)][nearest][is_edge], plane) != 0
        pixels[is_edge] = np.where(is_own[:, None], ImageColor.getrgb(group.colour)[:3], pixels[is_edge])
    entries: list[Entry] = [(group.name, group.colour, False) for group in groups] + _channel_entries(colouring)
    places = {"slice": ("Z", plane.z), "frame": ("T", plane.t)}
    entries += [(f"{word} {at}", None, False) for word, (letter, at) in places.items() if letter in picture.axes]
    step = sides[1] * (picture.steps[1] if picture.unit else 1) / sizes[1]
    with atomic_path(path) as temporary:
        _with_legend(pixels, entries, step, picture.unit).save(temporary, dpi=(300, 300))


Entry = tuple[str, str | None, bool]  # of the legend: its text, the colour of its key, and whether the key is filled


def _channel_entries(colouring: Colouring) -> list[Entry]:
    return [
        (
            f"{name}: {each.low:.5g} to {each.high:.5g}" + f", gamma {each.gamma:g}" * (each.gamma != 1),
            each.colours[-1],
            True,
        )
        for name, each in zip(colouring.names, colouring.displays, strict=False)
    ]


def _edges(labels: np.ndarray, width: int) -> np.ndarray:
    """Return the pixels within this distance of another label, so that each side of a border gets its own colour."""
    is_edge = np.zeros(labels.shape, bool)
    for values, marks in ((labels, is_edge), (labels.T, is_edge.T)):
        for offset in range(1, width + 1):
            differs = values[offset:] != values[:-offset]
            marks[offset:] |= differs
            marks[:-offset] |= differs
    return is_edge


def scale_bar(most: float, unit: str | None) -> tuple[float, str]:
    """Return the longest round length up to `most`, and its text in the unit that needs the fewest digits."""
    power = 10.0 ** math.floor(math.log10(most))
    length = max(factor * power for factor in (1, 2, 5) if factor * power <= most * (1 + 1e-9))
    for symbol in ("km", "m", "mm", "µm", "nm"):
        if (factor := conversion(unit, symbol)) and length * factor > 0.999 and unit not in ("inch", "ft", "Å"):
            return length, f"{length * factor:.6g} {symbol}"
    return length, f"{length:.6g} {unit or 'px'}"


def _with_legend(pixels: np.ndarray, entries: list[Entry], step: float, unit: str | None) -> Image.Image:
    """The legend and the bar lie below the image, so that they hide none of it. `step` is a pixel's width."""
    height, width = pixels.shape[0], max(pixels.shape[1], _LEAST_WIDTH)
    size = max(round(width / 45), 14)
    # Pillow's own font has no µ, and napari brings this one along.
    font = ImageFont.truetype(str(files("vispy") / "util/fonts/data/OpenSans-Regular.ttf"), size)
    length, text = scale_bar(step * min(pixels.shape[1], width / 4), unit)
    bar, line = round(length / step), round(1.6 * size)
    room = width - max(bar, font.getlength(text)) - 2 * size
    if len(entries) > _MOST_ENTRIES:
        entries = [*entries[:_MOST_ENTRIES], (f"and {len(entries) - _MOST_ENTRIES} more", None, False)]
    placed, x, y = [], size / 2, height + line
    for words, colour, is_filled in entries:
        words, indent = " ".join(words.split())[:200], 1.4 * size * (colour is not None)
        while len(words) > 2 and size / 2 + indent + font.getlength(words) > room:
            words = words[:-2] + "…"
        if x + indent + font.getlength(words) > room:
            x, y = size / 2, y + line
        placed.append((x, y, indent, words, colour, is_filled))
        x += indent + font.getlength(words) + size
    figure = Image.new("RGB", (width, max(y, height + 2 * line) + line // 2), "white")
    figure.paste(Image.fromarray(pixels))
    draw = ImageDraw.Draw(figure)
    for x, y, indent, words, colour, is_filled in placed:
        if colour is not None:
            key = (x, y - 0.85 * size, x + size, y + 0.15 * size)
            draw.rectangle(
                key, colour if is_filled else "#404040", _INK if is_filled else colour, 1 if is_filled else size // 5
            )
        draw.text((x + indent, y), words, _INK, font, anchor="ls")
    right = width - size // 2
    draw.rectangle((right - bar, height + line - size // 2, right - 1, height + line - size // 6), _INK)
    draw.text((right, height + 2 * line - size // 3), text, _INK, font, anchor="rs")
    return figure
