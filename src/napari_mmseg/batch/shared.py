"""One model for many files, fitted on patches from all of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari_mmseg.batch.job import Job
from napari_mmseg.model import Model
from napari_mmseg.scale.route import FITTING, SURVEYING, fit_sample
from napari_mmseg.scale.source import Source, open_source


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
    for state, fraction in fit_sample(sources, job.settings):  # noqa: B007
        report(FITTING if fraction is None else SURVEYING, fraction)
    return state.model, usual[2]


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
