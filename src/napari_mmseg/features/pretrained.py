"""Download, check and run a pretrained network. torch is an optional extra, so it is imported only on first use."""

import logging
import os
import threading
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

R = TypeVar("R")

_PACKAGES = ("torch", "transformers", "safetensors", "huggingface_hub")
_FILES = ["config.json", "model.safetensors"]
# Both networks were trained on pictures that were standardised by these values for red, green and blue.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Checkpoint:
    """One revision of a model on huggingface.co."""

    repository: str
    revision: str  # A commit is pinned, so that a later upload cannot change what saved work gives.
    architecture: str  # This is the name of the model's class in transformers.
    variable: str  # This environment variable may name a folder that holds the weights.
    needed_by: str  # These words begin the sentence that asks for the extra.
    fits: Callable[[Any], bool]  # This says whether a configuration is that of the model.

    def why_unavailable(self) -> str:
        """Say what to do if the extra is not installed, or return an empty string. This does not import torch."""
        return "" if all(map(find_spec, _PACKAGES)) else self.install_advice

    @property
    def install_advice(self) -> str:
        return f'{self.needed_by} an extra: run pip install ".[deep]" in the folder of napari-mmseg.'

    def network(self) -> "Network":
        """Return the network, which is loaded once. A ValueError of one line says what is missing."""
        return _load(self, os.environ.get(self.variable))

    def download(self) -> str:
        """Return the weights' folder in the Hugging Face cache, and use the internet only if they are not there."""
        from huggingface_hub import snapshot_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, _FILES[-1], revision=self.revision)
        if isinstance(cached, str) and _is_complete(Path(cached).parent):
            return str(Path(cached).parent)
        try:
            return snapshot_download(self.repository, revision=self.revision, allow_patterns=_FILES)
        except Exception as error:  # The hub passes on the errors of its HTTP client, which differs between releases.
            raise ValueError(
                f"The weights of {self.repository} could not be downloaded. Connect to the internet once, or put "
                f"{' and '.join(_FILES)} from huggingface.co in a folder and set {self.variable} to it."
            ) from error


class Network:
    """A model that runs on a GPU where there is one, and on the CPU from the moment that the GPU fails."""

    def __init__(self, model: Any) -> None:
        import torch

        self._model = model.eval()
        self._gpu = torch.accelerator.current_accelerator(check_available=True)
        self._on_gpu: Any = None
        self._lock = threading.Lock()

    def run(self, work: Callable[[Any], R]) -> R:
        """Return `work(model)`. It must move its own inputs to `model.device`, and return its results on the CPU."""
        import torch

        if self._gpu is not None:
            try:
                model = self._gpu_model()
                with torch.inference_mode():
                    return work(model)
            except (RuntimeError, TypeError) as error:  # Apple's GPUs refuse some data types with a TypeError.
                logging.getLogger(__name__).warning("The GPU failed, so the CPU is used from now on: %s", error)
                self._gpu = self._on_gpu = None
        with torch.inference_mode():
            return work(self._model)

    def _gpu_model(self) -> Any:
        """Return a copy of the model on the GPU. The original stays, since a failed GPU may not give anything back."""
        with self._lock:
            if self._on_gpu is None:
                self._on_gpu = deepcopy(self._model).to(self._gpu)
            return self._on_gpu


def standardised(picture: Any, device: Any) -> Any:
    """Return a (3, Y, X) array of values between 0 and 1 as the (1, 3, Y, X) tensor that the networks expect."""
    import torch

    mean, deviation = (torch.tensor(values, device=device)[:, None, None] for values in (_MEAN, _DEVIATION))
    return ((torch.tensor(picture, dtype=torch.float32, device=device) - mean) / deviation)[None]


@cache
def _load(checkpoint: Checkpoint, folder: str | None) -> Network:
    try:
        import torch  # noqa: F401 (transformers imports without torch, and then fails with a long message.)
        import transformers
        from safetensors import SafetensorError

        architecture = getattr(transformers, checkpoint.architecture)
    except (ImportError, AttributeError):
        raise ValueError(checkpoint.install_advice) from None
    folder = folder or checkpoint.download()
    name = checkpoint.repository
    if not _is_complete(folder):
        files = " and ".join(_FILES)
        raise ValueError(f"{checkpoint.variable} must name a folder with {files} of {name}, not {folder}.")
    # SAM's files are those of its video model, and transformers warns at length about the parts that go unused.
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        model, report = architecture.from_pretrained(
            folder, use_safetensors=True, local_files_only=True, output_loading_info=True
        )
        is_valid = not report["missing_keys"] and checkpoint.fits(model.config)
    except (OSError, ValueError, RuntimeError, SafetensorError):
        is_valid = False
    finally:
        transformers.logging.set_verbosity(verbosity)
    if not is_valid:
        raise ValueError(f"The weights in {folder} are damaged, or are not those of {name}. Download them again.")
    return Network(model)


def _is_complete(folder: str | Path) -> bool:
    return all((Path(folder) / name).is_file() for name in _FILES)
