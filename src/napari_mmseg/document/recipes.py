"""The recipe that repeats a piece of work on other images."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from napari_mmseg.batch.corrections import Correction, pixel_digest
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.selection import Channels
from napari_mmseg.core.model import Model
from napari_mmseg.core.pixel_size import PixelSize
from napari_mmseg.document.axes import Role
from napari_mmseg.document.layers import Origin
from napari_mmseg.document.result import Result
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import EXPORTS, NO_IMAGE, PLATE_MAP, THICKNESS, ImageWork, Work
from napari_mmseg.files.calibration import Calibration
from napari_mmseg.scale.state import TiledState


def recipe_of(work: Work) -> Recipe:
    """Return the recipe with the classes of the result. `corrected_recipe` adds what was done by hand."""
    if (result := work.result) is None:
        raise ValueError("There is no current result. Segment one image in the Segment dock first.")
    model = named_model(result.source, result.state.model)
    model.feature_set()  # refuses a result that has no classes to carry over
    objects = work.own.objects.options_for(result) if _finds_objects(work.own) else None
    return _recipe_for(result.source, model=model, objects=objects, **_options_of(work))


def corrected_recipe(work: Work) -> Recipe:
    """Return the recipe with the strokes and edits of every image that has the result's classes. This is slow."""
    recipe, result = recipe_of(work), work.result
    if result is None or result.is_tiled:
        return recipe
    labels: dict[str, np.ndarray] = {}
    objects = dict(work.own.objects.elsewhere) if recipe.objects else {}
    for teacher in (each for each in result.teachers if not isinstance(each.state, TiledState)):
        strokes = teacher.strokes.of_known_classes(result.state.model)
        labels[pixel_digest(teacher.state.image)] = strokes.drawn(teacher.source)
    for own in work.images.values():
        if own.result is None or own.result.lineage is not result.lineage or own.result.is_tiled:
            continue
        mark = pixel_digest(own.result.state.image)
        if (painted := _corrected_labels(own, result)).any():
            labels[mark] = np.where(painted > 0, painted, labels.get(mark, 0)).astype(np.uint8)
        if recipe.objects and own.objects.is_by_hand and own.objects.class_ids == work.own.objects.class_ids:
            alike = replace(own.objects, options=recipe.objects, assay=work.own.objects.assay)
            objects[mark] = alike.measure(own.painted()).objects
    corrections = (Correction(mark, labels.get(mark), objects.get(mark)) for mark in sorted({*labels, *objects}))
    return replace(recipe, corrections=tuple(corrections))


def recipe_to_fit(work: Work) -> Recipe:
    """Return the recipe that finds classes in each image. Its objects are the bright or the dark ones."""
    result, objects = work.result, None
    if result is not None and _finds_objects(work.own):
        objects = work.own.objects.options_for(result)
        if objects.assay.has_classes:
            raise ValueError("The assay's rings or cells lie within a class, so it needs the classes of this result.")
        is_dark = work.own.objects.labels_in(result)[0] in replace(objects, label="dark").labels_in(result.state)
        objects = replace(objects, label="dark" if is_dark else "bright")
    fields: dict[str, Any] = {"settings": work.settings, "objects": objects} | _options_of(work)
    return Recipe(**fields) if work.chosen == NO_IMAGE else _recipe_for(work.inputs.source(), **fields)


def masking_of(source: LayerSource) -> Recipe:
    """The image's own transparency is left out, since each file of a batch has that for itself."""
    if source.masking is not None:
        return source.masking.sized_for(source.ndim, source.unit)
    if source.chosen_mask is None:
        return Recipe()
    if source.is_part:
        raise ValueError("This is a masked preview. Run on the whole image first, so that its mask is whole.")
    return Recipe(drawn=np.asarray(source.on_labels(source.chosen_mask())) != 0)


def _options_of(work: Work) -> dict[str, Any]:
    return {
        "thickness": THICKNESS.of(work),
        "plate_map": PLATE_MAP.of(work) or None,
        "exports": tuple(EXPORTS.of(work)),
    }


def _finds_objects(own: ImageWork) -> bool:
    """Objects from a layer say nothing about how to find those of another image."""
    return own.objects.is_wanted and own.objects.imported is None


def _corrected_labels(own: ImageWork, current: Result) -> np.ndarray:
    """Return an image's hand-made labels in the numbers of the current result, with 0 where the model decides."""
    assert own.result is not None
    if own.result is current and (own.strokes or own.label_edits):
        return own.painted().state.labels  # The model alone would not keep every painted pixel in its class.
    return own.label_edits.of_known_classes(current.state.model).drawn(own.result.source)


def _recipe_for(source: LayerSource, **fields: Any) -> Recipe:
    """The source's axes, pixel size, channels and mask. `fields` are the rest."""
    origin = source.layer.origin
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
    recipe = Recipe(channels=channels_of(source), drawn=masking.drawn, within=masking.within, **fields)
    return recipe.with_size_unit(source.unit)


def file_names(source: LayerSource) -> tuple[str, ...] | None:
    """Of the source's channels, where these are a file's or colours, and not only the names of layers."""
    whole = source.whole or source
    is_of_file = source.layer.rgb or isinstance(source.layer.origin, Origin)
    is_one_image = whole.name != source.layer.name or len(whole.layer_ids) == 1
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
    return model.described(file_names(source) or (), pixel_size_of(source))


def pixel_size_of(source: LayerSource) -> PixelSize | None:
    spatial = [part for part, role in zip(source.region, source.roles, strict=True) if role is Role.SPACE]
    steps = zip(source.axes["spacing"] or [1.0] * len(spatial), spatial, strict=True)
    return PixelSize.finest([step for step, part in steps if part.stop - part.start > 1], source.unit)


def _is_stated(source: LayerSource, stated: Calibration | None) -> bool:
    """Whether the source has its file's pixel size. Each file of a batch then keeps its own."""
    if stated is None or stated.spacing is None or source.unit != stated.unit:
        return False
    roles = [role for role in source.roles if len(source.roles) == len(stated.axes) or role is not Role.CHANNEL]
    own = [stated.steps.get(letter, 0) for letter, role in zip(stated.axes, roles, strict=False) if role is Role.SPACE]
    ours = source.axes["spacing"] or (1.0,) * len(own)
    return len(own) == len(ours) and np.allclose(own, ours, 1e-6, 0)
