"""Commands that fit an image, or label it with a model. Each adds its line to the result's script."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from napari_mmseg import api
from napari_mmseg.analysis.script import Code, Script, call
from napari_mmseg.batch.recipe import channel_indices
from napari_mmseg.batch.selection import Channels
from napari_mmseg.core.model import Model
from napari_mmseg.core.regions import Region
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.state import Progress, State
from napari_mmseg.document.axes import counted
from napari_mmseg.document.commands.inputs import with_channels, with_settings
from napari_mmseg.document.jobs import Finished, Job
from napari_mmseg.document.marks import Painting
from napari_mmseg.document.provenance import applying_script, inputs_script
from napari_mmseg.document.recipes import channels_of, file_names, named_model, pixel_size_of
from napari_mmseg.document.result import Result, Teacher
from napari_mmseg.document.source import LayerSource
from napari_mmseg.document.work import Work
from napari_mmseg.matching import channels_by_name
from napari_mmseg.methods.log import LIMIT_REACHED


def run(work: Work, region: Region | None = None) -> Job:
    """Fit the chosen image, or a region of it, with the present inputs and settings."""
    return _fit(work, work.inputs.source(region), work.settings)


def run_with(work: Work, source: LayerSource, settings: Settings) -> Job:
    """Fit a source with other settings, which then become those of its image."""
    return _fit(work, source, settings).and_then(lambda done: with_settings(done, source.layer.id, settings))


def move_preview(work: Work, region: Region) -> Job:
    """Preview another region. Classes that the user has had a hand in are applied there, and others are found anew."""
    own = work.of(work.chosen)
    if own.result is None or not (own.result.is_steered or own.strokes or own.label_edits or own.objects.edits):
        return replace(run(work, region), is_follow_up=True)
    if own.result.state.model.features is None:  # Regions cannot be applied elsewhere, so Undo keeps them.
        return run(work, region)
    return replace(carry(work, work.inputs.source(region)), is_follow_up=True)


def apply_model(source: LayerSource, model: Model, origin: Script) -> Job:
    """Label a source with a model. `origin` is a script that sets `model`."""

    def states() -> Iterator[State | Progress]:
        return api.run_model(model, source.image(), mask=source.mask(), **source.axes, unit=source.unit)

    def finish(state: State, stopped_at: int | None) -> Finished:
        if stopped_at is None:
            script = applying_script(source, origin)
            return Finished(Result(source, state, script, f"Applied the model's {classes_in(state)}."))
        lines, arguments = inputs_script(source)
        script = origin.then(lines).then_states(call("model.iterate", Code("image"), **arguments), stopped_at)
        return Finished(Result(source, state, script, _outcome(state)))

    return Job("applying a model", source, states, finish, labels_tiles=True)


def apply_to_chosen(work: Work, model: Model, origin: Script) -> Job:
    """Label the chosen image with a saved model, which picks its channels by name."""
    work = with_channels_for(work, model)
    return apply_model(work.inputs.source(), model, origin).and_then(choices_of(work))


def carry_to_chosen(work: Work) -> Job:
    """Label the chosen image with the classes of the current result."""
    start = work.own.require_result()
    work = with_channels_for(work, named_model(start.source, start.state.model), channels_of(start.source))
    return carry(work, work.inputs.source()).and_then(choices_of(work))


def carry(work: Work, source: LayerSource) -> Job:
    """Label a source with the classes of the current result. The strokes so far go on training the model there."""
    start, own, image = work.own.require_result(), work.own, source.layer.id
    teachers, origin = start.teachers, start.script.then("model = result.model")
    if len(own.strokes.on(start.source)[0]):
        teacher = Teacher(f"painted_{len(origin.parts)}", start.source, start.state, own.strokes)
        teachers, origin = (*teachers, teacher), origin.then(f"{teacher.name} = result")
    others = tuple(
        each for each in teachers if not (each.source.overlaps(source) and source.covers(each.source.region))
    )
    # Only the model knows which classes have been merged since it left an image that it now comes back to.
    earlier = next(
        (each.strokes for each in teachers[::-1] if each.source.layer.id == image != work.current), Painting()
    )
    model = start.state.model.described((), pixel_size_of(start.source))
    applying = apply_model(source, model, origin)

    def finish(state: State, stopped_at: int | None) -> Finished:
        result = applying.finish(state, stopped_at).result
        kin: dict[str, Any] = {name: getattr(start, name) for name in ("lineage", "is_steered", "hidden")}
        return Finished(replace(result, teachers=others, **kin), bring_along)

    def bring_along(done: Work) -> Work:
        there = done.of(image)
        if image == work.current:
            return done
        objects = there.objects
        if own.objects.is_wanted and own.objects.imported is None and objects.imported is None:
            carried = ("options", "assay", "class_ids", "is_wanted", "elsewhere")
            objects = replace(objects, **{name: getattr(own.objects, name) for name in carried})
        overrides = {**there.overrides, "features": start.state.settings.features}
        return done.changed(image, strokes=there.strokes.tied(earlier.classes), objects=objects, overrides=overrides)

    return replace(applying, finish=finish)


def label_tiles(start: Result) -> Job:
    """Return a job that leaves a result in tiles as it is, and has the window label all of them."""
    job = Job("labelling the tiles", start.source, lambda: [start.state], lambda *_: Finished(start), start)
    return replace(job, labels_tiles=True)


def with_channels_for(work: Work, model: Model, channels: Channels = ()) -> Work:
    """Choose the channels that a model names, in the model's order. If it names none, `channels` may help."""
    whole = work.inputs.whole()
    is_other_count, names = len(work.inputs.channels) != model.n_channels, file_names(whole)
    if model.channel_names and names and (set(model.channel_names) <= set(names) or is_other_count):
        return with_named_channels(work, (), model.channel_names)
    if channels and is_other_count and len(whole.channel_names) > model.n_channels:
        return with_named_channels(work, channels, ())
    return work


def with_named_channels(work: Work, channels: Channels, wanted: tuple[str, ...]) -> Work:
    """Choose the channels that a recipe gives or, if it gives none, those of the `wanted` names."""
    recorded, names = work.inputs.recorded, file_names(work.inputs.whole())
    picked = channel_indices(channels, names, len(recorded)) if channels else channels_by_name(wanted, names)
    return with_channels(work, [recorded[index] for index in picked or range(len(recorded))])


def choices_of(work: Work) -> Callable[[Work], Work]:
    """Return the change that gives a later work the choices that the chosen image has in this one."""
    return lambda later: later.changed(work.chosen, choices=work.inputs.choices)


def classes_in(state: State) -> str:
    return counted(state.n_classes, "region" if state.model.features is None else "class")


def fitting_script(source: LayerSource, settings: Settings, stopped_at: int | None, strokes: Script | None) -> Script:
    """Return the lines of a fit. `strokes` are lines that set `strokes`."""
    inputs, arguments = inputs_script(source)
    lines = Script().then(inputs)
    if strokes is not None:
        lines, arguments["strokes"] = lines.then(lambda: strokes), Code("strokes")
    arguments |= {"preset": settings.preset} | settings.overrides()
    if stopped_at is None:
        return lines.then(f"result = {call('segment', Code('image'), **arguments)}", "from napari_mmseg import segment")
    states = call("iterate", Code("image"), **arguments)
    return lines.then_states(states, stopped_at, "from napari_mmseg import iterate")


def _fit(work: Work, source: LayerSource, settings: Settings) -> Job:
    earlier = work.of(source.layer.id).result

    def states() -> Iterator[State | Progress]:
        return api.run(source.image(), mask=source.mask(), **source.axes, **settings.model_dump())

    def finish(state: State, stopped_at: int | None) -> Finished:
        result = Result(source, state, fitting_script(source, settings, stopped_at, None), _outcome(state))
        return Finished(result if earlier is None else result.named_after(earlier))

    # A new run keeps the strokes, but does not use them until the user paints again.
    job = Job("the preview" if source.is_part else "the run", source, states, finish, labels_tiles=True)
    return job.and_then(lambda done: done.changed(source.layer.id, has_new_strokes=False))


def _outcome(state: State) -> str:
    if state.stop_reason is None:
        return f"Stopped with {classes_in(state)}, before the fit had ended."
    if state.stop_reason == LIMIT_REACHED:
        return f"Reached the iteration limit with {classes_in(state)}."
    return f"Found {classes_in(state)}."
