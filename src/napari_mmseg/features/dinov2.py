"""Load the small DINOv2 with registers. torch is an optional extra, so it is imported only on first use."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

MODEL = "facebook/dinov2-with-registers-small"
WEIGHTS_VARIABLE = "MMSEG_DEEP_WEIGHTS"
PATCH = 14  # A token covers this many pixels along each side.
WIDTH = 384  # A token has this many values.
_FILES = ["config.json", "model.safetensors"]
# The network was trained on pictures that were standardised by these values for red, green and blue.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Network = Callable[[np.ndarray, int], np.ndarray]


def network() -> Network:
    """Return a function that enlarges a (3, Y, X) picture by a zoom, and gives its (rows, columns, WIDTH) tokens.

    The picture's values should be between 0 and 1.
    """
    return _load(os.environ.get(WEIGHTS_VARIABLE))


@cache
def _load(folder: str | None) -> Network:
    try:
        import torch
        from safetensors import SafetensorError
        from transformers import Dinov2WithRegistersModel
    except ImportError:
        raise ValueError(
            'The features deep need an extra: run pip install ".[deep]" in the folder of napari-mmseg.'
        ) from None
    folder = folder or _download()
    if not _is_complete(folder):
        raise ValueError(f"{WEIGHTS_VARIABLE} must name a folder with {' and '.join(_FILES)} of {MODEL}, not {folder}.")
    try:
        model, report = Dinov2WithRegistersModel.from_pretrained(
            folder, use_safetensors=True, local_files_only=True, output_loading_info=True
        )
        is_valid = not report["missing_keys"] and model.config.hidden_size == WIDTH
    except (OSError, ValueError, RuntimeError, SafetensorError):
        is_valid = False
    if not is_valid:
        raise ValueError(f"The weights in {folder} are damaged, or are not those of {MODEL}. Download them again.")
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    model = model.to(device).eval()
    mean, deviation = (torch.tensor(values, device=device)[:, None, None] for values in (_MEAN, _DEVIATION))

    def tokens(picture: np.ndarray, zoom: int) -> np.ndarray:
        with torch.inference_mode():
            pixels = (torch.tensor(picture, device=device) - mean) / deviation
            pixels = torch.nn.functional.interpolate(pixels[None], scale_factor=zoom, mode="bicubic")
            patches = model(pixels).last_hidden_state[0, 1 + model.config.num_register_tokens :]
            return patches.reshape(pixels.shape[2] // PATCH, pixels.shape[3] // PATCH, WIDTH).cpu().numpy()

    return tokens


def _download() -> str:
    """Return the weights' folder in the Hugging Face cache, and use the internet only if they are not there yet."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = try_to_load_from_cache(MODEL, _FILES[-1])
    if isinstance(cached, str) and _is_complete(Path(cached).parent):
        return str(Path(cached).parent)
    try:
        return snapshot_download(MODEL, allow_patterns=_FILES)
    except Exception as error:  # The hub passes on the errors of its HTTP client, which differs between its releases.
        raise ValueError(
            f"The weights of {MODEL} could not be downloaded. Connect to the internet once, or put "
            f"{' and '.join(_FILES)} from huggingface.co in a folder and set {WEIGHTS_VARIABLE} to it."
        ) from error


def _is_complete(folder: str | Path) -> bool:
    return all((Path(folder) / name).is_file() for name in _FILES)
