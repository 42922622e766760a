"""What a batch does with each file: a recipe, and what to write."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from napari_mmseg.batch.extras import Extras
from napari_mmseg.batch.ledger import fingerprint, image_fingerprint, text_fingerprint
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import plain_recipe
from napari_mmseg.cells.assay import file_kind
from napari_mmseg.core.model import Model
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings
from napari_mmseg.files.file_sets import FileSet, named_set
from napari_mmseg.files.formats import image_name, images_in, is_folder, is_zarr
from napari_mmseg.files.masks import read_mask
from napari_mmseg.files.read import ImageFile, ImagePath

LabelFormat = Literal["tif", "nii", "zarr"]
_ENDINGS = {"tif": ".tif", "nii": ".nii.gz", "zarr": ".ome.zarr"}


@dataclass(frozen=True)
class Job(Recipe, Extras):
    """The fields are the options of `mmseg segment`."""

    mask: Path | None = None
    shared: bool = False
    save_model: Path | None = None
    format: LabelFormat | None = None
    map_format: LabelFormat | None = None
    tiled: bool = False
    overwrite: bool = False
    stack: bool = False
    update: bool = False  # replace results of other data or settings, unless someone has changed them
    sets: Mapping[Path, FileSet] = field(default_factory=dict)  # A batch lists its images here, by their first files.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_extras(has_objects=self.objects is not None)
        if self.objects is None and (shapes := [export for export in self.exports if export != "figure"]):
            raise ValueError(f"--{shapes[0]} writes objects. Add --objects CLASS.")
        if self.model is not None and (self.shared or self.save_model is not None):
            raise ValueError("--model applies a model that exists, so it goes with neither --shared nor --save-model.")
        if self.model is not None and self.settings != Settings(threads=self.settings.threads):
            raise ValueError("--model brings its own preset and settings. Leave those options out.")
        if self.shared and not PRESETS[self.settings.preset].finds_classes:
            raise ValueError(f"{self.settings.preset} finds the regions of one picture, not classes for --shared.")
        if self.tiled and self.corrections:
            raise ValueError("Corrections by hand need each image whole, so they do not go with tiles.")
        for path in (self.mask, self.model):
            if isinstance(path, Path) and not path.exists():
                raise ValueError(f"There is no file {path}.")

    @classmethod
    def of(cls, recipe: Recipe, **options: Any) -> "Job":
        """`options` are further fields, or replace the recipe's."""
        return cls(**{each.name: getattr(recipe, each.name) for each in fields(Recipe)} | options)

    @cached_property
    def masks(self) -> list[Path]:
        return [] if self.mask is None else images_in(self.mask) if is_folder(self.mask) else [self.mask]

    @cached_property
    def _masks_by_name(self) -> dict[str, list[Path]]:
        named: dict[str, list[Path]] = {}
        for mask in self.masks:
            named.setdefault(image_name(mask), []).append(mask)
        return named

    def files(self, path: Path) -> FileSet:
        """Return the files of the image that this file stands for."""
        return self.sets.get(path) or named_set(path, self.pattern, self.series)

    def content(self, path: Path) -> str:
        """Return a fingerprint that changes with any file of the image, and with the way that they are joined."""
        files = self.files(path)
        marks = [image_fingerprint(file, self.series) for file in files.files]
        return marks[0] if len(marks) == 1 else _digest([marks, files.channels, files.n_frames, files.n_slices])

    def mask_for(self, path: Path) -> Path | None:
        """In a folder of masks, that of the image's name. For a stack, the folder may be a stack itself."""
        if self.mask is None or not is_folder(self.mask):
            return self.mask
        name = self.files(path).name
        named = self._masks_by_name.get(name) or self._masks_by_name.get(image_name(path), [])
        if self.stack and not named:
            return self.mask
        if len(named) != 1:
            raise ValueError(f"{self.mask} must hold one mask named {name}, but it has {len(named)}.")
        return named[0]

    @cached_property
    def terms(self) -> dict[str, Any]:
        """All that decides the results, besides the pixels and the mask files."""
        plain = plain_recipe(self)
        terms = {name: plain[name] for name in ("axes", "series", "spacing", "unit", "slices", "objects", "size_unit")}
        terms |= {name: plain[name] or None for name in ("channels", "thickness")}
        terms |= {name: _digest(plain[name]) for name in ("drawn", "within", "corrections") if plain[name]}
        if isinstance(self.model, Model):
            terms["model"] = _digest(plain["model"])
        else:
            terms |= plain["settings"] if self.model is None else {"model": text_fingerprint(self.model)}
        return {name: value for name, value in terms.items() if value is not None} | self.extra_terms

    def terms_for(self, path: Path | None = None) -> dict[str, Any]:
        """With the mask of this image, or those of them all."""
        if (mask := self.mask if path is None else self.mask_for(path)) is None:
            return self.terms
        return self.terms | {"mask": (fingerprint if path is None and mask.is_dir() else image_fingerprint)(mask)}

    @property
    def set_kinds(self) -> list[str]:
        """What stands for each of the assay's sets in the names of files."""
        return [file_kind(step.name) for step in self.objects.assay.set_steps] if self.objects else []

    def label_ending(self, path: Path) -> str:
        own = "zarr" if is_zarr(path) else "nii" if path.name.lower().endswith((".nii", ".nii.gz")) else "tif"
        return _ENDINGS[self.format or own]

    @property
    def map_ending(self) -> str:
        return _ENDINGS[self.map_format or "tif"]

    def open(self, path: ImagePath) -> ImageFile:
        files = self.files(path) if isinstance(path, Path) else named_set(path, self.pattern, self.series)
        image, mask = super().open(files), self.mask_for(path if isinstance(path, Path) else files.files[0])
        return image if mask is None else replace(image, mask=read_mask(mask, image))


def _digest(plain: Any) -> str:
    """For a model, it is the fingerprint of its file."""
    return hashlib.sha256((json.dumps(plain, indent=1) + "\n").encode()).hexdigest()
