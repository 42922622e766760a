"""The command that does to the chosen image all that a recipe holds."""

from dataclasses import replace

import numpy as np

from napari_mmseg.analysis.script import Script
from napari_mmseg.batch.corrections import Correction, pixel_digest
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.core.state import State
from napari_mmseg.document.axes import Role
from napari_mmseg.document.commands import fits
from napari_mmseg.document.commands.inputs import with_choices, with_option, with_role
from napari_mmseg.document.commands.layers import with_pixel_size
from napari_mmseg.document.commands.objects import mask_layer
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import Finished, Job, with_result
from napari_mmseg.document.work import EXPORTS, PLATE_MAP, THICKNESS, ImageWork, Work


def set_up(document: Document, recipe: Recipe) -> None:
    """Give the chosen image the recipe's pixel size, axes and channels. `run_recipe` completes this undo step."""
    work = with_choices(document.work, mask=None)
    if recipe.spacing is not None:
        work = with_pixel_size(work, recipe.spacing, recipe.unit)
    axes = [axis for axis, role in enumerate(work.inputs.roles) if role is not Role.CHANNEL]
    if recipe.slices in range(3) and len(axes) == 3 and Role.TIME not in work.inputs.roles:
        work = with_role(work, axes[recipe.slices or 0], Role.TIME)
    work = fits.with_named_channels(work, recipe.channels, () if recipe.fitted is None else recipe.fitted.channel_names)
    work = with_option(work, PLATE_MAP, str(recipe.plate_map or ""))
    work = with_option(work, EXPORTS, list(recipe.exports))
    document.do("running a recipe", with_option(work, THICKNESS, recipe.thickness))


def run_recipe(work: Work, recipe: Recipe, origin: Script | None) -> Job:
    """`origin` is a script that sets `model`. Without it, the model is the current result's, whose strokes go on."""
    masking = None
    if recipe.drawn is not None or recipe.within:
        masking = Recipe(drawn=recipe.drawn, within=recipe.within, size_unit=recipe.size_unit)
    source = work.inputs.source() if masking is None else work.inputs.masked_by(masking)
    if recipe.fitted is None:
        job = fits.run_with(work, source, recipe.settings)
    elif origin is None:
        job = fits.carry(work, source)
    else:
        job = fits.apply_model(source, recipe.fitted, origin)

    def finish(state: State, stopped_at: int | None) -> Finished:
        result, then = job.finish(state, stopped_at)
        corrected = _corrected(then(with_result(work, result)).own, recipe)
        mask = None if masking is None else mask_layer(source, "mask", np.asarray(source.mask()), masking)

        def with_the_rest(done: Work) -> Work:
            done = then(done).changed(work.chosen, label_edits=corrected.label_edits, objects=corrected.objects)
            if mask is None:
                return done
            return done.with_layer(mask).changed(work.chosen, choices=replace(work.inputs.choices, mask=mask.id))

        return Finished(result, with_the_rest)

    return replace(job, finish=finish, is_follow_up=True)


def _corrected(own: ImageWork, recipe: Recipe) -> ImageWork:
    """Return an image's work with the recipe's objects, and with what the recipe holds of edits to this image."""
    result = own.require_result()
    options = recipe.sized_for(result.source.ndim, result.source.unit).objects
    if result.is_tiled:  # Its objects take long, so they are found when the user presses the button.
        return own if options is None else replace(own, objects=own.objects.with_options(options, result))
    mark = pixel_digest(result.state.image)
    correction = next((each for each in recipe.corrections if each.image == mark), Correction(mark))
    if correction.labels is not None:
        own = own.with_labels(correction.of(result.state).labels)
    if options is None:
        return own
    objects = replace(own.objects.with_options(options, result), is_wanted=True, imported=None).with_found(
        own.painted()
    )
    if correction.objects is not None and not objects.own_edits:
        objects = objects.replaced_by(correction.objects, own.painted())
    elsewhere = {each.image: each.objects for each in recipe.corrections if each.objects is not None}
    elsewhere.pop(mark, None)
    return replace(own, objects=replace(objects, elsewhere=elsewhere))
