"""Run the small DINOv2 with registers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from napari_mmseg.features.pretrained import Checkpoint, standardised

PATCH = 14  # A token covers this many pixels along each side.
WIDTH = 384  # A token has this many values.
CHECKPOINT = Checkpoint(
    repository="facebook/dinov2-with-registers-small",
    revision="0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    architecture="Dinov2WithRegistersModel",
    variable="MMSEG_DEEP_WEIGHTS",
    needed_by="The features deep need",
    fits=lambda config: config.hidden_size == WIDTH,
)


def network() -> Callable[[np.ndarray, int], np.ndarray]:
    """Return a function that enlarges a (3, Y, X) picture by a zoom, and gives its (rows, columns, WIDTH) tokens.

    The picture's values should be between 0 and 1.
    """
    loaded = CHECKPOINT.network()
    return lambda picture, zoom: loaded.run(partial(_tokens, picture, zoom))


def _tokens(picture: np.ndarray, zoom: int, model: Any) -> np.ndarray:
    import torch

    pixels = torch.nn.functional.interpolate(standardised(picture, model.device), scale_factor=zoom, mode="bicubic")
    patches = model(pixels).last_hidden_state[0, 1 + model.config.num_register_tokens :]
    return patches.reshape(pixels.shape[2] // PATCH, pixels.shape[3] // PATCH, WIDTH).cpu().numpy()
