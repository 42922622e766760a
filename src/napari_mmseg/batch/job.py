"""What a batch does with each file."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_mmseg.api import run, run_model
from napari_mmseg.batch.ledger import fingerprint, image_fingerprint
from napari_mmseg.core.appearance import Reading
from napari_mmseg.core.model import Model
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.core.source import Source, open_source
from napari_mmseg.core.state import Progress, State
from napari_mmseg.files.formats import image_name, images_in, is_folder, is_zarr
from napari_mmseg.files.masks import fitted_mask, read_mask
from napari_mmseg.files.read import ImageFile, read_image
from napari_mmseg.methods.matching import channels_by_name

LabelFormat = Literal["tif", "nii", "zarr"]
_ENDINGS = {"tif": ".tif", "nii": ".nii.gz", "zarr": ".ome.zarr"}


@dataclass(frozen=True)
class Job:
    """The fields are the options of `mmseg segment`."""

    settings: Settings = field(default_factory=Settings)
    axes: str | None = None
    series: int | None = None
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    mask: Path | None = None
    shared: bool = False
    model: Path | None = None
    save_model: Path | None = None
    format: LabelFormat | None = None
    posterior: bool = False
    overlay: bool = False
    tiled: bool = False
    overwrite: bool = False
    stack: bool = False
    drawn: np.ndarray | None = None  # a mask from the window, for every image

    def __post_init__(self) -> None:
        if self.model is not None and (self.shared or self.save_model is not None):
            raise ValueError("--model applies a model that exists, so it goes with neither --shared nor --save-model.")
        if self.model is not None and self.settings != Settings(threads=self.settings.threads):
            raise ValueError("--model brings its own preset and settings. Leave those options out.")
        if self.shared and not PRESETS[self.settings.preset].finds_classes:
            raise ValueError(f"{self.settings.preset} finds the regions of one picture, not classes for --shared.")
        if self.spacing is not None and not all(0 < step < np.inf for step in self.spacing):
            raise ValueError(f"--spacing must be positive numbers, not {', '.join(map(str, self.spacing))}.")
        for path in (self.mask, self.model):
            if path is not None and not path.exists():
                raise ValueError(f"There is no file {path}.")

    @cached_property
    def masks(self) -> list[Path]:
        return [] if self.mask is None else images_in(self.mask) if is_folder(self.mask) else [self.mask]

    def mask_for(self, path: Path) -> Path | None:
        """In a folder of masks, that of the image's name. For a stack, the folder may be a stack itself."""
        if self.mask is None or not is_folder(self.mask):
            return self.mask
        named = [mask for mask in self.masks if image_name(mask) == image_name(path)]
        if self.stack and not named:
            return self.mask
        if len(named) != 1:
            raise ValueError(f"{self.mask} must hold one mask named {image_name(path)}, but it has {len(named)}.")
        return named[0]

    def recipe(self, path: Path | None = None) -> dict[str, Any]:
        """All that decides the result of this image, or of them all, besides the pixels."""
        recipe: dict[str, Any] = {name: getattr(self, name) for name in ("axes", "series", "spacing", "unit")}
        mask = self.mask if path is None else self.mask_for(path)
        recipe["mask"] = mask and (fingerprint if path is None and mask.is_dir() else image_fingerprint)(mask)
        if self.drawn is not None:
            recipe["drawn"] = [self.drawn.shape, hashlib.sha256(np.packbits(self.drawn).tobytes()).hexdigest()]
        recipe["model"] = self.model and fingerprint(self.model)
        if self.model is None:
            recipe |= self.settings.overrides() | {"preset": self.settings.preset, "threads": None}
        return {name: value for name, value in recipe.items() if value is not None}

    def label_ending(self, path: Path) -> str:
        own = "zarr" if is_zarr(path) else "nii" if path.name.lower().endswith((".nii", ".nii.gz")) else "tif"
        return _ENDINGS[self.format or own]

    def open(self, path: Path, n_channels: int | None = None) -> ImageFile:
        """`n_channels` is that of the model to be applied: to an RGB one, a picture that is all grey is still RGB."""
        image = read_image(path, self.axes, self.series, keep_rgb=n_channels == 3)
        image = replace(image, calibration=image.calibration.with_spacing(self.spacing, self.unit))
        if self.unit and image.spacing is None:
            raise ValueError("The file states no pixel size, so --unit needs --spacing.")
        if (mask := self.mask_for(path)) is not None:
            image = replace(image, mask=read_mask(mask, image))
        return image if self.drawn is None else replace(image, mask=fitted_mask(self.drawn.squeeze(), image))

    def source(self, image: ImageFile, channel_names: tuple[str, ...] = ()) -> Source:
        """With these channels in this order, where the file names its own."""
        source = open_source(image.data, **image.arguments)
        return replace(source, reading=Reading(channels_by_name(channel_names, image.channel_names)))

    def states(self, image: ImageFile, model: Model | None) -> Iterator[State | Progress]:
        if model is None:
            return run(self.source(image), tiled=self.tiled, **self.settings.model_dump())
        model = replace(model, settings=model.settings.changed(threads=self.settings.threads))
        return run_model(model, self.source(image, model.channel_names), tiled=self.tiled)
