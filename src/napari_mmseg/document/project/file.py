"""Write the work of a document to a project file, and read it back. Both are slow, and any thread can do them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from napari_mmseg.batch.recipe_file import checked
from napari_mmseg.core.settings import Settings
from napari_mmseg.document.axes import Role
from napari_mmseg.document.inputs import Choices
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.marks import Marks
from napari_mmseg.document.objects import ObjectWork
from napari_mmseg.document.project import version_1
from napari_mmseg.document.project.archive import Arrays, read_archive, write_archive
from napari_mmseg.document.project.layers import LayerPlaces, layers_from, plain_layers
from napari_mmseg.document.project.marks import painting_from, plain_painting
from napari_mmseg.document.project.objects import objects_from, plain_objects
from napari_mmseg.document.project.results import ImageChanged, plain_result, result_from
from napari_mmseg.document.source import ChannelKey
from napari_mmseg.document.spot_check import Answers
from napari_mmseg.document.work import NO_IMAGE, ImageWork, Work


class Opened(NamedTuple):
    work: Work
    problems: dict[str, str]  # by the id of an image, why its result did not come back
    slices: list[int]  # where the viewer's sliders were


def write_project(work: Work, path: Path, slices: list[int] | None = None) -> None:
    places, arrays = LayerPlaces(list(work.layers.values())), Arrays()
    lineages: dict[object, int] = {}
    images = {image: _plain_image(work, image, places, arrays) for image in work.images}
    for image, own in work.images.items():
        images[image]["lineage"] = own.result and lineages.setdefault(own.result.lineage, len(lineages))
    content = {
        "layers": plain_layers(places, path.parent, arrays),
        "images": images,
        "chosen": work.chosen,
        "current": work.current,
        "options": dict(work.options),
        "slices": slices or [],
    }
    write_archive(path, content, arrays)


def read_project(path: Path) -> Opened:
    with read_archive(path) as (stored, arrays):
        if stored["version"] == 1:
            layers = layers_from(version_1.upgraded_layers(stored), path.parent, arrays)
            work, problems = version_1.work_from(stored, layers, arrays)
        else:
            work, problems = _work_from(stored, layers_from(stored["layers"], path.parent, arrays), arrays)
        return Opened(work, problems, checked(list[int], stored["slices"]))


def _plain_image(work: Work, image: str, places: LayerPlaces, arrays: Arrays) -> dict[str, Any]:
    own = work.of(image)
    return {
        "shape": () if image == NO_IMAGE else work.layers[image].shape,
        "roles": own.choices.roles and [role.name for role in own.choices.roles],
        "channels": own.choices.channels,
        "mask": own.choices.mask,
        "preset": own.preset,
        # The count of threads belongs to the computer, and not to the work.
        "settings": {name: value for name, value in own.overrides.items() if name != "threads"},
        "result": own.result and plain_result(own.result, places, arrays),
        "strokes": plain_painting(own.strokes, arrays),
        "has new strokes": own.has_new_strokes,
        "shows strokes": own.shows_strokes,
        "label edits": plain_painting(own.label_edits, arrays),
        "objects": plain_objects(own.objects, arrays),
        "spot check": None if (check := own.valid_spot_check) is None else check.to_plain(),
    }


def _work_from(stored: dict[str, Any], layers: list[Layer], arrays: Arrays) -> tuple[Work, dict[str, str]]:
    open_layers = {layer.id: layer for layer, plain in zip(layers, stored["layers"], strict=True) if plain["is open"]}
    work = Work(open_layers, {}, stored["chosen"], stored["current"], checked(dict[str, Any], stored["options"]))
    known = {NO_IMAGE, *(key for key, layer in open_layers.items() if layer.kind == "image")}
    if not {work.chosen, work.current, *stored["images"]} <= known:
        raise ValueError("it names an image that it does not hold")
    lineages: dict[int, object] = defaultdict(object)
    problems = {}
    for image, plain in stored["images"].items():
        own, shape = _image_from(plain, arrays), checked(tuple[int, ...], plain["shape"])
        try:
            if image != NO_IMAGE and open_layers[image].shape != shape:
                raise ImageChanged(open_layers[image].name)
            result = plain["result"] and result_from(plain["result"], layers, arrays)
        except ImageChanged as change:
            problems[image] = str(change)
            work = _without_result(work, open_layers[image], own, shape)
            continue
        if own.objects.found is not None and own.objects.found.objects.shape != result.source.shape:
            raise ValueError("its objects do not match their image")
        own = replace(own, result=result and replace(result, lineage=lineages[plain["lineage"]]))
        if (check := plain.get("spot check")) is not None:
            own = replace(own, spot_check=Answers.from_plain(check, result, own.label_edits))
        work = work.with_image(image, own)
    return work, problems


def _image_from(plain: dict[str, Any], arrays: Arrays) -> ImageWork:
    """Return an image's work without its result."""
    shape = checked(tuple[int, ...], plain["shape"])
    roles = plain["roles"] and tuple(Role[name] for name, _ in zip(plain["roles"], shape, strict=True))
    settings = Settings(preset=plain["preset"], **plain["settings"])
    return ImageWork(
        Choices(roles, checked(tuple[ChannelKey, ...] | None, plain["channels"]), checked(str | None, plain["mask"])),
        settings.preset,
        {name: getattr(settings, name) for name in plain["settings"]},
        strokes=painting_from(plain["strokes"], shape, arrays),
        has_new_strokes=checked(bool, plain["has new strokes"]),
        shows_strokes=checked(bool, plain["shows strokes"]),
        label_edits=painting_from(plain["label edits"], shape, arrays),
        objects=objects_from(plain["objects"], shape, arrays),
    )


def _without_result(work: Work, image: Layer, own: ImageWork, shape: tuple[int, ...]) -> Work:
    """Keep the settings of an image that has changed. What was painted on its old pixels becomes plain layers."""
    painted: list[tuple[str, Marks]] = [("strokes", own.strokes), ("label edits", own.label_edits)]
    painted += [("object edits", marks) for marks in own.objects.edits.values()]
    painted += [("examples", own.objects.examples), ("objects", own.objects.imported or Marks())]
    for title, marks in painted:
        if marks.values.any():
            work = work.with_layer(marks.as_layer(f"{image.name} saved {title}", image, shape))
    options = ObjectWork(own.objects.options, assay=own.objects.assay_following({}))
    kept = ImageWork(own.choices, own.preset, own.overrides, objects=options)
    return work.with_image(image.id, kept)
