"""One model for many files, fitted on patches from all of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari_mmseg.batch.job import Job
from napari_mmseg.batch.recipe import channel_names_of
from napari_mmseg.core.appearance import Appearance, Reading
from napari_mmseg.core.image import Image, Raster
from napari_mmseg.core.model import Model
from napari_mmseg.core.pixel_size import PixelSize
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.sites.overview import overview_of
from napari_mmseg.core.sites.sample import draw_sample
from napari_mmseg.core.source import Source
from napari_mmseg.core.state import Progress
from napari_mmseg.corrections.base import corrected
from napari_mmseg.corrections.exclusion import without_artefacts
from napari_mmseg.corrections.shading import Shading
from napari_mmseg.matching import match_exposure
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import finish, outcome
from napari_mmseg.scale.stack import Light, Stack

_ZOOM = 4  # of the sample's tiles, for the presets that need more of an image in one piece


def fit_shared(images: Sequence[Path], job: Job, report: Callable[[str, float | None], None]) -> Model:
    """Files that cannot be read, or that differ from most in channels or dimensions, are left out of the fit."""
    sources = _alike(images, job, report)
    settings, method = job.settings, method_for(job.settings)
    lights, exposures = _lights_and_exposures(sources, settings, report)
    stack: Raster = Stack(sources, lights, exposures)
    if not PRESETS[settings.preset].works_in_tiles:
        overview = outcome(overview_of(stack, settings.threads))
        stack = draw_sample(stack, overview, settings.threads, zoom=_ZOOM).image
    for state in method.fit(stack, settings.changed(correct_shading=False, exclude_artefacts=False)):
        if isinstance(state, Progress):
            report(state.activity, state.fraction)
        else:
            report("fitting a sample", None)
            model = replace(state.model, settings=settings)
    # The stack has the spacing of its last image.
    model = model.described(sources.channel_names, PixelSize.of(stack, job.open(sources.paths[-1]).unit))
    # A model with a shading has the light of each image measured.
    shadings = [each for light in lights for each in light.corrections if isinstance(each, Shading)]
    if shadings:
        model = replace(model, features=model.feature_set().with_lighting(None, shadings[0]))
    return model


def _alike(images: Sequence[Path], job: Job, report: Callable[[str, float | None], None]) -> "_Sources":
    forms: dict[Path, tuple[int, int, tuple[str, ...]]] = {}
    for index, path in enumerate(images):
        report("reading", index / len(images))
        with suppress(ValueError, OSError):
            image = job.open(path)
            source = job.source(image)
            forms[path] = source.n_channels, len(source.spatial_axes), channel_names_of(source, image.channel_names)
    if not forms:
        job.source(job.open(images[0]))  # for its error
    ((usual, _),) = Counter(form[:2] for form in forms.values()).most_common(1)
    alike = {path: form[2] for path, form in forms.items() if form[:2] == usual}
    ((names, _),) = Counter([names for names in alike.values() if names] or [()]).most_common(1)
    return _Sources(
        job, [path for path, own in alike.items() if job.channels or not own or sorted(own) == sorted(names)], names
    )


def _lights_and_exposures(
    sources: "_Sources", settings: Settings, report: Callable[[str, float | None], None]
) -> tuple[list[Light], list[Reading]]:
    """Return the light and the exposure of each image. Exposures are matched to the image that shows most classes."""
    alone = settings if settings.is_on("correct_shading") else Settings(correct_shading=False, threads=settings.threads)
    alone = alone.changed(exclude_artefacts=False)
    lights = [Light()] * len(sources)
    looks: list[Appearance] = []

    def specimen(index: int) -> tuple[Source, Image]:
        """Return an image and its overview, without the artefacts."""
        overview = outcome(overview_of(sources[index], settings.threads))
        source, overview = without_artefacts(sources[index], overview, settings)
        return source, overview.image

    for index in range(len(sources)):
        report("measuring the light", index / len(sources))
        with suppress(ValueError):  # an image with no usable pixel fails by itself, later
            source, image = specimen(index)
            state = finish(method_for(alone).fit(image, alone))
            lighting = tuple(each for each in state.fitted.feature_set().corrections if each.is_lighting)
            lights[index] = Light(source.exclusion, lighting)
            looks.append(Appearance.of(corrected(image, lighting), state.labels))
    most = max((len(look.shares) for look in looks), default=0)
    fullest = sorted((look for look in looks if len(look.shares) == most), key=lambda look: look.means.max())
    exposures = [Reading()] * len(sources)
    for index in range(len(sources) if fullest else 0):
        report("matching exposures", index / len(sources))
        with suppress(ValueError):
            image = corrected(specimen(index)[1], lights[index].corrections)
            exposures[index] = match_exposure(fullest[len(fullest) // 2], image)
    return lights, exposures


class _Sources(Sequence[Source]):
    """Only one is in memory at a time."""

    def __init__(self, job: Job, paths: list[Path], channel_names: tuple[str, ...]) -> None:
        self.paths, self.channel_names = paths, channel_names
        self.open = lru_cache(maxsize=1)(lambda path: job.source(job.open(path), channel_names))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return self.open(self.paths[index])
