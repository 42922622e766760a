"""Draw the pictures of photographs.md and texture.md from scikit-image's free images.

python docs/draw_galleries.py
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgba_array
from skimage import color, data, segmentation

from napari_mmseg import segment
from napari_mmseg.features.maps import feature_maps

DOCS = Path(__file__).parent
sys.path.append(str(DOCS.parent / "benchmarks"))
from mosaics import SETS, mosaic  # noqa: E402

Row = dict[str, np.ndarray]


def outlined(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each label in its mean colour."""
    filled = color.label2rgb(labels, image, kind="avg").astype(np.uint8)
    return segmentation.mark_boundaries(filled, labels, color=(1, 1, 1), mode="thick")


def photograph_row(image: np.ndarray) -> Row:
    photo = segment(image, "photo", -1)
    row = {"image": image, "photo": outlined(image, photo.labels), "photo's edges": 1 - photo.edge_strength}
    others = {preset: segment(image, preset, -1).labels for preset in ("byy", "mm-paper-superpixels")}
    return row | {preset: outlined(image, labels) for preset, labels in others.items()}


def texture_row(image: np.ndarray) -> Row:
    result = segment(image, "texture", -1 if image.ndim == 3 else None)
    maps = feature_maps(result)
    painted = to_rgba_array(result.model.colours)[result.labels - 1]
    return (
        {"image": image}
        | {name: maps[name] for name in ("texture contrast", "texture anisotropy")}
        | {"classes": painted}
    )


def draw(name: str, rows: list[Row]) -> None:
    heights, width = [row["image"].shape[0] / row["image"].shape[1] for row in rows], 2.5
    size = width * len(rows[0]), width * sum(heights) + 0.3
    figure, grid = plt.subplots(len(rows), len(rows[0]), figsize=size, height_ratios=heights, layout="constrained")
    for row, panels in zip(rows, grid, strict=True):
        for (title, picture), panel in zip(row.items(), panels, strict=True):
            panel.imshow(picture, cmap="gray")
            panel.set(title=title if row is rows[0] else "", xticks=[], yticks=[])
    figure.savefig(DOCS / "images" / name, dpi=100, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    draw(
        "photographs.jpg", [photograph_row(load()) for load in (data.coffee, data.astronaut, data.rocket, data.chelsea)]
    )
    mosaics = [mosaic(np.random.default_rng(0), 384, count, SETS["held-out"])[0] for count in (3, 9)]
    draw("textures.jpg", [texture_row(image) for image in (*mosaics, data.immunohistochemistry())])
