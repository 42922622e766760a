"""One model for many files, fitted on patches from all of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari_mmseg.batch.job import Job
from napari_mmseg.core.image import Raster
from napari_mmseg.core.model import Model
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.source import Source, open_source
from napari_mmseg.core.state import Progress
from napari_mmseg.features.values import Values
from napari_mmseg.methods import method_for
from napari_mmseg.methods.base import finish, outcome
from napari_mmseg.scale.stack import Stack
from napari_mmseg.sites.overview import overview_of
from napari_mmseg.sites.sample import draw_sample

_ZOOM = 4  # of the sample's tiles, for the presets that need more of an image in one piece


def fit_shared(images: Sequence[Path], job: Job, report: Callable[[str, float | None], None]) -> tuple[Model, str]:
    """The model, and the sample type of its images.

    Files that cannot be read, or that differ from most in channels, dimensions or sample type, are left out of the fit.
    """
    forms: dict[Path, tuple[int, int, str]] = {}
    for index, path in enumerate(images):
        report("reading", index / len(images))
        with suppress(ValueError, OSError):
            image = job.open(path)
            source = open_source(image.data, **image.arguments)
            forms[path] = source.layout.n_channels, len(source.spatial_axes), image.sample_type
    if not forms:
        _open(job, images[0])  # for its error
    ((usual, _),) = Counter(forms.values()).most_common(1)
    sources = _Sources(job, [path for path, form in forms.items() if form == usual])
    settings, method = job.settings, method_for(job.settings)
    lights: list[Values | None] = [None] * len(sources)
    if settings.correct_shading and "correct_shading" in PRESETS[settings.preset].settings:
        for index, source in enumerate(sources):
            report("measuring the light", index / len(sources))
            with suppress(ValueError):  # an image with no usable pixel fails by itself, later
                overview = outcome(overview_of(source, settings.threads))
                lights[index] = finish(method.fit(overview.image, settings)).fitted.feature_set()
    stack: Raster = Stack(sources, lights)
    if not PRESETS[settings.preset].works_in_tiles:
        overview = outcome(overview_of(stack, settings.threads))
        stack = draw_sample(stack, overview, overview.image.inside, 1, settings.threads, _ZOOM).image
    for state in method.fit(stack, settings.changed(correct_shading=False)):
        if isinstance(state, Progress):
            report(state.activity, state.fraction)
        else:
            report("fitting a sample", None)
            model = replace(state.model, settings=settings)
    # A model with a shading has the light of each image measured.
    if (lit := next((light for light in lights if light and light.shading), None)) is not None:
        model = replace(model, features=replace(model.feature_set(), shading=lit.shading))
    return model, usual[2]


class _Sources(Sequence[Source]):
    """Only one is in memory at a time."""

    def __init__(self, job: Job, paths: list[Path]) -> None:
        self.paths = paths
        self.open = lru_cache(maxsize=1)(lambda path: _open(job, path))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return self.open(self.paths[index])


def _open(job: Job, path: Path) -> Source:
    image = job.open(path)
    return open_source(image.data, **image.arguments)
