"""Lines of Python that get a run's input again."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_mmseg.analysis.script import Code, Script, call, embedded, import_of, subscript
from napari_mmseg.core.model import Model
from napari_mmseg.document.layers import Origin
from napari_mmseg.document.opening import layer_data
from napari_mmseg.document.source import LayerSource, Piece
from napari_mmseg.files.models import model_from_plain, plain_model
from napari_mmseg.files.read import read_image
from napari_mmseg.samples import load_sample


def inputs_script(source: LayerSource) -> tuple[Callable[[], Script], dict[str, Any]]:
    """The lines that set `image` and `mask`, and the arguments that go with the image."""

    def lines() -> Script:
        script, planes = Script(), []
        for piece in source.pieces:
            expression, needs = _expression(piece)
            script = Script(script.parts, script.imports | needs)
            planes.append(expression + subscript(piece.index))
        if _CONSOLE in script.imports:
            script = script.then("# Run this in napari's console: the image is not as it is in any file.")
        if len(planes) == 1:
            script = script.then(f"image = {planes[0]}")
        else:
            script = script.then(f"image = np.stack([{', '.join(planes)}])", "import numpy as np")
        mask = source.mask()
        if mask is None:
            return script
        if not isinstance(mask, np.ndarray):
            raise ValueError("The mask is not in memory, so it cannot be written into a script.")
        # A mask that was drawn on one slice stays that small.
        compact = mask[tuple(slice(None) if stride else slice(1) for stride in mask.strides)]
        script = script.then(lambda: embedded("mask", compact))
        return script if compact.shape == mask.shape else script.then(f"mask = np.broadcast_to(mask, {mask.shape})")

    return lines, source.axes | {"mask": Code("mask") if source.chosen_mask or source.transparency else None}


def model_script(model: Model, before: Script) -> Script:
    """With lines that set `model`. They are written anew, since no text of a file may become code."""
    line = "model = model_from_plain({!r}, 'of a project')"
    return before.then(lambda: Script().then(line.format(plain_model(model)), import_of(model_from_plain)))


def applying_script(source: LayerSource, origin: Script) -> Script:
    """With lines that apply `model`, which `origin` sets, to the source."""
    lines, arguments = inputs_script(source)
    return origin.then(lines).then(f"result = {call('model.apply', Code('image'), **arguments)}")


def all_channels_script(whole: LayerSource) -> Callable[[], Script]:
    """The lines after which `result` is measured in the channels that were not segmented too."""
    planes = f"np.moveaxis(image, {whole.axes['channel_axis']}, 0)"
    line = f"result = replace(result, image=replace(result.image, original={planes}))"
    return lambda: Script().then(inputs_script(whole)[0]).then(line, import_of(replace), "import numpy as np")


_CONSOLE = "from napari import current_viewer"


def _expression(piece: Piece) -> tuple[str, set[str]]:
    """A file or sample is only named if it still holds the layer's values."""
    for expression, functions, load in _candidates(piece):
        with suppress(ValueError, OSError, IndexError):
            if same_values(load(), piece.layer.pixels):
                return expression, set(map(import_of, functions))
    level = "[0]" if piece.layer.is_pyramid else ""
    return f"current_viewer().layers[{piece.layer.name!r}].data{level}", {_CONSOLE}


def _candidates(piece: Piece) -> Iterator[tuple[str, list[Callable], Callable[[], Any]]]:
    origin, path = piece.layer.origin, piece.layer.path
    if isinstance(origin, str):
        yield call("load_sample", origin), [load_sample], lambda: load_sample(origin)
    if isinstance(origin, Origin):
        file = call("read_image", origin.path, **origin.options)
        read = partial(read_image, origin.path, **origin.options)
        part = subscript(origin.index)
        # A lazy array is not compared, and its axes may have moved though its shape is the same.
        if isinstance(piece.layer.pixels, np.ndarray):
            yield f"{file}.data{part}", [read_image], lambda: read().data[origin.index]
        yield f"layer_data({file}){part}", [read_image, layer_data], lambda: layer_data(read())[origin.index]
    elif path is not None:
        from imageio.v3 import imread

        yield f"{call('read_image', path)}.data", [read_image], lambda: read_image(path).data
        yield call("imread", path), [imread], lambda: imread(path)


def same_values(loaded: Any, data: Any) -> bool:
    """Lazy arrays are taken on trust."""
    if (loaded.shape, loaded.dtype.kind) != (data.shape, data.dtype.kind):
        return False
    return not isinstance(data, np.ndarray) or np.array_equal(loaded, data, equal_nan=True)
