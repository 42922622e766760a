"""What the window reads of an image as a recipe, and the window set up to read one as a recipe says."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_mmseg.batch.recipe import Recipe, channel_indices
from napari_mmseg.batch.selection import Channels
from napari_mmseg.core.model import Model
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.gui.axes import Role
from napari_mmseg.gui.mask_steps import mask_by, masking_of, remember
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.panels.pixel_size import set_pixel_size
from napari_mmseg.gui.reader import ORIGIN, Origin
from napari_mmseg.gui.source import LayerSource
from napari_mmseg.gui.task import Task
from napari_mmseg.matching import channels_by_name


def recipe_of(source: LayerSource, **fields: Any) -> Recipe:
    """The source's axes, pixel size, channels and mask. `fields` are the rest."""
    origin = source.layer.metadata.get(ORIGIN)
    stated = origin.calibration if isinstance(origin, Origin) else None
    roles = [role for role in source.roles if role is not Role.CHANNEL]
    if isinstance(origin, Origin):
        fields |= origin.options
        letters = origin.calibration.axes
        if Role.CHANNEL in source.roles and len(source.roles) == len(letters):  # the file has no channels of its own
            axis = source.roles.index(Role.CHANNEL)
            fields["axes"] = f"{letters[:axis]}C{letters[axis + 1 :]}"
    if Role.TIME in roles and (stated is None or "T" not in stated.axes):
        fields["slices"] = roles.index(Role.TIME)
    if (spacing := source.axes["spacing"] or (1.0,) * bool(source.unit)) and not _is_stated(source, stated):
        spacing = np.insert(spacing, fields["slices"], 1) if "slices" in fields and len(set(spacing)) > 1 else spacing
        fields |= {
            "spacing": tuple(map(float, spacing[:1] if len(set(spacing)) == 1 else spacing)),
            "unit": source.unit,
        }
    masking = masking_of(source)
    return Recipe(channels=channels_of(source), drawn=masking.drawn, within=masking.within, **fields)


def file_names(source: LayerSource) -> tuple[str, ...] | None:
    """Of the source's channels, where these are a file's or colours, and not only the names of layers."""
    whole = source.whole or source
    is_of_file = source.layer.rgb or isinstance(source.layer.metadata.get(ORIGIN), Origin)
    is_one_image = whole.name != source.layer.name or all(piece.layer is source.layer for piece in whole.pieces)
    is_named = not any(re.fullmatch(r"channel \d+", name) for name in whole.channel_names)
    return source.channel_names if is_of_file and is_one_image and is_named and len(whole.channel_names) > 1 else None


def channels_of(source: LayerSource) -> Channels:
    if names := file_names(source):
        return names
    if source.whole is None:
        return ()
    numbers = (re.fullmatch(r"channel (\d+)", name) for name in source.channel_names)
    places = (source.whole.channel_names.index(name) + 1 for name in source.channel_names)
    return tuple(int(number[1]) if number else place for number, place in zip(numbers, places, strict=True))


def named_model(source: LayerSource, model: Model) -> Model:
    return replace(model, channel_names=file_names(source) or model.channel_names)


def use_as_mask(
    inputs: InputsPanel, source: LayerSource, inside: np.ndarray, name: str, masking: Recipe | None
) -> None:
    """Add a mask layer, and choose it for the next run. Without the recipe that made it, it counts as drawn."""
    data, keywords = source.placement.spread(inside.astype(np.uint8)), source.placement.keywords()
    layer = Labels(data, name=f"{source.name} {name}", visible=False, **keywords)
    if masking is not None:
        remember(layer, masking, source.layer)
    inputs.session.viewer.layers.append(layer)
    inputs.mask.choose(layer)


def set_up(inputs: InputsPanel, recipe: Recipe, task: Task, then: Callable[[LayerSource], None]) -> None:
    """Give the chosen image the recipe's axes, pixel size, channels and mask, and hand it on."""
    inputs.mask.setCurrentIndex(0)
    inputs.source()  # refuses when there is no image
    if recipe.spacing is not None:
        set_pixel_size(inputs, recipe.spacing, recipe.unit)
    boxes = [box for box, role in zip(inputs.role_boxes, inputs.roles, strict=True) if role is not Role.CHANNEL]
    if recipe.slices is not None and 0 <= recipe.slices < 3 and len(boxes) == 3 and Role.TIME not in inputs.roles:
        boxes[recipe.slices].setCurrentText(Role.TIME.value)
    whole = (source := inputs.source()).whole or source
    _tick(inputs, whole, recipe.channels, () if recipe.fitted is None else recipe.fitted.channel_names)
    if recipe.drawn is None and not recipe.within:
        then(inputs.source())
        return
    masking = Recipe(drawn=recipe.drawn, within=recipe.within)

    def deliver(inside: np.ndarray) -> None:
        if inputs.picker.layer is not whole.layer:
            raise ValueError("Another image was chosen meanwhile, so the recipe was not run.")
        use_as_mask(inputs, whole, inside, "mask", masking)
        then(inputs.source())

    task.call(lambda: mask_by(masking, whole), lambda inside: inputs.guarded(lambda: deliver(inside))())


def source_for(inputs: InputsPanel, model: Model, channels: Channels = ()) -> LayerSource:
    """The chosen image, with the channels that the model names in the model's order, or else with these."""
    source = inputs.source()
    whole = source.whole or source
    is_other_count, names = len(source.channel_names) != model.n_channels, file_names(whole)
    if model.channel_names and names and (set(model.channel_names) <= set(names) or is_other_count):
        _tick(inputs, whole, (), model.channel_names)
    elif channels and is_other_count and len(whole.channel_names) > model.n_channels:
        _tick(inputs, whole, channels, ())
    return inputs.source()


def source_like(inputs: InputsPanel, earlier: LayerSource, model: Model) -> LayerSource:
    """The chosen image, for a model that was made on an earlier one."""
    return source_for(inputs, named_model(earlier, model), channels_of(earlier))


def _tick(inputs: InputsPanel, whole: LayerSource, channels: Channels, wanted: tuple[str, ...]) -> None:
    recorded, names = inputs.recorded, file_names(whole)
    picked = channel_indices(channels, names, len(recorded)) if channels else channels_by_name(wanted, names)
    inputs.choose_channels([recorded[index] for index in picked or range(len(recorded))])


def _is_stated(source: LayerSource, stated: Calibration | None) -> bool:
    """Whether the source has its file's pixel size. Each file of a batch then keeps its own."""
    if stated is None or stated.spacing is None or source.unit != stated.unit:
        return False
    roles = [role for role in source.roles if len(source.roles) == len(stated.axes) or role is not Role.CHANNEL]
    own = [stated.steps.get(letter, 0) for letter, role in zip(stated.axes, roles, strict=False) if role is Role.SPACE]
    ours = source.axes["spacing"] or (1.0,) * len(own)
    return len(own) == len(ours) and np.allclose(own, ours, 1e-6, 0)
